/* The stages from a transformed row to its class, as in fastlvq.kernels.one_row.pipeline. */
#ifndef FASTLVQ_CLASSIFIER_H
#define FASTLVQ_CLASSIFIER_H

#include "mixture.h"
#include "neighbors.h"
#include "novelty.h"
#include "transform.h"
#include "tree.h"

/* Return the class before calibration. */
static INLINED int predict_row(const fastlvq_model *model, const real *row)
{
    real distance;
    if (MODEL(method) == MIXTURE)
        return predict_by_mixture(model, row);
    if (MODEL(method) == NEIGHBORS)
        return predict_by_votes(model, row);
    if (MODEL(method) == TREE)
        return MODEL(leaf_classes)[find_leaf(model, row)];
    const int winner = SEARCH(find_winner, row, &distance);
    return LABEL(winner);
}

/* Do as predict_row, and write the novelty score and the class distances or, unless the model is
   calibrated, the probabilities. */
INTERNAL int score_row(const fastlvq_model *model, const real *row, double *out, double *novelty)
{
    real distance;
    *novelty = 0;
    if (MODEL(method) == MIXTURE)
        return score_by_mixture(model, row, out, novelty);
    if (MODEL(method) == NEIGHBORS)
        return score_by_votes(model, row, out, novelty);
    if (MODEL(method) == TREE)
        return MODEL(leaf_classes)[read_leaf(model, row, out)];
    const int winner = SEARCH(score_classes, row, out, &distance);
    *novelty = distance;
    return LABEL(winner);
}

/* Return whether x[j] is missing or an unknown category, in a feature that is imputed. */
INTERNAL int should_impute(const fastlvq_model *model, const raw *x, int j)
{
    const double code_count = SUPPORT(MODEL(support), IMPUTED_CODES, j);
    const raw other_bound = x[j ^ (MODEL(n_bounds) - 1)];
    const int is_unknown = code_count > 0 && (x[j] < 0 || x[j] >= code_count);
    return code_count != NOT_IMPUTED && (x[j] != x[j] || other_bound != other_bound || is_unknown);
}

static INLINED int is_incomplete(const fastlvq_model *model, const raw *x)
{
    int result = 0;
    for (int j = 0; MODEL(n_imputations) && j < MODEL(n_values); j++)
        result |= should_impute(model, x, j);
    return result;
}

/* Write the probabilities of a transformed row into `out`, and return its class. */
INTERNAL int calibrate_row(
    const fastlvq_model *model, const real *row, double *out, double *novelty)
{
    int prediction = score_row(model, row, out, novelty);
    if (!MODEL(is_calibrated))
        return prediction;
    if (MODEL(has_offsets))
        prediction = find_nearest_class(model, out);
    calibrate_distances(model, out);
    return enforce_argmax(model, out, prediction);
}

/* Write the mean probabilities over the imputations of `x` into `out`, and return their arg max. */
INTERNAL int average_imputations(const fastlvq_model *model, const raw *x, real *row, double *out)
{
    const int n_values = MODEL(n_values), n_draws = MODEL(n_imputations);
    raw imputed[WORKSPACE(MODEL(n_values))];
    double sums[WORKSPACE(MODEL(n_outputs))], novelty;
    for (int k = 0; k < MODEL(n_outputs); k++)
        sums[k] = 0;
    for (int draw = 0; draw < n_draws; draw++) {
        for (int j = 0; j < n_values; j++) {
            const raw value = (raw)MODEL(imputations)[draw * n_values + j];
            imputed[j] = should_impute(model, x, j) ? value : x[j];
        }
        transform_row(model, imputed, row);
        calibrate_row(model, row, out, &novelty);
        for (int k = 0; k < MODEL(n_outputs); k++)
            sums[k] += out[k];
    }
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = sums[k] / MAXIMUM(n_draws, 1);
    return enforce_argmax(model, out, minimize_expected_cost(model, out, 0, 0));
}

/* Write the probabilities of `x`, whose transform is `row`, and return its class. */
INTERNAL int estimate_class(
    const fastlvq_model *model, const raw *x, real *row, double *out, double *novelty)
{
    const int is_imputed = is_incomplete(model, x);
    int prediction = calibrate_row(model, row, out, novelty);
    if (is_imputed)
        prediction = average_imputations(model, x, row, out);
    /* The leaves of a tree are labelled by their costs already. */
    if (MODEL(has_costs) && (MODEL(is_calibrated) || is_imputed))
        prediction = minimize_expected_cost(model, out, 1, prediction);
    return prediction;
}

static INLINED int classify_row(const fastlvq_model *model, const raw *x, real *row)
{
    const int needs_probabilities =
        (MODEL(has_costs) && MODEL(is_calibrated)) || is_incomplete(model, x);
    if (!needs_probabilities && !MODEL(has_offsets))
        return predict_row(model, row);
    double out[WORKSPACE(MODEL(n_outputs))], novelty;
    if (needs_probabilities)
        return estimate_class(model, x, row, out, &novelty);
    score_row(model, row, out, &novelty);
    return find_nearest_class(model, out);
}

#endif
