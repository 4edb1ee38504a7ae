/* A mixture of local linear models; see fastlvq.kernels.regression.mixture for the layout. */
#ifndef FASTLVQ_LOCAL_MIXTURE_H
#define FASTLVQ_LOCAL_MIXTURE_H

#include "simd.h"

#define lane double
#define MEMBER_TILES WORKSPACE(MODEL(n_members) ? MODEL(n_tiles) / WORKSPACE(MODEL(n_members)) : 0)
#define COLUMN(tile, column) \
    ((const double *)(const void *)MODEL(tiles) \
     + ((ptrdiff_t)(tile) * MODEL(tile_width) + (column)) * LANES)
#define MODEL_COLUMN(output) (2 * width + 1 + (output) * (width + 1))
#define FOR_EACH_LANE for (int slot = 0; slot < LANES; slot++)
#define FOR_EACH_VECTOR for (int slot = 0; slot < LANES; slot += SIMD_WIDTH)
typedef double lane_values[LANES];
#if defined(FASTLVQ_EXPORTED) && defined(__GNUC__) && (defined(__clang__) || __GNUC__ >= 8)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

/* Sum by repeated halving, as fastlvq does. */
INTERNAL double sum_lanes(const lane_values x)
{
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

/* Convert logits of at most 0 to likelihoods. */
static INLINED VECTOR exponentiate(VECTOR x)
{
    const double zero = OPAQUE_ZERO, rounding_constant = 6755399441055744.0; /* 1.5 * 2^52 */
    const VECTOR clipped = SELECT(x > MIN_LOGIT, x, ZEROS);
    union { VECTOR value; BITS bits; } power = {clipped + rounding_constant};
    const VECTOR fraction = clipped - (power.value - rounding_constant);
    VECTOR total = ZEROS + exp_series[0];
    power.bits = (power.bits + 1023) << 52;
    UNROLLED
    for (int term = 1; term < ARRAY_LENGTH(exp_series); term++)
        total = PRODUCT(total, fraction) + exp_series[term];
    return SELECT(x > MIN_LOGIT, PRODUCT(total, power.value), ZEROS);
}

static INLINED void compute_responsibilities(
    const fastlvq_model *model, int first_tile, const real *row, lane_values *out)
{
    const double zero = OPAQUE_ZERO;
    const ptrdiff_t width = MODEL(n_coordinates);
    const int n_tiles = MEMBER_TILES;
    lane_values maxima, totals = {0};
    FOR_EACH_LANE maxima[slot] = -INFINITE;
    for (int tile = 0; tile < n_tiles; tile++) {
        FOR_EACH_VECTOR {
            const double *columns = COLUMN(first_tile + tile, 0) + slot;
            VECTOR logits = LOAD(columns + 2 * width * LANES);
            UNROLLED
            for (ptrdiff_t j = 0; j < width; j++) {
                const VECTOR difference = (double)row[j] - LOAD(columns + j * LANES);
                logits -= PRODUCT(difference * difference, LOAD(columns + (width + j) * LANES));
            }
            STORE(out[tile] + slot, logits);
            STORE(maxima + slot, SELECT(logits > LOAD(maxima + slot), logits, LOAD(maxima + slot)));
        }
    }
    double max_logit = -INFINITE;
    FOR_EACH_LANE max_logit = MAXIMUM(maxima[slot], max_logit);
    for (int tile = 0; tile < n_tiles; tile++) {
        FOR_EACH_VECTOR {
            STORE(out[tile] + slot, exponentiate(LOAD(out[tile] + slot) - max_logit));
            STORE(totals + slot, LOAD(totals + slot) + LOAD(out[tile] + slot));
        }
    }
    const double factor = 1 / sum_lanes(totals);
    for (int tile = 0; tile < n_tiles; tile++)
        FOR_EACH_VECTOR STORE(out[tile] + slot, LOAD(out[tile] + slot) * factor);
}

/* Write the weighted local models of `count` outputs from `first_output` on into `totals`, and
   unless it is NULL, the last one's unweighted models into `values`. */
static INLINED void evaluate_member(
    const fastlvq_model *model, int first_tile, const real *row, int first_output, int count,
    lane_values *responsibilities, lane_values *totals, lane_values *values)
{
    const double zero = OPAQUE_ZERO;
    const ptrdiff_t width = MODEL(n_coordinates);
    const int n_tiles = MEMBER_TILES;
    VECTOR differences[WORKSPACE(MODEL(n_coordinates))];
    for (int index = 0; index < count; index++)
        FOR_EACH_LANE totals[index][slot] = zeros_double[slot];
    for (int tile = 0; tile < n_tiles; tile++) {
        FOR_EACH_VECTOR {
            const double *columns = COLUMN(first_tile + tile, 0) + slot;
            UNROLLED
            for (ptrdiff_t j = 0; j < width; j++)
                differences[j] = (double)row[j] - LOAD(columns + j * LANES);
            for (int index = 0; index < count; index++) {
                const double *coefficients = columns + MODEL_COLUMN(first_output + index) * LANES;
                VECTOR sums = LOAD(coefficients);
                UNROLLED
                for (ptrdiff_t j = 0; j < width; j++)
                    sums += PRODUCT(differences[j], LOAD(coefficients + (j + 1) * LANES));
                if (values)
                    STORE(values[tile] + slot, sums);
                sums = PRODUCT(sums, LOAD(responsibilities[tile] + slot));
                STORE(totals[index] + slot, LOAD(totals[index] + slot) + sums);
            }
        }
    }
}

/* Return the derivative by coordinate j of the `value` that evaluate_member gave. */
INTERNAL double differentiate_member(
    const fastlvq_model *model, int first_tile, const real *row, int output, int j, double value,
    lane_values *responsibilities, lane_values *values)
{
    const double zero = OPAQUE_ZERO;
    const ptrdiff_t width = MODEL(n_coordinates);
    lane_values totals = {0};
    for (int tile = 0; tile < MEMBER_TILES; tile++) {
        const double *columns = COLUMN(first_tile + tile, j);
        FOR_EACH_LANE {
            const double slope = (row[j] - columns[slot]) * columns[width * LANES + slot];
            const double deviation = (values[tile][slot] - value) * (2 * LN2);
            const double derivative =
                columns[(MODEL_COLUMN(output) + 1) * LANES + slot] - PRODUCT(slope, deviation);
            totals[slot] += PRODUCT(derivative, responsibilities[tile][slot]);
        }
    }
    return sum_lanes(totals);
}

INTERNAL void add_ramps(const fastlvq_model *model, const real *row, double *out, double *jacobian)
{
    const double zero = OPAQUE_ZERO;
    const int width = MODEL(n_coordinates);
    for (ptrdiff_t index = 0; index < MODEL(n_ramps); index++) {
        const double *ramp = MODEL(ramps) + index * (RAMP_COEFFICIENTS + MODEL(n_outputs));
        const int j = (int)ramp[RAMP_COORDINATE];
        const double height = (row[j] - ramp[RAMP_START]) * ramp[RAMP_SLOPE];
        for (int output = 0; output < MODEL(n_outputs); output++) {
            const double coefficient = ramp[RAMP_COEFFICIENTS + output];
            out[output] += PRODUCT(coefficient, height > 1 ? 1 : MAXIMUM(height, 0));
            if (jacobian && 0 <= height && height < 1)
                jacobian[output * width + j] += PRODUCT(coefficient, ramp[RAMP_SLOPE]);
        }
    }
}

/* Return the prototype with the nearest centre, and write its distance. */
INTERNAL int find_nearest_centre(const fastlvq_model *model, const real *row, double *distance)
{
    const double zero = OPAQUE_ZERO;
    double min_distance = INFINITE;
    int winner = 0;
    for (int tile = 0; tile < MODEL(n_centre_tiles); tile++) {
        lane_values totals = {0};
        for (int j = 0; j < MODEL(n_coordinates); j++) {
            const double *column =
                MODEL(centres) + ((ptrdiff_t)tile * MODEL(n_coordinates) + j) * LANES;
            FOR_EACH_LANE totals[slot] += PRODUCT(row[j] - column[slot], row[j] - column[slot]);
        }
        FOR_EACH_LANE {
            winner = totals[slot] < min_distance ? tile * LANES + slot : winner;
            min_distance = MINIMUM(totals[slot], min_distance);
        }
    }
    *distance = min_distance;
    return winner;
}

/* Implement estimate_values of regressor.h. */
static INLINED double evaluate_mixture(
    const fastlvq_model *model, const real *row, double *out, double *jacobian, double *novelty)
{
    const double zero = OPAQUE_ZERO, factor = 1.0 / WORKSPACE(MODEL(n_members));
    const int n_outputs = MODEL(n_outputs), width = MODEL(n_coordinates), n_tiles = MEMBER_TILES;
    lane_values responsibilities[MEMBER_TILES], values[MEMBER_TILES], terms;
    lane_values totals[WORKSPACE(MODEL(n_outputs))];
    double error_scale = 0;
    for (int output = 0; output < n_outputs; output++)
        out[output] = 0;
    for (int index = 0; jacobian && index < n_outputs * width; index++)
        jacobian[index] = 0;
    for (int first = 0; first < MODEL(n_tiles); first += n_tiles) {
        compute_responsibilities(model, first, row, responsibilities);
        evaluate_member(model, first, row, 0, n_outputs, responsibilities, totals, NULL);
        for (int output = 0; output < n_outputs; output++) {
            const double value = sum_lanes(totals[output]);
            out[output] += PRODUCT(factor, value);
            if (!jacobian)
                continue;
            evaluate_member(
                model, first, row, output, 1, responsibilities, totals + output, values);
            for (int j = 0; j < width; j++) {
                const double derivative = differentiate_member(
                    model, first, row, output, j, value, responsibilities, values);
                jacobian[output * width + j] += PRODUCT(factor, derivative);
            }
        }
        for (int tile = 0; novelty && tile < n_tiles; tile++) {
            const double *scales = MODEL(error_scales) + (ptrdiff_t)(first + tile) * LANES;
            FOR_EACH_LANE terms[slot] = PRODUCT(scales[slot], responsibilities[tile][slot]);
            error_scale += PRODUCT(factor, sum_lanes(terms));
        }
    }
    add_ramps(model, row, out, jacobian);
    if (novelty)
        find_nearest_centre(model, row, novelty);
    return error_scale;
}

#undef lane
#endif
