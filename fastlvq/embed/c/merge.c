/* Combine the states of several ranks, as fastlvq.kernels.one_row.merging does. `model` holds the
   result, and `source` the state that is added to it. */
#include "state.h"
#include "validation.h"

#ifdef FASTLVQ_EXPORTED
#define SOURCE(field) source->state->field
#else
#define SOURCE(field) source->state.field
#endif
#define SOURCE_USAGE(m, column) SOURCE(usage)[(ptrdiff_t)(m) * N_USAGE_COLUMNS + (column)]

static void interpolate(double *target, const double *source, int count, double fraction)
{
    for (int i = 0; i < count; i++)
        target[i] = fraction == 1 ? source[i] : target[i] + fraction * (source[i] - target[i]);
}

static void add_count(int64_t *total, int64_t count)
{
    *total = MINIMUM(*total + count, MAX_COUNT);
}

/* Return the index in the result for prototype `other` of `source`, or -1 if it is left out. */
static int find_counterpart(
    fastlvq_model *model, const fastlvq_model *source, int other, int64_t last_win)
{
    const int label = (int)SOURCE(labels)[other];
    const int64_t id = SOURCE_USAGE(other, ID);
    for (int m = 0; m < PROTOTYPE_COUNT; m++) {
        if (USAGE(m, ID) != id || LABEL(m) != label)
            continue;
        const int is_newer = !USAGE(m, UNMERGED_WINS) && USAGE(m, LAST_WIN) < last_win;
        return SOURCE_USAGE(other, UNMERGED_WINS) || is_newer ? m : -1;
    }
    const int m = find_free_index(model, label);
    if (m < PROTOTYPE_COUNT && USAGE(m, LAST_WIN) > last_win && !is_class_incomplete(model, label))
        return -1;
    reset_prototype(model, m, label, id);
    USAGE(m, LAST_WIN) = last_win;
    STATE(log_gamma)[m] = SOURCE(log_gamma)[other];
    return m;
}

static void merge_prototype(fastlvq_model *model, const fastlvq_model *source, int other)
{
    const int64_t n_wins = SOURCE_USAGE(other, UNMERGED_WINS);
    /* The age of a win is comparable between states, but its step is not. */
    const int64_t shift = STATE(counters)[STEP_COUNT] - SOURCE(counters)[STEP_COUNT];
    const int64_t last_win = SOURCE_USAGE(other, LAST_WIN) + (n_wins ? shift : 0);
    const int m = find_counterpart(model, source, other, last_win);
    if (m < 0)
        return;
    USAGE(m, LAST_WIN) = MAXIMUM(USAGE(m, LAST_WIN), last_win);
    add_count(&USAGE(m, UNMERGED_WINS), n_wins);
    const double fraction = n_wins ? (double)n_wins / (double)USAGE(m, UNMERGED_WINS) : 1;
    for (int j = 0; j < MODEL(n_coordinates); j++) {
        const double theirs = get_real(model, SOURCE(tiles), TILE_INDEX(other, j));
        double ours = get_real(model, STATE(tiles), TILE_INDEX(m, j));
        interpolate(&ours, &theirs, 1, fraction);
        set_real(model, STATE(tiles), TILE_INDEX(m, j), ours);
    }
    interpolate(STATE(net_updates) + m, SOURCE(net_updates) + other, 1, fraction);
    interpolate(
        get_variances(model, m), get_variances(source, other), MODEL(n_variances), fraction);
    if (MODEL(n_variances))
        set_relevances(model, m);
}

/* Average the calibrations, and give the newest rows of `source` their part of the windows. */
static void merge_validation_rows(fastlvq_model *model, const fastlvq_model *source, size_t n)
{
    const int64_t *counters = SOURCE(counters), n_rows = counters[N_UNMERGED_ROWS];
    const int64_t quota = (int64_t)(CALIBRATION_ROWS / n);
    double distances[WORKSPACE(MODEL(n_outputs))];
    int64_t total = STATE(counters)[N_UNMERGED_ROWS];
    if (!n_rows)
        return;
    add_count(&total, n_rows);
    interpolate(STATE(constants), SOURCE(constants), N_CONSTANTS, (double)n_rows / (double)total);
    interpolate(STATE(moments), SOURCE(moments), N_MOMENTS, (double)n_rows / (double)total);
    set_multipliers(model);
    for (int64_t age = MINIMUM(n_rows, quota); age > 0; age--) {
        const int64_t offset = CALIBRATION_ROWS - age;
        const size_t slot = (size_t)((counters[N_RECENT_ROWS] + offset) % CALIBRATION_ROWS);
        const size_t first = slot * (size_t)MODEL(n_outputs);
        const double score =
            SOURCE(recent_novelty)[(counters[N_NOVELTY_SCORES] + offset) % CALIBRATION_ROWS];
        for (int k = 0; k < MODEL(n_outputs); k++)
            distances[k] = get_real(model, SOURCE(recent_distances), first + (size_t)k);
        record_row(model, distances, SOURCE(recent_labels)[slot], score);
    }
    STATE(counters)[N_UNMERGED_ROWS] = total;
    add_count(STATE(counters) + N_CALIBRATION_ROWS, MINIMUM(n_rows, CALIBRATION_ROWS));
}

static void merge_support(fastlvq_model *model, const double *theirs, int j)
{
    double *ours = STATE(support);
#define BOTH(function, row) function(SUPPORT(ours, row, j), SUPPORT(theirs, row, j))
    SUPPORT(ours, MISSING_PENALTY, j) = BOTH(MINIMUM, MISSING_PENALTY);
    for (int side = 0; side <= LOWER; side += LOWER) {
        const double start = BOTH(MAXIMUM, side + GAP_START), limit = BOTH(MAXIMUM, side + LIMIT);
        double stop = limit;
        if (SUPPORT(ours, side + LIMIT, j) > start)
            stop = MINIMUM(stop, SUPPORT(ours, side + GAP_STOP, j));
        if (SUPPORT(theirs, side + LIMIT, j) > start)
            stop = MINIMUM(stop, SUPPORT(theirs, side + GAP_STOP, j));
        set_support_side(model, side, j, start, stop, limit);
    }
}

/* Give the result, which is the first of the n states so far, the steps of all. */
static void advance_step_count(
    fastlvq_model *model, const unsigned char *states, size_t state_bytes, size_t n)
{
    const int64_t first = STATE(counters)[STEP_COUNT];
    int64_t total = first, latest = first;
    for (size_t index = 1; index < n; index++) {
        add_count(&total, read_integer(states + index * state_bytes, UNMERGED_STEPS));
        latest = MAXIMUM(latest, read_integer(states + index * state_bytes, STEP_COUNT));
    }
    STATE(counters)[STEP_COUNT] = MAXIMUM(total, latest);
    for (int m = 0; m < MODEL(capacity); m++)
        USAGE(m, LAST_WIN) += USAGE(m, UNMERGED_WINS) ? STATE(counters)[STEP_COUNT] - first : 0;
}

FASTLVQ_API int fastlvq_merge_states(fastlvq_model *model, const void *states, size_t n)
{
    if (!HAS_STATE)
        return FASTLVQ_CANNOT_LEARN;
    const unsigned char *bytes = (const unsigned char *)states;
    const size_t size = (size_t)measure_state_bytes(model);
    int is_valid = n > 0;
    if ((uintptr_t)states % sizeof(int64_t))
        return FASTLVQ_BAD_BUFFER;
    for (size_t index = 0; index < n; index++) {
        const void *state = bytes + index * size;
        if (index && state == STATE(counters)) /* the first state would overwrite it */
            return FASTLVQ_BAD_BUFFER;
        is_valid &= is_state_valid(model, state);
    }
    if (!is_valid)
        return FASTLVQ_BAD_CHECKPOINT;

    copy_bytes(STATE(counters), states, size);
    advance_step_count(model, bytes, size, n);
    for (size_t index = 1; index < n; index++) {
        const fastlvq_model other = attach_memory(model, bytes + index * size), *source = &other;
        for (int m = 0; m < SOURCE(counters)[N_PROTOTYPES]; m++)
            merge_prototype(model, source, m);
        merge_validation_rows(model, source, n);
        for (int j = 0; j < MODEL(n_checked); j++)
            merge_support(model, SOURCE(support), j);
    }
    STATE(counters)[N_UNMERGED_ROWS] = STATE(counters)[UNMERGED_STEPS] = 0;
    for (int m = 0; m < MODEL(capacity); m++)
        USAGE(m, UNMERGED_WINS) = 0;
    return 0;
}
