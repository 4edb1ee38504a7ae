/* Searches among the tiled prototypes or stored rows, by the canonical distance. Ties go to the
   lowest index. search.h includes this file once for each type of `lane`. */
#include "simd.h"
#ifndef lane
#define lane double
#endif

/* Three vectors are processed at a time, so that their sums are independent dependency chains. */
#define BLOCK_SIZE (3 * SIMD_WIDTH)

/* Compute the distances to BLOCK_SIZE of `count` prototypes, from `first` on. Past the end, the
   last vector repeats. */
static INLINED void TYPED(compute_distances)(
    const fastlvq_model *model, const real *row, int first, int count, lane *distances)
{
    const lane zero = OPAQUE_ZERO;
    const lane *tiles = (const lane *)LEARNT_TILES(tiles);
    const lane *weights = (const lane *)LEARNT_TILES(weights);
    const int width = MODEL(n_coordinates), n_weights = MODEL(n_weights);
    const int last = (count - 1) / SIMD_WIDTH * SIMD_WIDTH, shift = MODEL(n_bounds) - 1;
    const int second = MINIMUM(first + SIMD_WIDTH, last);
    const int third = MINIMUM(first + 2 * SIMD_WIDTH, last);
    VECTOR a = ZEROS, b = a, c = a;
    for (size_t j = 0; j < (size_t)width; j++) {
        const lane *column = tiles + j * LANES, value = (lane)row[j];
        const VECTOR diff_a = value - LOAD(column + TILE_OFFSET(first, width, LANES));
        const VECTOR diff_b = value - LOAD(column + TILE_OFFSET(second, width, LANES));
        const VECTOR diff_c = value - LOAD(column + TILE_OFFSET(third, width, LANES));
        if (n_weights) {
            column = weights + (j >> shift) * LANES;
            a += PRODUCT(diff_a * diff_a, LOAD(column + TILE_OFFSET(first, n_weights, LANES)));
            b += PRODUCT(diff_b * diff_b, LOAD(column + TILE_OFFSET(second, n_weights, LANES)));
            c += PRODUCT(diff_c * diff_c, LOAD(column + TILE_OFFSET(third, n_weights, LANES)));
        } else {
            a += PRODUCT(diff_a, diff_a);
            b += PRODUCT(diff_b, diff_b);
            c += PRODUCT(diff_c, diff_c);
        }
    }
    STORE(distances, a);
    STORE(distances + SIMD_WIDTH, b);
    STORE(distances + SIMD_WIDTH + SIMD_WIDTH, c);
}

/* Each lane keeps its minimum distance and that vector's start index, for a branchless scan. */
typedef struct { VECTOR minima, starts; } TYPED(argmin);

static INLINED void TYPED(init_argmin)(TYPED(argmin) *argmin)
{
    argmin->starts = ZEROS;
    argmin->minima = ZEROS + (lane)INFINITE;
}

static INLINED void TYPED(update_argmin)(TYPED(argmin) *argmin, const lane *distances, int first)
{
    const VECTOR candidates = LOAD(distances);
    argmin->starts = SELECT(candidates < argmin->minima, ZEROS + (lane)first, argmin->starts);
    argmin->minima = SELECT(candidates < argmin->minima, candidates, argmin->minima);
}

/* Return the nearest of `count` prototypes across all lanes, and write its distance. */
static INLINED int TYPED(reduce_argmin)(const TYPED(argmin) *argmin, int count, real *distance)
{
    lane distances[SIMD_WIDTH] ALIGNED, starts[SIMD_WIDTH] ALIGNED;
    STORE(distances, argmin->minima);
    STORE(starts, argmin->starts);
    lane min_distance = distances[0];
    for (int index = 1; index < SIMD_WIDTH; index++)
        min_distance = MINIMUM(distances[index], min_distance);
    int winner = count - 1;
    for (int index = 0; index < SIMD_WIDTH; index++) {
        const int m = (int)starts[index] + index + count * (distances[index] > min_distance);
        winner = MINIMUM(m, winner);
    }
    *distance = (real)min_distance;
    return winner;
}

/* Return the nearest prototype, and write its distance. */
static INLINED int TYPED(find_winner)(const fastlvq_model *model, const real *row, real *distance)
{
    const int count = PROTOTYPE_COUNT;
    lane distances[BLOCK_SIZE] ALIGNED;
    TYPED(argmin) argmin;
    TYPED(init_argmin)(&argmin);
    for (int first = 0; first < count; first += BLOCK_SIZE) {
        TYPED(compute_distances)(model, row, first, count, distances);
        for (int offset = 0; offset < BLOCK_SIZE; offset += SIMD_WIDTH)
            TYPED(update_argmin)(&argmin, distances + offset, first + offset);
    }
    return TYPED(reduce_argmin)(&argmin, count, distance);
}

/* Do as find_winner, and write the distance to each class into `out`. */
INTERNAL int TYPED(score_classes)(
    const fastlvq_model *model, const real *row, double *out, real *distance)
{
    const int count = PROTOTYPE_COUNT;
    lane distances[BLOCK_SIZE] ALIGNED;
    TYPED(argmin) argmin;
    TYPED(init_argmin)(&argmin);
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = INFINITE;
    for (int first = 0; first < count; first += BLOCK_SIZE) {
        TYPED(compute_distances)(model, row, first, count, distances);
        for (int offset = 0; offset < BLOCK_SIZE; offset += SIMD_WIDTH)
            TYPED(update_argmin)(&argmin, distances + offset, first + offset);
        for (int m = first; m < MINIMUM(first + BLOCK_SIZE, count); m++) {
            if (distances[m - first] < out[LABEL(m)]) /* seldom true, so it is predicted well */
                out[LABEL(m)] = distances[m - first];
        }
    }
    return TYPED(reduce_argmin)(&argmin, count, distance);
}

/* Return the nearest prototype other than `excluded`, of class `label` unless that is -1. */
INTERNAL int TYPED(find_rival)(
    const fastlvq_model *model, const real *row, int label, int excluded, real *distance)
{
    const int count = PROTOTYPE_COUNT;
    lane distances[BLOCK_SIZE] ALIGNED, min_distance = INFINITE;
    int rival = 0;
    for (int first = 0; first < count; first += BLOCK_SIZE) {
        TYPED(compute_distances)(model, row, first, count, distances);
        for (int m = first; m < MINIMUM(first + BLOCK_SIZE, count); m++) {
            if (distances[m - first] < min_distance && m != excluded
                && (label < 0 || LABEL(m) == label)) {
                min_distance = distances[m - first];
                rival = m;
            }
        }
    }
    *distance = (real)min_distance;
    return rival;
}

/* Find the nearest n_neighbors rows, in ascending order of distance. */
INTERNAL void TYPED(find_neighbors)(
    const fastlvq_model *model, const real *row, int *ids, real *nearest)
{
    const int count = MODEL(n_prototypes), last = WORKSPACE(MODEL(n_neighbors)) - 1;
    lane distances[BLOCK_SIZE] ALIGNED;
    for (int slot = 0; slot <= last; slot++) { /* defaults in case distances overflow */
        ids[slot] = slot;
        nearest[slot] = INFINITE;
    }
    for (int first = 0; first < count; first += BLOCK_SIZE) {
        TYPED(compute_distances)(model, row, first, count, distances);
        for (int m = first; m < first + BLOCK_SIZE && m < count; m++) {
            const real distance = (real)distances[m - first];
            int slot = last;
            if (!(distance < nearest[slot]))
                continue;
            for (; slot > 0 && distance < nearest[slot - 1]; slot--) {
                ids[slot] = ids[slot - 1];
                nearest[slot] = nearest[slot - 1];
            }
            ids[slot] = m;
            nearest[slot] = distance;
        }
    }
}

#undef lane
