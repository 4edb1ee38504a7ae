/* The votes and the mean targets of the nearest stored rows. */
#ifndef FASTLVQ_NEIGHBORS_H
#define FASTLVQ_NEIGHBORS_H

#include "probabilities.h"
#include "search.h"

#define N_SLOTS WORKSPACE(MODEL(n_neighbors))
/* Equal votes need no doubles, which some processors lack. */
#ifdef FASTLVQ_EXPORTED
#if !FIELD_by_distance && !FIELD_has_row_weights
#define HAS_EQUAL_VOTES
#endif
#endif
#ifdef HAS_EQUAL_VOTES
typedef int vote_weight;
#else
typedef double vote_weight;
#endif

/* Return the weight of the neighbour in `slot`. Relative to the nearest, it cannot overflow, and
   handles a distance of zero. The cosine distance is proportional to the squared one. */
INTERNAL double compute_neighbor_weight(
    const fastlvq_model *model, const int *ids, const real *nearest, int slot)
{
    const double zero = OPAQUE_ZERO, first = nearest[0], square = nearest[slot];
    const double weight = MODEL(has_row_weights) ? MODEL(row_weights)[ids[slot]] : 1;
    if (!MODEL(by_distance))
        return weight;
    const double min_distance = compute_sqrt(MODEL(is_cosine) ? first * first : first);
    const double distance = compute_sqrt(MODEL(is_cosine) ? square * square : square);
    return PRODUCT(weight, distance > min_distance ? min_distance / distance : 1);
}

/* Sum the votes of each class. A tie goes to the tied class with the nearest neighbour. */
INTERNAL int count_votes(
    const fastlvq_model *model, const real *row, int *ids, vote_weight *sums, real *novelty)
{
    real nearest[N_SLOTS];
    SEARCH(find_neighbors, row, ids, nearest);
    for (int k = 0; k < MODEL(n_outputs); k++)
        sums[k] = 0;
    for (int slot = 0; slot < MODEL(n_neighbors); slot++) {
        const int is_weighted = MODEL(by_distance) || MODEL(has_row_weights);
        sums[MODEL(labels)[ids[slot]]] +=
            is_weighted ? (vote_weight)compute_neighbor_weight(model, ids, nearest, slot) : 1;
    }
    int winner = MODEL(labels)[ids[0]];
    for (int slot = 1; slot < MODEL(n_neighbors); slot++)
        winner = sums[MODEL(labels)[ids[slot]]] > sums[winner] ? MODEL(labels)[ids[slot]] : winner;
    *novelty = nearest[0];
    return winner;
}

INTERNAL int predict_by_votes(const fastlvq_model *model, const real *row)
{
    vote_weight sums[WORKSPACE(MODEL(n_outputs))];
    int ids[N_SLOTS];
    real novelty;
    return count_votes(model, row, ids, sums, &novelty);
}

INTERNAL int score_by_votes(
    const fastlvq_model *model, const real *row, double *out, double *novelty)
{
    vote_weight sums[WORKSPACE(MODEL(n_outputs))];
    int ids[N_SLOTS];
    real nearest;
    double total = 0;
    const int prediction = count_votes(model, row, ids, sums, &nearest);
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = 0;
    for (int slot = 0; slot < MODEL(n_neighbors); slot++) { /* in fastlvq's order of summation */
        const int label = MODEL(labels)[ids[slot]];
        total += sums[label];
        out[label] += sums[label];
        sums[label] = 0;
    }
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = MODEL(is_calibrated) ? 1 - out[k] / total : out[k] / total;
    *novelty = nearest;
    return MODEL(is_calibrated) ? prediction : enforce_argmax(model, out, prediction);
}

/* Write the weighted mean of the neighbours' targets, and return their mean absolute deviation. */
INTERNAL double average_neighbors(
    const fastlvq_model *model, const real *row, double *out, double *novelty)
{
    const double zero = OPAQUE_ZERO;
    const int n_outputs = MODEL(n_outputs);
    double total_weight = 0, deviation = 0;
    real nearest[N_SLOTS];
    int ids[N_SLOTS];
    SEARCH(find_neighbors, row, ids, nearest);
    for (int output = 0; output < n_outputs; output++)
        out[output] = 0;
    for (int slot = 0; slot < MODEL(n_neighbors); slot++) {
        const double weight = compute_neighbor_weight(model, ids, nearest, slot);
        total_weight += weight;
        for (int output = 0; output < n_outputs; output++)
            out[output] += PRODUCT(weight, MODEL(targets)[ids[slot] * n_outputs + output]);
    }
    for (int output = 0; output < n_outputs; output++) {
        out[output] /= total_weight;
        for (int slot = 0; slot < MODEL(n_neighbors); slot++) {
            const double error = MODEL(targets)[ids[slot] * n_outputs + output] - out[output];
            deviation += MAXIMUM(error, -error);
        }
    }
    *novelty = nearest[0];
    return deviation / ((double)MODEL(n_neighbors) * n_outputs) + MODEL(min_error_scale);
}

#endif
