/* Prototypes with a learnt metric, and their likelihoods; see fastlvq.kernels.gradient. */
#ifndef FASTLVQ_MIXTURE_H
#define FASTLVQ_MIXTURE_H

#include "search.h"

#define lane float
/* The length of an array with the cost of each prototype. */
#define N_COSTS WORKSPACE(MODEL(method) == MIXTURE ? MODEL(n_tiles) * 16 : 16)

/* Return 2^x for x <= 0, clamped to the range of normal numbers. */
static INLINED VECTOR compute_likelihood(VECTOR x, float zero)
{
    const float rounding_constant = 12582912.0f; /* 1.5 * 2^23, which has no fraction bits */
    const VECTOR min_exponent = ZEROS - (float)LOG_LIKELIHOOD_RANGE;
    union { VECTOR value; BITS bits; } scale;
    x = SELECT(x > min_exponent, x, min_exponent);
    scale.value = x + rounding_constant;
    const VECTOR fraction = x - (scale.value - rounding_constant);
    scale.bits = (scale.bits + 127) << 23;
    /* The first six terms are below the precision of a float. */
    VECTOR total = PRODUCT((float)exp_series[6], fraction) + (float)exp_series[7];
    total = PRODUCT(total, fraction) + (float)exp_series[8];
    total = PRODUCT(total, fraction) + (float)exp_series[9];
    total = PRODUCT(total, fraction) + (float)exp_series[10];
    total = PRODUCT(total, fraction) + (float)exp_series[11];
    total = PRODUCT(total, fraction) + (float)exp_series[12];
    return total * scale.value;
}

/* Write the coordinates of `row`, if the metric keeps them, and then the projected ones. */
INTERNAL void project_row(const fastlvq_model *model, const real *row, float *embedded)
{
    const float zero = OPAQUE_ZERO;
    const int n_copied = MODEL(tile_width) - MODEL(n_projected);
    for (int j = 0; j < n_copied; j++)
        embedded[j] = (float)row[j];
    for (int r = 0; r < MODEL(n_projected); r += SIMD_WIDTH) {
        const float *columns = MODEL(projection) + TILE_OFFSET(r, MODEL(n_coordinates), LANES);
        VECTOR projected = ZEROS;
        for (ptrdiff_t j = 0; j < MODEL(n_coordinates); j++)
            projected += PRODUCT((float)row[j], LOAD(columns + j * LANES));
        STORE(embedded + n_copied + r, projected);
    }
}

/* Compute the cost of each prototype, and return the lowest index with the minimum cost. */
INTERNAL int compute_costs(const fastlvq_model *model, const real *row, float *costs)
{
    const float zero = OPAQUE_ZERO;
    const float *tiles = (const float *)(const void *)MODEL(tiles);
    const float *weights = (const float *)(const void *)MODEL(weights);
    const int width = MODEL(tile_width), map_size = MODEL(local_map_size);
    float embedded[MODEL(tile_width) + SIMD_WIDTH];
    real min_cost;
    argmin_float argmin;
    init_argmin_float(&argmin);
    project_row(model, row, embedded);
    for (int m = 0; m < MODEL(n_prototypes); m += SIMD_WIDTH) {
        const float *centres = tiles + TILE_OFFSET(m, width, LANES);
        VECTOR totals = ZEROS;
        for (ptrdiff_t first = 0; first < map_size; first += width) {
            const float *map = MODEL(local_maps) + TILE_OFFSET(m, map_size, LANES) + first * LANES;
            VECTOR projected = ZEROS;
            for (ptrdiff_t j = 0; j < width; j++)
                projected +=
                    PRODUCT(embedded[j] - LOAD(centres + j * LANES), LOAD(map + j * LANES));
            totals += PRODUCT(projected, projected);
        }
        for (ptrdiff_t j = 0; j < MODEL(n_weights); j++) {
            const VECTOR differences = embedded[j] - LOAD(centres + j * LANES);
            const VECTOR relevances = LOAD(weights + TILE_OFFSET(m, width, LANES) + j * LANES);
            totals += PRODUCT(differences * differences, relevances);
        }
        STORE(costs + m, totals + LOAD(MODEL(offsets) + m));
        update_argmin_float(&argmin, costs + m, m);
    }
    return reduce_argmin_float(&argmin, MODEL(n_prototypes), &min_cost);
}

/* Convert `costs` to likelihoods, and return whether the class of prototype `nearest` clearly has
   over half of the total. `class_runs` has the start and stop of each class's first run. */
INTERNAL int compute_likelihoods(const fastlvq_model *model, float *costs, int nearest)
{
    static const float lane_indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const float zero = OPAQUE_ZERO, min_cost = costs[nearest];
    const float *run = MODEL(class_runs) + 2 * (ptrdiff_t)MODEL(labels)[nearest];
    const float start = run[0], stop = run[1];
    float margins[SIMD_WIDTH] ALIGNED, margin = 0;
    VECTOR total = ZEROS, class_total = total, indices = LOAD(lane_indices);
    for (int m = 0; m < MODEL(n_prototypes); m += SIMD_WIDTH) {
        const VECTOR likelihoods = compute_likelihood(min_cost - LOAD(costs + m), zero);
        STORE(costs + m, likelihoods);
        total += likelihoods;
        class_total += SELECT(indices >= start, SELECT(indices < stop, likelihoods, ZEROS), ZEROS);
        indices += (float)SIMD_WIDTH;
    }
    STORE(margins, class_total - total * 0.51f); /* 0.01 far exceeds the rounding error */
    for (int index = 0; index < SIMD_WIDTH; index++)
        margin += margins[index];
    return margin > 0;
}

/* Sum the likelihoods of each class in fastlvq's order, and return the first arg max. */
INTERNAL int find_likeliest_class(
    const fastlvq_model *model, const float *likelihoods, float *totals)
{
    int likeliest = 0;
    for (int k = 0; k < MODEL(n_outputs); k++)
        totals[k] = 0;
    for (int m = 0; m < MODEL(n_prototypes); m++)
        totals[MODEL(labels)[m]] += likelihoods[m];
    for (int k = 1; k < MODEL(n_outputs); k++)
        likeliest = totals[k] > totals[likeliest] ? k : likeliest;
    return likeliest;
}

INTERNAL int find_mixture_winner(const fastlvq_model *model, const real *row, real *distance)
{
    float costs[N_COSTS] ALIGNED;
    const int nearest = compute_costs(model, row, costs);
    *distance = costs[nearest];
    return nearest;
}

INTERNAL int predict_by_mixture(const fastlvq_model *model, const real *row)
{
    float costs[N_COSTS] ALIGNED, totals[WORKSPACE(MODEL(n_outputs))];
    const int nearest = compute_costs(model, row, costs);
    if (!MODEL(is_soft) || compute_likelihoods(model, costs, nearest))
        return MODEL(labels)[nearest];
    return find_likeliest_class(model, costs, totals);
}

INTERNAL int score_by_mixture(
    const fastlvq_model *model, const real *row, double *out, double *novelty)
{
    float costs[N_COSTS] ALIGNED, totals[WORKSPACE(MODEL(n_outputs))];
    const int nearest = compute_costs(model, row, costs);
    *novelty = costs[nearest] - MODEL(offsets)[nearest];
    if (MODEL(is_soft)) {
        compute_likelihoods(model, costs, nearest);
        const int prediction = find_likeliest_class(model, costs, totals);
        for (int k = 0; k < MODEL(n_outputs); k++)
            out[k] = k == prediction ? 0 : (float)compute_log2(totals[prediction] / totals[k]);
        return prediction;
    }
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = INFINITE;
    for (int m = 0; m < MODEL(n_prototypes); m++)
        out[MODEL(labels)[m]] = MINIMUM(costs[m], out[MODEL(labels)[m]]);
    return MODEL(labels)[nearest];
}

#undef lane
#endif
