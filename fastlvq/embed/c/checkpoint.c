/* A checkpoint holds the bytes of a state, and then their checksum. */
#include "state.h"

FASTLVQ_API void fastlvq_save(const fastlvq_model *model, void *buffer)
{
    unsigned char *bytes = (unsigned char *)buffer;
    if (!HAS_STATE)
        return;
    const size_t size = (size_t)measure_state_bytes(model);
    copy_bytes(bytes, STATE(counters), size);
    const uint32_t crc = compute_crc32(bytes, size);
    for (size_t i = 0; i < CHECKSUM_BYTES; i++)
        bytes[size + i] = (unsigned char)(crc >> 8 * i);
}

/* Read a checkpoint of the first format; see fastlvq.embed.checkpoints. It has a fingerprint, the
   step count, and four arrays that are each the start of a member of the state. */
static int read_first_format(fastlvq_model *model, const unsigned char *bytes, size_t size)
{
    const size_t tile_bytes = (size_t)MODEL(n_tiles) * TILE_BYTES;
    const size_t update_bytes = sizeof(double) * (size_t)MODEL(n_prototypes);
    const size_t variance_bytes = sizeof(double) * (size_t)(N(n_variance_rows) * N(n_variances));
    const size_t vector_bytes = tile_bytes * (size_t)MODEL(n_coordinates);
    const size_t weight_bytes = tile_bytes * (size_t)MODEL(n_weights);
    const size_t updates = 2 * sizeof(int64_t), variances = updates + update_bytes;
    const size_t vectors = variances + (variance_bytes ? variance_bytes : sizeof(double));
    const size_t weights = vectors + vector_bytes;
    if (size != weights + (weight_bytes ? weight_bytes : TILE_BYTES)
        || read_integer(bytes, 0) != MODEL(first_format_fingerprint)[0]
        || read_integer(bytes, 1) < -MAX_COUNT || read_integer(bytes, 1) > MAX_COUNT)
        return FASTLVQ_BAD_CHECKPOINT;
    reset_to_fitted(model);
    STATE(counters)[STEP_COUNT] = read_integer(bytes, 1);
    copy_bytes(STATE(net_updates), bytes + updates, update_bytes);
    copy_bytes(STATE(variances), bytes + variances, variance_bytes);
    copy_bytes(STATE(tiles), bytes + vectors, vector_bytes);
    copy_bytes(STATE(weights), bytes + weights, weight_bytes);
    return 0;
}

FASTLVQ_API int fastlvq_restore(fastlvq_model *model, const void *buffer, size_t size)
{
    if (!HAS_STATE)
        return FASTLVQ_CANNOT_LEARN;
    if (!has_valid_checksum(buffer, size))
        return FASTLVQ_BAD_CHECKPOINT;
    size -= CHECKSUM_BYTES;
    if (size != (size_t)measure_state_bytes(model) || !is_state_valid(model, buffer))
        return read_first_format(model, (const unsigned char *)buffer, size);
    copy_bytes(STATE(counters), buffer, size);
    return 0;
}
