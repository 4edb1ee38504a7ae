/* Validate a raw row, and transform it as fastlvq.kernels.preprocessing does. */
#ifndef FASTLVQ_TRANSFORM_H
#define FASTLVQ_TRANSFORM_H

#include "fields.h"

/* Declares the raw and the transformed version of a row. */
#define DECLARE_ROW \
    raw raw_row[WORKSPACE(MODEL(n_values))]; \
    real row[WORKSPACE(MODEL(n_coordinates))]

/* Return the whole seconds of local time that have passed in the calendar cycle of coordinate j.
   Its table has the period and a UTC offset, then the time and result of each change of that. */
INTERNAL int64_t compute_phase(const fastlvq_model *model, double seconds, int j)
{
    const double *table = MODEL(encoding_tables) + MODEL(table_starts)[j];
    ptrdiff_t low = 0, high = MODEL(table_sizes)[j] / 2 - 1;
    /* Without the first test, GCC warns of reads past tables that are too short to search. */
    while (MODEL(n_encoding_values) >= 4 && low < high) {
        const ptrdiff_t middle = (low + high + 1) / 2;
        if (table[2 * middle] <= seconds)
            low = middle;
        else
            high = middle - 1;
    }
    const double local_time = MAXIMUM(seconds + table[2 * low + 1], -MAX_SECONDS);
    const int64_t period = (int64_t)table[0];
    const int64_t phase = (int64_t)MINIMUM(local_time, MAX_SECONDS) % period;
    return phase < 0 ? phase + period : phase;
}

/* Return the position in a WAVE, from 1 down to -1. */
INTERNAL double compute_wave_position(const fastlvq_model *model, double seconds, int j)
{
    const double period = MODEL(encoding_tables)[MODEL(table_starts)[j]];
    return (period - (double)(2 * compute_phase(model, seconds, j))) / period;
}

/* Return the input of transform j for a value that is neither missing nor an unknown code. */
INTERNAL double encode_value(const fastlvq_model *model, double value, int j)
{
    if (!MODEL(n_encoding_values) || MODEL(encodings)[j] == NO_ENCODING)
        return value;
    const double *table = MODEL(encoding_tables) + MODEL(table_starts)[j];
    if (MODEL(encodings)[j] == LOOKUP)
        return table[(int)value];
    if (MODEL(n_encoding_values) < 2) /* the other encodings need two */
        return value;
    if (MODEL(encodings)[j] == CLAMP)
        return value < table[0] ? table[0] : MINIMUM(table[1], value);
    if (MODEL(encodings)[j] == PHASE)
        return (double)compute_phase(model, value, j);
    const double position = compute_wave_position(model, value, j);
    return 4 * position * (1 - MAXIMUM(position, -position));
}

static INLINED int is_missing(const fastlvq_model *model, const raw *x, int j)
{
    const int source = MODEL(sources)[j], n_codes = MODEL(n_codes)[j];
    const raw value = x[source], other_bound = x[source ^ (MODEL(n_bounds) - 1)];
    const int is_unknown = n_codes && !(0 <= value && value < (raw)n_codes);
    return value != value || other_bound != other_bound || is_unknown;
}

/* Return the index of the piece of transform j that holds `value`. */
static INLINED int find_piece(const fastlvq_model *model, double value, int j)
{
    const int first = j * MODEL(n_pieces);
    int piece = first;
    for (int k = 1; k < MODEL(n_pieces); k++)
        piece += value >= MODEL(knots)[first + k];
    return piece;
}

/* Each coordinate of `row` is a piecewise linear function of one of `x`. */
INTERNAL void transform_row(const fastlvq_model *model, const raw *x, real *row)
{
    if (MODEL(is_identity)) {
        for (int j = 0; j < MODEL(n_coordinates); j++)
            row[j] = TO_REAL(x[j]);
        return;
    }
    const double zero = OPAQUE_ZERO, limit = MODEL(transform_limit);
    double square = 0;
    for (int j = 0; MODEL(normalizes) && j < MODEL(n_coordinates); j++) {
        if (MODEL(is_normalized)[j] && !is_missing(model, x, j))
            square += PRODUCT((double)x[MODEL(sources)[j]], x[MODEL(sources)[j]]);
    }
    const double factor = MODEL(normalizes) ? compute_inverse_sqrt(square) : 1;
    for (int j = 0; j < MODEL(n_coordinates); j++) {
        double value = x[MODEL(sources)[j]];
        if (MODEL(n_encoding_values) && !is_missing(model, x, j))
            value = encode_value(model, value, j);
        if (MODEL(normalizes))
            value = PRODUCT(value, MODEL(is_normalized)[j] ? factor : 1);
        const int piece = find_piece(model, value, j);
        value = MODEL(values)[piece] + PRODUCT(MODEL(slopes)[piece], value - MODEL(knots)[piece]);
        value = value < -limit ? -limit : MINIMUM(limit, value);
        row[j] = TO_REAL(is_missing(model, x, j) ? MODEL(fill_values)[j] : value);
    }
}

/* Return the derivative of transformed coordinate j by its source, before clipping. */
INTERNAL double compute_slope(const fastlvq_model *model, const raw *x, int j)
{
    const double value = x[MODEL(sources)[j]];
    double factor = 1;
    if (MODEL(n_codes)[j] || is_missing(model, x, j))
        return 0;
    if (MODEL(n_encoding_values) >= 2 && MODEL(encodings)[j] != NO_ENCODING) {
        const double *table = MODEL(encoding_tables) + MODEL(table_starts)[j];
        if (MODEL(encodings)[j] == CLAMP) {
            factor = table[0] <= value && value < table[1];
        } else {
            const double position = compute_wave_position(model, value, j);
            factor = (16 * MAXIMUM(position, -position) - 8) / table[0];
        }
    }
    return factor * MODEL(slopes)[find_piece(model, encode_value(model, value, j), j)];
}

/* Transform `x` into `row`, and return whether `x` is valid. */
static INLINED int transform_if_valid(const fastlvq_model *model, const raw *x, real *row)
{
    const raw limit = (raw)MODEL(magnitude_limit);
    int n_invalid = 0;
    for (int j = 0; j < MODEL(n_values); j++)
        n_invalid += (x[j] < -limit) | (x[j] > limit) | ((x[j] != x[j]) & !MODEL(allows_missing));
    for (int j = 1; j < MODEL(n_values) && MODEL(n_bounds) == 2; j += 2)
        n_invalid += x[j - 1] > x[j];
    if (n_invalid)
        return 0;
    transform_row(model, x, row);
    int has_distance = !MODEL(is_cosine);
    for (int j = 0; MODEL(is_cosine) && j < MODEL(n_coordinates); j++)
        has_distance |= MODEL(is_normalized)[j] && row[j] != 0;
    return has_distance;
}

/* Fill the arrays of DECLARE_ROW from `x`, and return whether it is valid. */
INTERNAL int read_row(const fastlvq_model *model, const double *x, raw *raw_row, real *row)
{
    reject_fast_math(x[0]);
    for (int j = 0; j < MODEL(n_values); j++)
        raw_row[j] = TO_RAW(x[j]);
    return transform_if_valid(model, raw_row, row);
}

#endif
