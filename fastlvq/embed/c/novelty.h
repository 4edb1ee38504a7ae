/* Typicality: the per-feature checks of a row, and the p-value of its novelty score. */
#ifndef FASTLVQ_NOVELTY_H
#define FASTLVQ_NOVELTY_H

#include "fields.h"

#define SUPPORT(table, row, j) (table)[(size_t)(row) * (size_t)MODEL(n_checked) + (size_t)(j)]
#define REFERENCE(index) ((double)LEARNT_ENTRY(validation_novelty, index))

INTERNAL int is_uncovered(const fastlvq_model *model, double value, int side, int j)
{
    const double *table = LEARNT(support);
    return value > SUPPORT(table, side + GAP_START, j)
        && (value < SUPPORT(table, side + GAP_STOP, j) || value > SUPPORT(table, side + LIMIT, j));
}

/* Return whether `x` has values unlike any that the support covers. */
INTERNAL int is_outside_support(const fastlvq_model *model, const raw *x)
{
    double penalty = 0;
    for (int j = 0; j < MODEL(n_checked); j++) {
        if (x[j] != x[j])
            penalty += SUPPORT(LEARNT(support), MISSING_PENALTY, j);
        else if (is_uncovered(model, x[j], 0, j) || is_uncovered(model, -x[j], LOWER, j))
            penalty += SUPPORT(LEARNT(support), RANGE_PENALTY, j);
    }
    return penalty >= 1;
}

INTERNAL int count_reference_scores(const fastlvq_model *model)
{
    if (HAS_STATE)
        return (int)MINIMUM(STATE(counters)[N_NOVELTY_SCORES], CALIBRATION_ROWS);
    return MODEL(n_novelty_scores);
}

/* Return how many of the first `stop` reference scores, which ascend, are below `score`. */
INTERNAL int count_lower_scores(const fastlvq_model *model, double score, int stop)
{
    int n_lower = 0;
    while (n_lower < stop) {
        const int middle = n_lower + (stop - n_lower) / 2;
        if (REFERENCE(middle) < score)
            n_lower = middle + 1;
        else
            stop = middle;
    }
    return n_lower;
}

/* Return the fraction of the reference scores, and of the row itself, that are at least `score`.
   Beyond the largest, the weight of the row decays. */
INTERNAL double compute_p_value(const fastlvq_model *model, double score)
{
    const double zero = OPAQUE_ZERO;
    const int count = count_reference_scores(model);
    const int n_lower = count_lower_scores(model, score, count);
    double excess = count ? 0 : score / MIN_TAIL_SCALE;
    if (count && n_lower == count) {
        const double tail = REFERENCE((TAIL_PERCENTILE * (int64_t)(count - 1) + 99) / 100);
        const double spread = MAXIMUM(tail - REFERENCE(count / 2), MIN_TAIL_FRACTION * tail);
        excess = (score - REFERENCE(count - 1)) / MAXIMUM(spread, MIN_TAIL_SCALE);
    }
    return (count - n_lower + 1 / (1 + PRODUCT(excess, excess))) / (count + 1.0);
}

/* Return the typicality of `x`. A model without typicality gives 1 inside its support. */
INTERNAL double score_typical_row(const fastlvq_model *model, const raw *x, double novelty)
{
    if (is_outside_support(model, x))
        return 0;
    return MODEL(has_typicality) ? compute_p_value(model, novelty) : 1;
}

#endif
