/* Read the bytes of dump_model, and check every size and index that the other files rely on.

   A dump has a signature, and then the fields of model.h in order. An integer or a real takes 8
   bytes. An array has its size in 8 bytes, and then its entries from the next multiple of 64 bytes
   to a multiple of 8. The checksum comes last. */
#include "state.h"

#define SIGNATURE INT64_C(0x3151564C54534146) /* "FASTLVQ1" in little-endian order */
#define MAX_ARRAY_BYTES 2147483647.0 /* so that an int can index any array */
#define MAX_WORKSPACE_BYTES 1048576.0
#define IS_INDEX(index, count) (0 <= (index) && (index) < (count))
#define REQUIRE(condition) \
    if (!(condition)) \
        return 0

/* The Fortran module reserves this much for a model. */
typedef char model_fits_fortran_type[sizeof(fastlvq_model) <= 1024 ? 1 : -1];

typedef struct { const unsigned char *bytes; size_t size, offset; } reader;

static int read_word(reader *input, void *word)
{
    REQUIRE(input->size - input->offset >= 8);
    copy_bytes(word, input->bytes + input->offset, 8);
    input->offset += 8;
    return 1;
}

static int read_size(reader *input, int *size)
{
    int64_t value;
    REQUIRE(read_word(input, &value) && IS_INDEX(value, INT_MAX / 16));
    *size = (int)value;
    return 1;
}

/* Return the address of an array of `expected` bytes, or NULL. */
static const void *read_array(reader *input, double expected)
{
    int64_t size;
    REQUIRE(read_word(input, &size) && (double)size == expected && expected <= MAX_ARRAY_BYTES);
    const size_t padding = (TILE_BYTES - input->offset % TILE_BYTES) % TILE_BYTES;
    const size_t extent = padding + ((size_t)size + 7) / 8 * 8;
    REQUIRE(extent <= input->size - input->offset);
    input->offset += extent;
    return input->bytes + input->offset - extent + padding;
}

static int read_fields(reader *input, fastlvq_model *model)
{
    int64_t signature;
    REQUIRE(read_word(input, &signature) && signature == SIGNATURE);
#define READ_INTEGER(name) REQUIRE(read_size(input, &model->name));
#define READ_REAL(name) REQUIRE(read_word(input, &model->name));
#define READ_ARRAY(type, name, length) \
    model->name = (const type *)read_array(input, (double)sizeof(type) * (length)); \
    REQUIRE(model->name);
#define CLEAR_MEMBER(type, name, length) STATE(name) = NULL;
    FASTLVQ_INTEGERS(READ_INTEGER)
    FASTLVQ_REALS(READ_REAL)
    FASTLVQ_ARRAYS(READ_ARRAY)
    FASTLVQ_STATE_ARRAYS(CLEAR_MEMBER)
    return input->offset == input->size;
}

static int are_indices(const int32_t *indices, int length, int count)
{
    for (int i = 0; i < length; i++)
        REQUIRE(IS_INDEX(indices[i], count));
    return 1;
}

/* Return a bound on the bytes of the arrays that one call has on the stack. */
static double measure_workspace(const fastlvq_model *model)
{
    double length = 3 * N(n_values) + N(n_coordinates) + 4 * N(n_outputs) + 2 * N(n_neighbors);
    if (MODEL(method) == MIXTURE)
        length += 8 * N(n_tiles) + N(tile_width);
    if (MODEL(method) == LOCAL_MIXTURE) {
        length += 16 * (N(n_tiles) + N(n_coordinates));
        length += N(n_outputs) * (8 + N(n_coordinates) + N(n_values));
    }
    return 8 * length;
}

static int check_sizes(const fastlvq_model *model)
{
    const int task = MODEL(task), method = MODEL(method);
    REQUIRE((MODEL(allows_missing) | MODEL(is_identity) | MODEL(normalizes) | MODEL(has_typicality)
             | MODEL(is_calibrated) | MODEL(has_offsets) | MODEL(has_costs)
             | MODEL(has_row_weights)) <= 1);
    REQUIRE(MODEL(raw_bytes) == 4 || MODEL(raw_bytes) == 8);
    REQUIRE(MODEL(real_bytes) == 4 || MODEL(real_bytes) == 8);
    REQUIRE((MODEL(n_bounds) == 1 || MODEL(n_bounds) == 2) && MODEL(n_coordinates) > 0);
    REQUIRE(MODEL(n_values) > 0 && MODEL(n_values) % MODEL(n_bounds) == 0);
    REQUIRE(task <= CLUSTERING && (MODEL(n_outputs) == 0) == (task == CLUSTERING));
    REQUIRE(task != CLUSTERING || (method == NEAREST && !MODEL(n_imputations)));
    REQUIRE(task == CLASSIFICATION || !MODEL(is_calibrated));
    REQUIRE(method == NEIGHBORS || method == TREE
            || (task == REGRESSION ? method == LOCAL_MIXTURE : method <= MIXTURE));
    REQUIRE(MODEL(n_checked) == MODEL(n_values) || !(MODEL(n_checked) || MODEL(n_imputations)));
    REQUIRE(MODEL(has_offsets) <= MODEL(is_calibrated));
    REQUIRE(are_indices(MODEL(label_starts), MODEL(n_labels), MODEL(label_bytes)));
    REQUIRE(!MODEL(label_bytes) || MODEL(label_text)[MODEL(label_bytes) - 1] == 0);
    return measure_workspace(model) <= MAX_WORKSPACE_BYTES;
}

static int check_encoding(const fastlvq_model *model, int j)
{
    const int encoding = MODEL(encodings)[j], n_codes = MODEL(n_codes)[j];
    const int start = MODEL(table_starts)[j], size = MODEL(table_sizes)[j];
    if (encoding == NO_ENCODING)
        return 1;
    REQUIRE(IS_INDEX(start, MODEL(n_encoding_values)) && size <= MODEL(n_encoding_values) - start);
    if (encoding == LOOKUP)
        return 0 < n_codes && n_codes <= size;
    const double period = MODEL(encoding_tables)[start];
    REQUIRE(IS_INDEX(encoding, WAVE + 1) && size >= 2);
    return encoding == CLAMP || (1 <= period && period <= MAX_SECONDS);
}

static int check_transform(const fastlvq_model *model)
{
    REQUIRE(MODEL(normalizes) || !MODEL(is_cosine));
    if (MODEL(is_identity))
        return MODEL(n_coordinates) == MODEL(n_values) && MODEL(method) != LOCAL_MIXTURE;
    for (int j = 0; MODEL(n_encoding_values) && j < MODEL(n_coordinates); j++)
        REQUIRE(check_encoding(model, j));
    return MODEL(n_pieces) && are_indices(MODEL(sources), MODEL(n_coordinates), MODEL(n_values));
}

/* Children and surrogates have higher indices than their parents, so every traversal ends. */
static int check_tree(const fastlvq_model *model)
{
    const int n_nodes = MODEL(n_nodes), n_splits = MODEL(n_splits);
    REQUIRE(0 < n_nodes && n_nodes <= n_splits);
    REQUIRE(are_indices(MODEL(leaf_indices), n_nodes, MODEL(n_leaves)));
    for (int split = 0; split < n_splits; split++) {
        const int successor = MODEL(successors)[split], set = MODEL(sets)[split];
        if (split < n_nodes && !MODEL(children)[split])
            continue;
        REQUIRE(split >= n_nodes
                || (split < MODEL(children)[split] && MODEL(children)[split] < n_nodes - 1));
        REQUIRE(IS_INDEX(MODEL(coordinates)[split], MODEL(n_coordinates)) && set < MODEL(n_sides));
        REQUIRE(successor == -1 - LEFT || successor == -1 - RIGHT
                || (split < successor && n_nodes <= successor && successor < n_splits));
    }
    for (int i = 0; i < MODEL(n_sides); i++)
        REQUIRE(NO_SIDE <= MODEL(sides)[i] && MODEL(sides)[i] <= RIGHT);
    return MODEL(task) == REGRESSION
        || are_indices(MODEL(leaf_classes), MODEL(n_leaves), MODEL(n_outputs));
}

static int check_local_mixture(const fastlvq_model *model)
{
    const double width = N(n_coordinates);
    REQUIRE(MODEL(real_bytes) == 8 && MODEL(n_members) && MODEL(n_tiles));
    REQUIRE(MODEL(n_tiles) % MODEL(n_members) == 0);
    for (ptrdiff_t index = 0; index < MODEL(n_ramps); index++) {
        const double *ramp = MODEL(ramps) + index * (RAMP_COEFFICIENTS + MODEL(n_outputs));
        REQUIRE(IS_INDEX(ramp[RAMP_COORDINATE], width));
    }
    return N(tile_width) == 2 * width + 1 + N(n_outputs) * (width + 1);
}

static int check_prototypes(const fastlvq_model *model)
{
    const int count = MODEL(n_prototypes), width = MODEL(tile_width);
    const int n_labels = MODEL(task) == CLUSTERING ? count : MODEL(n_outputs);
    REQUIRE(0 < count && count <= MAX_PROTOTYPES && N(n_tiles) == COUNT_TILES(count, TILE_LANES));
    REQUIRE(MODEL(task) == REGRESSION || are_indices(MODEL(labels), count, n_labels));
    if (MODEL(method) == MIXTURE) {
        REQUIRE(MODEL(real_bytes) == 4 && width > 0 && MODEL(local_map_size) % width == 0);
        REQUIRE(IS_INDEX(width - MODEL(n_projected), MODEL(n_coordinates) + 1));
        return MODEL(n_weights) == 0 || MODEL(n_weights) == width;
    }
    REQUIRE(MODEL(method) != NEIGHBORS || IS_INDEX(MODEL(n_neighbors) - 1, count));
    return width == MODEL(n_coordinates)
        && (MODEL(n_weights) == 0 || MODEL(n_weights) * MODEL(n_bounds) == width);
}

static int check_learning(const fastlvq_model *model)
{
    const int count = MODEL(n_prototypes);
    double n_requested = 0;
    REQUIRE(MODEL(method) == NEAREST && MODEL(is_calibrated) && MODEL(rule) <= DSM);
    REQUIRE(MODEL(capacity) <= MAX_PROTOTYPES && measure_state_bytes(model) <= MAX_ARRAY_BYTES);
    REQUIRE(are_counters_valid(model, MODEL(counters)) && MODEL(counters)[N_PROTOTYPES] == count);
    REQUIRE(MODEL(n_novelty_scores) <= CALIBRATION_ROWS && MODEL(n_digests) <= REMEMBERED_ROWS);
    REQUIRE(MODEL(n_variances) == 0 || MODEL(n_variances) == MODEL(n_weights));
    REQUIRE(MODEL(n_variance_rows) <= (MODEL(weights_by_class) ? MODEL(n_outputs) : count));
    for (int k = 0; k < MODEL(n_outputs); k++) {
        REQUIRE(MODEL(requested_counts)[k] > 0);
        n_requested += MODEL(requested_counts)[k];
    }
    return n_requested <= N(capacity);
}

static int check_model(const fastlvq_model *model)
{
    REQUIRE(check_sizes(model) && check_transform(model));
    REQUIRE(!MODEL(capacity) || check_learning(model));
    if (MODEL(method) == TREE)
        return check_tree(model);
    return MODEL(method) == LOCAL_MIXTURE ? check_local_mixture(model) : check_prototypes(model);
}

FASTLVQ_API int fastlvq_load(fastlvq_model *model, const void *bytes, size_t size)
{
    reader input = {(const unsigned char *)bytes, size - CHECKSUM_BYTES, 0};
    fastlvq_model loaded;
    if ((uintptr_t)bytes % sizeof(int64_t))
        return FASTLVQ_BAD_BUFFER;
    if (!(has_valid_checksum(bytes, size) && read_fields(&input, &loaded) && check_model(&loaded)))
        return FASTLVQ_BAD_MODEL;
    *model = loaded;
    return 0;
}

FASTLVQ_API int fastlvq_count_values(const fastlvq_model *model)
{
    return MODEL(n_values);
}

FASTLVQ_API int fastlvq_count_outputs(const fastlvq_model *model)
{
    return MODEL(n_outputs);
}

FASTLVQ_API size_t fastlvq_count_state_bytes(const fastlvq_model *model)
{
    return MODEL(capacity) ? (size_t)measure_state_bytes(model) : 0;
}

FASTLVQ_API int fastlvq_start(fastlvq_model *model, void *memory, size_t size)
{
    if (!MODEL(capacity))
        return FASTLVQ_CANNOT_LEARN;
    if (size < fastlvq_count_state_bytes(model) || (uintptr_t)memory % sizeof(int64_t))
        return FASTLVQ_BAD_BUFFER;
    *model = attach_memory(model, memory);
    reset_to_fitted(model);
    return 0;
}
