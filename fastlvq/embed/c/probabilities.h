/* From class distances to probabilities and decisions, as in fastlvq.kernels.probabilities. */
#ifndef FASTLVQ_PROBABILITIES_H
#define FASTLVQ_PROBABILITIES_H

#include "fields.h"

#define CLASS_TERM(row, k) \
    (MODEL(has_offsets) ? LEARNT(class_terms)[(row) * MODEL(n_outputs) + (k)] : 1)

/* Raise the ratio of the two largest `likelihoods` to `exponent`. */
INTERNAL void raise_margin(double *likelihoods, int n_classes, double exponent)
{
    const double zero = OPAQUE_ZERO;
    double largest = 0, second = 0;
    for (int k = 0; k < n_classes; k++) {
        second = MAXIMUM(second, MINIMUM(likelihoods[k], largest));
        largest = MAXIMUM(largest, likelihoods[k]);
    }
    const double factor = compute_exp2(PRODUCT(exponent - 1, compute_log2(second / largest)));
    for (int k = 0; k < n_classes; k++)
        likelihoods[k] = likelihoods[k] < largest ? PRODUCT(likelihoods[k], factor) : largest;
}

/* Convert the class distances in `out` to probabilities. */
INTERNAL void calibrate_distances(const fastlvq_model *model, double *out)
{
    const double distance_cap = 1e307; /* so that infinite distances give a ratio, and not NaN */
    const double zero = OPAQUE_ZERO, *constants = LEARNT(constants);
    const int n_classes = MODEL(is_calibrated) ? MODEL(n_outputs) : 0;
    double min_distance = distance_cap, total = 0;
    for (int k = 0; k < n_classes; k++) {
        out[k] = MINIMUM(out[k], distance_cap);
        min_distance = MINIMUM(out[k], min_distance);
    }
    for (int k = 0; k < n_classes; k++) {
        const double ratio = (constants[WIDTH] + min_distance) / (constants[WIDTH] + out[k]);
        out[k] = compute_exp2(PRODUCT(constants[INVERSE_TEMPERATURE], compute_log2(ratio)));
        out[k] = PRODUCT(out[k], CLASS_TERM(MULTIPLIERS, k));
    }
    if (n_classes && constants[MARGIN_EXPONENT] != 1)
        raise_margin(out, n_classes, constants[MARGIN_EXPONENT]);
    for (int k = 0; k < n_classes; k++)
        total += out[k];
    for (int k = 0; k < n_classes; k++) {
        const double noise_mass = constants[NOISE] / MAXIMUM(n_classes, 1);
        out[k] = PRODUCT(out[k], (1 - constants[NOISE]) / total) + noise_mass;
    }
}

/* The class of least score is the most probable. */
static INLINED double compute_class_score(
    const fastlvq_model *model, const double *distances, int k)
{
    return CLASS_TERM(DISTANCE_FACTORS, k) * (LEARNT(constants)[WIDTH] + distances[k]);
}

INTERNAL int find_nearest_class(const fastlvq_model *model, const double *distances)
{
    int prediction = 0;
    double min_score = INFINITE;
    for (int k = 0; MODEL(is_calibrated) && k < MODEL(n_outputs); k++) {
        const double score = compute_class_score(model, distances, k);
        prediction = score < min_score ? k : prediction;
        min_score = MINIMUM(score, min_score);
    }
    return prediction;
}

/* Make `prediction` the arg max of `out`, by one ulp, if a tie or rounding hides it. */
INTERNAL int enforce_argmax(const fastlvq_model *model, double *out, int prediction)
{
    for (int k = 0; k < MODEL(n_outputs); k++) {
        if (out[k] > out[prediction] || (out[k] == out[prediction] && k < prediction)) {
            double_bits next = {out[k]};
            next.bits++;
            out[prediction] = next.value;
        }
    }
    return prediction;
}

INTERNAL double compute_expected_cost(
    const fastlvq_model *model, const double *probabilities, int uses_costs, int prediction)
{
    const double zero = OPAQUE_ZERO;
    double total = 0;
    if (!(MODEL(has_costs) && uses_costs))
        return 1 - probabilities[prediction];
    for (int k = 0; k < MODEL(n_outputs); k++)
        total += PRODUCT(probabilities[k], MODEL(costs)[k * MODEL(n_outputs) + prediction]);
    return total;
}

/* Return the class of least expected cost. A tie goes to `prediction`, and then to the first. */
INTERNAL int minimize_expected_cost(
    const fastlvq_model *model, const double *probabilities, int uses_costs, int prediction)
{
    double min_cost = compute_expected_cost(model, probabilities, uses_costs, prediction);
    for (int k = 0; k < MODEL(n_outputs); k++) {
        const double cost = compute_expected_cost(model, probabilities, uses_costs, k);
        if (cost < min_cost * (1 - TIE_TOLERANCE)) {
            prediction = k;
            min_cost = cost;
        }
    }
    return prediction;
}

#endif
