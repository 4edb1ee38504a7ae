/* The layout of a state in memory, its initial contents, and the checks of a foreign one. */
#ifndef FASTLVQ_STATE_H
#define FASTLVQ_STATE_H

#include "bytes.h"
#include "updates.h"

/* The terms of the lengths in model.h. A double holds any product of sizes without overflow. */
#define N(field) ((double)MODEL(field))
#define IF(condition) ((condition) > 0 ? 1.0 : 0.0)
#define COUNT_TILES(count, lanes) ((double)(((int64_t)(count) + (lanes) - 1) / (lanes)))
#define MEMBER_BYTES(type, length) MAXIMUM((double)sizeof(type) * (length), 8)
/* Counters stay far below overflow, even when states are merged. */
#define MAX_COUNT ((int64_t)1 << 53)

INTERNAL double measure_state_bytes(const fastlvq_model *model)
{
    double size = 0;
#define ADD_MEMBER(type, name, length) size += MEMBER_BYTES(type, length);
    FASTLVQ_STATE_ARRAYS(ADD_MEMBER)
    return size;
}

/* Return a copy of the model whose state is at `memory`. */
INTERNAL fastlvq_model attach_memory(const fastlvq_model *model, const void *memory)
{
    fastlvq_model result = *model;
    union { const void *constant; void *variable; unsigned char *bytes; } next = {memory};
#ifdef FASTLVQ_EXPORTED
    result.state = (fastlvq_state *)next.variable;
#else
#define ATTACH_MEMBER(type, name, length) \
    result.state.name = (type *)next.variable; \
    next.bytes += (size_t)MEMBER_BYTES(type, length);
    FASTLVQ_STATE_ARRAYS(ATTACH_MEMBER)
#endif
    return result;
}

#ifdef FASTLVQ_EXPORTED
/* The same, but without a state unless it was started, since its counts would index arrays. */
INTERNAL fastlvq_model attach_if_started(const fastlvq_model *model, const fastlvq_state *state)
{
    const int is_started = state && state->counters[FINGERPRINT] == MODEL(counters)[FINGERPRINT];
    return attach_memory(model, is_started ? state : NULL);
}
#endif

/* Set the state to the model as it was fitted. */
INTERNAL void reset_to_fitted(fastlvq_model *model)
{
#define COPY_ENTRIES(name, length) \
    for (ptrdiff_t i = 0; i < (length); i++) \
        STATE(name)[i] = MODEL(name)[i]
    const int count = MODEL(n_prototypes);
    const int n_lanes = (MODEL(capacity) + TILE_LANES - 1) / TILE_LANES * TILE_LANES;
    unsigned char *bytes = (unsigned char *)STATE(counters);
    if (!MODEL(capacity))
        return;
    for (size_t i = 0, size = (size_t)measure_state_bytes(model); i < size; i++)
        bytes[i] = 0;
    COPY_ENTRIES(counters, N_COUNTERS);
    COPY_ENTRIES(labels, count);
    COPY_ENTRIES(constants, N_CONSTANTS);
    COPY_ENTRIES(class_terms, (ptrdiff_t)MODEL(has_offsets) * MODEL(n_outputs) * 2);
    COPY_ENTRIES(moments, N_MOMENTS);
    COPY_ENTRIES(support, (ptrdiff_t)MODEL(n_checked) * N_SUPPORT_ROWS);
    COPY_ENTRIES(validation_novelty, MODEL(n_novelty_scores));
    COPY_ENTRIES(recent_novelty, MODEL(n_novelty_scores));
    COPY_ENTRIES(net_updates, count);
    COPY_ENTRIES(log_gamma, count);
    COPY_ENTRIES(variances, (ptrdiff_t)MODEL(n_variance_rows) * MODEL(n_variances));
    for (int index = 0; index < MODEL(n_digests); index++)
        STATE(digests)[index] = (uint64_t)MODEL(digests)[index];
    for (int m = 0; m < count; m++) {
        USAGE(m, ID) = MODEL(ids)[m];
        USAGE(m, LAST_WIN) = MODEL(last_wins)[m];
    }
    for (int m = 0; m < n_lanes; m++) { /* an unused lane never wins */
        for (int j = 0; j < MODEL(n_coordinates); j++) {
            const size_t i = TILE_INDEX(m, j);
            const real value = m < count ? get_real(model, MODEL(tiles), i) : INFINITE;
            set_real(model, STATE(tiles), i, value);
        }
        for (int j = 0; j < MODEL(n_weights); j++) {
            const size_t i = WEIGHT_INDEX(m, j);
            set_real(model, STATE(weights), i, m < count ? get_real(model, MODEL(weights), i) : 1);
        }
    }
}

INTERNAL int are_counters_valid(const fastlvq_model *model, const void *counters)
{
    int is_valid = read_integer(counters, FINGERPRINT) == MODEL(counters)[FINGERPRINT]
        && read_integer(counters, CAPACITY) == MODEL(capacity)
        && read_integer(counters, N_PROTOTYPES) > 0
        && read_integer(counters, N_PROTOTYPES) <= MODEL(capacity);
    for (size_t index = STEP_COUNT; index < N_COUNTERS; index++) {
        const int64_t count = read_integer(counters, index);
        is_valid &= (index == STEP_COUNT ? -MAX_COUNT : 0) <= count && count <= MAX_COUNT;
    }
    return is_valid;
}

/* Return whether `memory`, which may not be aligned, holds a state of this model that is safe to
   use. Its first four members hold all its counts and indices. */
INTERNAL int is_state_valid(const fastlvq_model *model, const void *memory)
{
    const size_t capacity = (size_t)MODEL(capacity);
    const unsigned char *labels = (const unsigned char *)memory + N_COUNTERS * sizeof(int64_t);
    const unsigned char *recent_labels = labels + capacity * sizeof(int64_t);
    const unsigned char *usage = recent_labels + CALIBRATION_ROWS * sizeof(int32_t);
    int is_valid = are_counters_valid(model, memory);
    for (size_t m = 0; m != capacity; m++) {
        const int64_t label = read_integer(labels, m);
        const int64_t n_wins = read_integer(usage, m * N_USAGE_COLUMNS + UNMERGED_WINS);
        const int64_t last_win = read_integer(usage, m * N_USAGE_COLUMNS + LAST_WIN);
        is_valid &= 0 <= label && label < MODEL(n_outputs) && 0 <= n_wins && n_wins <= MAX_COUNT
            && -MAX_COUNT <= last_win && last_win <= MAX_COUNT;
    }
    for (size_t slot = 0; slot < CALIBRATION_ROWS; slot++) {
        int32_t label;
        copy_bytes(&label, recent_labels + slot * sizeof label, sizeof label);
        is_valid &= 0 <= label && label < MODEL(n_outputs);
    }
    return is_valid;
}

#endif
