/* Learn one row, as fastlvq.kernels.one_row.learning does. */
#include "transform.h"
#include "updates.h"
#include "validation.h"

static uint64_t compute_digest(const fastlvq_model *model, const real *row)
{
    uint64_t digest = 0;
    for (int j = 0; j < MODEL(n_coordinates); j++) {
        const double_bits value = {row[j] == 0 ? 0 : row[j]}; /* -0.0 equals 0.0 */
        digest ^= value.bits;
        digest = (digest ^ digest >> 32) * DIGEST_MULTIPLIER;
    }
    return digest;
}

static int insert_prototype(fastlvq_model *model, const real *row, int label, uint64_t digest)
{
    const int m = find_free_index(model, label);
    /* The same row may be inserted again, here or in another state. */
    const uint64_t mixed = (digest ^ (uint64_t)STATE(counters)[STEP_COUNT]) * DIGEST_MULTIPLIER;
    reset_prototype(model, m, label, (int64_t)(mixed + (uint64_t)m));
    for (int j = 0; j < MODEL(n_coordinates); j++)
        set_real(model, STATE(tiles), TILE_INDEX(m, j), row[j]);
    return m;
}

/* Return whether the rule cannot correct a wrong `winner`; see kernels.one_row.learning. */
static int is_error_uncorrectable(const fastlvq_model *model, int winner, double class_distance)
{
    int64_t n_requested = 0;
    if (MODEL(rule) < LVQ2)
        return MODEL(stabilize) && STATE(net_updates)[winner] < 1;
    for (int k = 0; k < MODEL(n_outputs); k++)
        n_requested += MODEL(requested_counts)[k];
    return winner >= n_requested && compute_p_value(model, class_distance) < DISTANT_TYPICALITY;
}

FASTLVQ_API int fastlvq_learn(fastlvq_model *model, const double x[], int class_index)
{
    double distances[WORKSPACE(MODEL(n_outputs))], threshold = MODEL(insertion_typicality);
    real distance;
    DECLARE_ROW;
    if (!HAS_STATE)
        return FASTLVQ_CANNOT_LEARN;
    if (class_index < 0 || class_index >= MODEL(n_outputs))
        return FASTLVQ_BAD_CLASS;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;

    const uint64_t digest = compute_digest(model, row);
    if (is_class_incomplete(model, class_index))
        insert_prototype(model, row, class_index, digest);
    int winner = SEARCH(score_classes, row, distances, &distance);
    const int is_new = remember_row(model, digest), n_scores = count_reference_scores(model);
    double score = distance;
    if (threshold > 0 && !is_new) /* the host had to ask again */
        threshold = MAXIMUM(threshold, NOVEL_TYPICALITY);
    const int is_novel = n_scores && compute_p_value(model, score) < threshold;
    /* Only a full codebook, which cannot cover more rows, extends the reference. */
    if (is_novel && PROTOTYPE_COUNT < MODEL(capacity))
        score = MINIMUM(score, REFERENCE(n_scores - 1));
    const int is_error = threshold > 0 && LABEL(winner) != class_index;
    if (is_novel || (is_error && is_error_uncorrectable(model, winner, distances[class_index]))) {
        winner = insert_prototype(model, row, class_index, digest);
        distance = 0;
    }
    if (is_new || !MODEL(skips_repeated_rows)) {
        update_calibration(model, distances, class_index);
        record_row(model, distances, class_index, score);
    }
    USAGE(winner, UNMERGED_WINS)++;
    if (LABEL(winner) == class_index)
        USAGE(winner, LAST_WIN) = STATE(counters)[STEP_COUNT];
    run_online_rule(model, row, class_index, winner, distance);
    cover_row(model, raw_row);
    STATE(counters)[STEP_COUNT]++;
    STATE(counters)[UNMERGED_STEPS]++;
    return 0;
}
