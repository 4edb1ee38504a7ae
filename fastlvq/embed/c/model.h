/* The fields of a model, and the two ways to hold them.

   The runtime reads them from a struct that fastlvq_load fills. An exported model defines
   FASTLVQ_EXPORTED and a constant FIELD_name for each, which lets the compiler specialise the code.
   fastlvq.kernels.one_row.states describes the fields. The lists give their order in a dump. */
#ifndef FASTLVQ_MODEL_H
#define FASTLVQ_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* A size is 0 for a kind of model that lacks its arrays. */
#define FASTLVQ_INTEGERS(X) \
    X(task) X(method) X(raw_bytes) X(real_bytes) X(n_values) X(n_bounds) X(n_coordinates) \
    X(n_outputs) X(n_labels) X(label_bytes) X(allows_missing) \
    X(is_identity) X(normalizes) X(n_pieces) X(n_encoding_values) \
    X(n_checked) X(n_imputations) X(has_typicality) X(n_novelty_scores) \
    X(is_calibrated) X(has_offsets) X(has_costs) \
    X(n_prototypes) X(n_tiles) X(tile_width) X(n_weights) \
    X(n_projected) X(local_map_size) X(is_soft) \
    X(n_neighbors) X(by_distance) X(has_row_weights) X(is_cosine) \
    X(n_nodes) X(n_splits) X(n_sides) X(n_leaves) \
    X(has_interval_targets) X(n_members) X(n_ramps) X(n_centre_tiles) \
    X(capacity) X(rule) X(stabilize) X(weights_by_class) X(n_variances) X(n_variance_rows) \
    X(skips_repeated_rows) X(n_digests)

#define FASTLVQ_REALS(X) \
    X(magnitude_limit) X(transform_limit) X(missing_sentinel) X(min_error_scale) \
    X(rate) X(n_steps) X(min_rate) X(final_min_rate) X(window) X(epsilon) X(shrinkage) \
    X(insertion_typicality)

/* Each array has a type and a length. N(size) is one of the integers, and IF(condition) is 0 or 1.
   An array of `char` holds floats or doubles, according to real_bytes; its length is in bytes. */
#define FASTLVQ_ARRAYS(X) \
    X(int8_t, label_text, N(label_bytes)) \
    X(int32_t, label_starts, N(n_labels)) \
    X(int32_t, sources, (1 - N(is_identity)) * N(n_coordinates)) \
    X(int32_t, n_codes, (1 - N(is_identity)) * N(n_coordinates)) \
    X(int8_t, is_normalized, N(normalizes) * N(n_coordinates)) \
    X(double, knots, N(n_pieces) * N(n_coordinates)) \
    X(double, values, N(n_pieces) * N(n_coordinates)) \
    X(double, slopes, N(n_pieces) * N(n_coordinates)) \
    X(double, fill_values, (1 - N(is_identity)) * N(n_coordinates)) \
    X(int8_t, encodings, IF(N(n_encoding_values)) * N(n_coordinates)) \
    X(int32_t, table_starts, IF(N(n_encoding_values)) * N(n_coordinates)) \
    X(int32_t, table_sizes, IF(N(n_encoding_values)) * N(n_coordinates)) \
    X(double, encoding_tables, N(n_encoding_values)) \
    X(double, support, N(n_checked) * N_SUPPORT_ROWS) \
    X(double, imputations, N(n_imputations) * N(n_values)) \
    X(double, validation_novelty, N(n_novelty_scores)) \
    X(double, constants, N(is_calibrated) * N_CONSTANTS) \
    X(double, class_terms, N(has_offsets) * N(n_outputs) * 2) \
    X(double, costs, N(has_costs) * N(n_outputs) * N(n_outputs)) \
    X(char, tiles, N(n_tiles) * N(tile_width) * TILE_BYTES) \
    X(char, weights, N(n_tiles) * N(n_weights) * TILE_BYTES) \
    X(int32_t, labels, IF(N(task) != REGRESSION) * N(n_prototypes)) \
    X(float, projection, COUNT_TILES(N(n_projected), 16) * N(n_coordinates) * 16) \
    X(float, local_maps, N(n_tiles) * N(local_map_size) * 16) \
    X(float, offsets, IF(N(method) == MIXTURE) * N(n_tiles) * 16) \
    X(float, class_runs, IF(N(method) == MIXTURE) * N(n_outputs) * 2) \
    X(double, row_weights, N(has_row_weights) * N(n_prototypes)) \
    X(int32_t, children, N(n_nodes)) \
    X(int32_t, leaf_indices, N(n_nodes)) \
    X(int32_t, coordinates, N(n_splits)) \
    X(double, thresholds, N(n_splits)) \
    X(int32_t, sets, N(n_splits)) \
    X(int32_t, successors, N(n_splits)) \
    X(int8_t, sides, N(n_sides)) \
    X(int32_t, leaf_classes, IF(N(task) == CLASSIFICATION) * N(n_leaves)) \
    X(double, leaf_values, N(n_leaves) * N(n_outputs)) \
    X(double, units, IF(N(task) == REGRESSION) * N(n_outputs) * 2) \
    X(double, quantiles, IF(N(task) == REGRESSION) * N(n_outputs)) \
    X(double, targets, IF(N(task) == REGRESSION) * N(n_prototypes) * N(n_outputs)) \
    X(double, error_scales, \
      IF(N(task) == REGRESSION) * N(n_leaves) + IF(N(n_members)) * N(n_tiles) * 8) \
    X(double, ramps, N(n_ramps) * (RAMP_COEFFICIENTS + N(n_outputs))) \
    X(double, centres, N(n_centre_tiles) * N(n_coordinates) * 8) \
    X(int32_t, requested_counts, IF(N(capacity)) * N(n_outputs)) \
    X(int64_t, counters, IF(N(capacity)) * N_COUNTERS) \
    X(int64_t, first_format_fingerprint, IF(N(capacity))) \
    X(double, moments, IF(N(capacity)) * N_MOMENTS) \
    X(double, recent_novelty, IF(N(capacity)) * N(n_novelty_scores)) \
    X(int64_t, digests, N(n_digests)) \
    X(int64_t, ids, IF(N(capacity)) * N(n_prototypes)) \
    X(int64_t, last_wins, IF(N(capacity)) * N(n_prototypes)) \
    X(double, net_updates, IF(N(capacity)) * N(n_prototypes)) \
    X(double, log_gamma, IF(N(capacity)) * N(n_prototypes)) \
    X(double, variances, N(n_variance_rows) * N(n_variances))

/* The members of a state, in the order of a checkpoint. Each takes at least 8 bytes. */
#define FASTLVQ_STATE_ARRAYS(X) \
    X(int64_t, counters, N_COUNTERS) \
    X(int64_t, labels, N(capacity)) \
    X(int32_t, recent_labels, CALIBRATION_ROWS) \
    X(int64_t, usage, N(capacity) * N_USAGE_COLUMNS) \
    X(uint64_t, digests, REMEMBERED_ROWS) \
    X(double, constants, N_CONSTANTS) \
    X(double, class_terms, N(has_offsets) * N(n_outputs) * 2) \
    X(double, moments, N_MOMENTS) \
    X(double, support, N(n_checked) * N_SUPPORT_ROWS) \
    X(double, validation_novelty, CALIBRATION_ROWS) \
    X(double, recent_novelty, CALIBRATION_ROWS) \
    X(char, recent_distances, N(n_outputs) * CALIBRATION_ROWS * N(real_bytes)) \
    X(double, net_updates, N(capacity)) \
    X(double, log_gamma, N(capacity)) \
    X(double, variances, \
      (N(weights_by_class) > 0 ? N(n_outputs) : N(capacity)) * N(n_variances)) \
    X(char, tiles, COUNT_TILES(N(capacity), TILE_LANES) * N(n_coordinates) * TILE_BYTES) \
    X(char, weights, COUNT_TILES(N(capacity), TILE_LANES) * N(n_weights) * TILE_BYTES)

#define FASTLVQ_DECLARE_STATE_ARRAY(type, name, length) type *name;
#ifdef FASTLVQ_EXPORTED
#define FASTLVQ_API static MAY_BE_UNUSED
#if !FIELD_capacity
typedef struct { FASTLVQ_STATE_ARRAYS(FASTLVQ_DECLARE_STATE_ARRAY) } fastlvq_state; /* unused */
#endif
typedef struct { fastlvq_state *state; } fastlvq_model;
#else
#define FASTLVQ_API
#define FASTLVQ_DECLARE_INTEGER(name) int name;
#define FASTLVQ_DECLARE_REAL(name) double name;
#define FASTLVQ_DECLARE_ARRAY(type, name, length) const type *name;
/* The members are private. A copy of a model may be given a state of its own. */
typedef struct {
    FASTLVQ_INTEGERS(FASTLVQ_DECLARE_INTEGER)
    FASTLVQ_REALS(FASTLVQ_DECLARE_REAL)
    FASTLVQ_ARRAYS(FASTLVQ_DECLARE_ARRAY)
    struct { FASTLVQ_STATE_ARRAYS(FASTLVQ_DECLARE_STATE_ARRAY) } state;
} fastlvq_model;
#endif

#endif
