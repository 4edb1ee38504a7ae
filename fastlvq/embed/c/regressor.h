/* The stages from a transformed row to its values, as in fastlvq.kernels.one_row.regression. */
#ifndef FASTLVQ_REGRESSOR_H
#define FASTLVQ_REGRESSOR_H

#include "local_mixture.h"
#include "neighbors.h"
#include "tree.h"

/* Convert the outputs, and their derivatives unless `jacobian` is NULL, to the user's units. */
INTERNAL void decode_outputs(const fastlvq_model *model, double *out, double *jacobian)
{
    const double zero = OPAQUE_ZERO, *scales = MODEL(units) + MODEL(n_outputs);
    const int width = jacobian ? MODEL(n_coordinates) : 0;
    for (int output = 0; output < MODEL(n_outputs); output++) {
        out[output] = MODEL(units)[output] + PRODUCT(scales[output], out[output]);
        for (int j = output * width; j < (output + 1) * width; j++)
            jacobian[j] = PRODUCT(jacobian[j], scales[output]);
    }
    for (int upper = 1; MODEL(has_interval_targets) && upper < MODEL(n_outputs); upper += 2) {
        const double midpoint = out[upper - 1], half_width = MAXIMUM(out[upper], 0);
        out[upper - 1] = midpoint - half_width;
        out[upper] = midpoint + half_width;
        for (int j = upper * width; j < (upper + 1) * width; j++) {
            const double slope = jacobian[j - width];
            const double width_slope = half_width > 0 ? jacobian[j] : 0;
            jacobian[j - width] = slope - width_slope;
            jacobian[j] = slope + width_slope;
        }
    }
}

/* Write the values of a transformed row. Unless they are NULL, fill `jacobian` with the derivatives
   by its coordinates, and fill `novelty` and return the error scale. */
static INLINED double estimate_values(
    const fastlvq_model *model, const real *row, double *out, double *jacobian, double *novelty)
{
    double error_scale, score = 0;
    if (MODEL(method) == LOCAL_MIXTURE)
        error_scale = evaluate_mixture(model, row, out, jacobian, novelty ? &score : NULL);
    else if (MODEL(method) == NEIGHBORS)
        error_scale = average_neighbors(model, row, out, &score);
    else
        error_scale = MODEL(error_scales)[read_leaf(model, row, out)];
    if (novelty)
        *novelty = score;
    decode_outputs(model, out, jacobian);
    return error_scale;
}

#endif
