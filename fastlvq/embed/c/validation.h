/* Keep the calibration, the novelty reference and the support of a state current. */
#ifndef FASTLVQ_VALIDATION_H
#define FASTLVQ_VALIDATION_H

#include "novelty.h"
#include "probabilities.h"

/* Add `score` to the window, which recent_novelty holds by age and validation_novelty by value. */
INTERNAL void push_score(fastlvq_model *model, double score)
{
    const int count = count_reference_scores(model);
    double *reference = STATE(validation_novelty);
    double *oldest = STATE(recent_novelty) + STATE(counters)[N_NOVELTY_SCORES]++ % CALIBRATION_ROWS;
    int hole = count < CALIBRATION_ROWS ? count : count_lower_scores(model, *oldest, count - 1);
    const int n_lower = count_lower_scores(model, score, count);
    for (; hole < n_lower - 1; hole++)
        reference[hole] = reference[hole + 1];
    for (; hole > n_lower; hole--)
        reference[hole] = reference[hole - 1];
    reference[hole] = *oldest = score;
}

/* Add a validation row to the windows. */
INTERNAL void record_row(fastlvq_model *model, const double *distances, int label, double score)
{
    const size_t slot = (size_t)(STATE(counters)[N_RECENT_ROWS]++ % CALIBRATION_ROWS);
    const size_t first = slot * (size_t)MODEL(n_outputs);
    STATE(recent_labels)[slot] = label;
    for (int k = 0; k < MODEL(n_outputs); k++)
        set_real(model, STATE(recent_distances), first + (size_t)k, distances[k]);
    push_score(model, score);
    STATE(counters)[N_UNMERGED_ROWS]++;
}

/* Add `digest` to those of the recent rows, and return whether it is new. */
INTERNAL int remember_row(fastlvq_model *model, uint64_t digest)
{
    int64_t *n_digests = STATE(counters) + N_DIGESTS, n_matches = 0;
    /* A constant length lets GCC vectorise this at -O2. Unused entries are 0, and may match. */
    for (int index = 0; index < REMEMBERED_ROWS; index++)
        n_matches += STATE(digests)[index] == digest;
    if (n_matches > (digest ? 0 : MAXIMUM(REMEMBERED_ROWS - *n_digests, 0)))
        return 0;
    STATE(digests)[(*n_digests)++ % REMEMBERED_ROWS] = digest;
    return 1;
}

/* Derive the multipliers of the classes from the inverse temperature. */
INTERNAL void set_multipliers(fastlvq_model *model)
{
    for (int k = 0; MODEL(has_offsets) && k < MODEL(n_outputs); k++) {
        const double factor = CLASS_TERM(DISTANCE_FACTORS, k);
        const double exponent = -STATE(constants)[INVERSE_TEMPERATURE] * compute_log2(factor);
        STATE(class_terms)[k] = factor < INFINITE ? compute_exp2(exponent) : 0;
    }
}

typedef struct { double gradient, information, margin, noise_probability; } row_statistics;

/* See _measure_row in fastlvq.kernels.probabilities.recalibration. */
INTERNAL row_statistics measure_row(const fastlvq_model *model, const double *distances, int label)
{
    const double *constants = STATE(constants);
    row_statistics result = {0, 0, INFINITE, 0};
    double min_score = INFINITE, second_score = INFINITE;
    double total = 0, mean = 0, mean_square = 0, label_feature = -INFINITE, label_likelihood = 0;
    for (int k = 0; k < MODEL(n_outputs); k++) {
        const double score = compute_class_score(model, distances, k);
        second_score = MINIMUM(second_score, MAXIMUM(score, min_score));
        min_score = MINIMUM(min_score, score);
    }
    const double log_margin = compute_log2(second_score / min_score);
    const double shift = (1 - constants[MARGIN_EXPONENT]) * log_margin;
    for (int k = 0; k < MODEL(n_outputs); k++) {
        const double ratio = min_score / compute_class_score(model, distances, k);
        if (!(ratio > 0))
            continue;
        const double log_ratio = compute_log2(ratio) + (ratio < 1 ? shift : 0);
        const double feature = LN2 * log_ratio;
        const double likelihood = compute_exp2(constants[INVERSE_TEMPERATURE] * log_ratio);
        total += likelihood;
        mean += likelihood * feature;
        mean_square += likelihood * feature * feature;
        label_feature = k == label ? feature : label_feature;
        label_likelihood = k == label ? likelihood : label_likelihood;
    }
    if (label_feature == -INFINITE || !(second_score / min_score < INFINITE))
        return result;
    const double noise_mass = constants[NOISE] / MODEL(n_outputs);
    mean /= total;
    result.noise_probability =
        noise_mass / ((1 - constants[NOISE]) * label_likelihood / total + noise_mass);
    result.gradient = (1 - result.noise_probability) * (label_feature - mean);
    result.information = MAXIMUM(mean_square / total - mean * mean, 0);
    result.margin = LN2 * log_margin;
    return result;
}

/* Take a Fisher scoring step for the inverse temperature, and an EM step for the noise. */
INTERNAL void update_calibration(fastlvq_model *model, const double *distances, int label)
{
    const row_statistics row = measure_row(model, distances, label);
    const int n_rows = (int)MINIMUM(STATE(counters)[N_CALIBRATION_ROWS], CALIBRATION_ROWS);
    const double weight = 2.0 / (n_rows + 2), min_noise = 1.0 / (n_rows + 3);
    const double precision = 1 / (SLOPE_DEVIATION * SLOPE_DEVIATION) / (n_rows + 1);
    double *constants = STATE(constants), *moments = STATE(moments);
    STATE(counters)[N_CALIBRATION_ROWS] = n_rows + 1;
    if (!(row.margin < INFINITE))
        return;
    moments[INFORMATION] += weight * (row.information - moments[INFORMATION]);
    moments[MARGIN] += weight * (row.margin - moments[MARGIN]);
    const double margin = MAXIMUM(moments[MARGIN], MIN_MARGIN);
    const double slope = constants[INVERSE_TEMPERATURE] * margin;
    const double step = weight * (row.gradient / margin - precision * (slope - SLOPE_MEAN))
        / (moments[INFORMATION] / (margin * margin) + precision);
    const double new_slope = slope + MINIMUM(MAXIMUM(step, -1), 1);
    const double noise = constants[NOISE] + weight * (row.noise_probability - constants[NOISE]);
    constants[INVERSE_TEMPERATURE] = MAXIMUM(new_slope, MIN_SLOPE) / margin;
    constants[NOISE] = MINIMUM(MAXIMUM(noise, min_noise), 1 - min_noise);
    set_multipliers(model);
}

INTERNAL void set_support_side(
    fastlvq_model *model, int side, int j, double start, double stop, double limit)
{
    SUPPORT(STATE(support), side + GAP_START, j) = start < stop ? start : limit;
    SUPPORT(STATE(support), side + GAP_STOP, j) = start < stop ? stop : limit;
    SUPPORT(STATE(support), side + LIMIT, j) = limit;
}

/* Extend one side of a support to an uncovered value. The wider of two possible gaps stays open. */
INTERNAL void cover_value(fastlvq_model *model, double value, int side, int j)
{
    const double zero = OPAQUE_ZERO, *table = STATE(support);
    const double margin = PRODUCT(
        EXTENSION_MARGIN, SUPPORT(table, GAP_START, j) + SUPPORT(table, LOWER + GAP_START, j));
    const double limit = SUPPORT(table, side + LIMIT, j);
    double start = SUPPORT(table, side + GAP_START, j), stop = SUPPORT(table, side + GAP_STOP, j);
    if (value - limit > MAXIMUM(stop - start, 0)) {
        start = limit;
        stop = value - margin;
    } else if (value < stop && value - start < stop - value) {
        start = value + margin;
    } else {
        stop = MINIMUM(value - margin, stop);
    }
    set_support_side(model, side, j, start, stop, MAXIMUM(value + margin, limit));
}

INTERNAL void cover_row(fastlvq_model *model, const raw *x)
{
    for (int j = 0; j < MODEL(n_checked); j++) {
        const int side = x[j] > SUPPORT(STATE(support), GAP_START, j) ? 0 : (int)LOWER;
        if (x[j] != x[j])
            SUPPORT(STATE(support), MISSING_PENALTY, j) = 0;
        else if (is_uncovered(model, side ? -x[j] : x[j], side, j)
            && SUPPORT(STATE(support), IS_FROZEN, j) == 0)
            cover_value(model, side ? -x[j] : x[j], side, j);
    }
}

#endif
