/* Damage a valid dump or checkpoint in many ways, and pass each version to the runtime.

   With its old checksum, each must be refused. With a new one, only the checks of sizes and indices
   protect the runtime, so whatever they accept must be safe to use under the sanitizers.
   usage: fuzz N_TRIALS DUMP [CHECKPOINT] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fastlvq_runtime.c"

typedef struct { unsigned char *bytes; size_t size; } blob;

static uint64_t draw_below(uint64_t stop)
{
    static uint64_t seed = 0;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 24) % stop;
}

static void require(int condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static blob read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    blob result = {malloc(1 << 22), 0};
    require(file && result.bytes, path);
    result.size = fread(result.bytes, 1, 1 << 22, file);
    fclose(file);
    return result;
}

/* Return a damaged copy in a buffer of its exact size, so that any overrun is caught. */
static blob damage_copy(blob valid)
{
    static const int64_t integers[] = {0, 1, 2, -1, -2, 7, 16, 255, 1000, INT32_MAX, INT64_MAX};
    static const double reals[] = {0, -1, 0.5, 1e9, -1e300, 1e300, INFINITE, NOT_A_NUMBER};
    blob copy = {NULL, draw_below(20) ? valid.size : draw_below(valid.size)};
    copy.bytes = memcpy(malloc(copy.size), valid.bytes, copy.size);
    for (uint64_t n_changes = 1 + draw_below(3); n_changes && copy.size > 16; n_changes--) {
        /* The sizes and the counters come first. */
        const size_t span = draw_below(3) || copy.size < 512 ? copy.size - 12 : 500;
        const size_t offset = draw_below(span) / 4 * 4, kind = draw_below(5);
        if (kind == 0)
            copy.bytes[offset + draw_below(4)] ^= (unsigned char)(1 << draw_below(8));
        else if (kind == 1)
            copy.bytes[offset / 8 * 8] += draw_below(2) ? 1 : 255;
        else if (kind == 2)
            memcpy(copy.bytes + offset, integers + draw_below(ARRAY_LENGTH(integers)), 4);
        else if (kind == 3)
            memcpy(copy.bytes + offset / 8 * 8, integers + draw_below(ARRAY_LENGTH(integers)), 8);
        else
            memcpy(copy.bytes + offset / 8 * 8, reals + draw_below(ARRAY_LENGTH(reals)), 8);
    }
    return copy;
}

static void renew_checksum(blob data)
{
    if (data.size >= CHECKSUM_BYTES) {
        const uint32_t crc = compute_crc32(data.bytes, data.size - CHECKSUM_BYTES);
        for (size_t i = 0; i < CHECKSUM_BYTES; i++)
            data.bytes[data.size - CHECKSUM_BYTES + i] = (unsigned char)(crc >> 8 * i);
    }
}

/* Call every function, on ordinary, extreme and incomplete rows. */
static void exercise_model(fastlvq_model *model)
{
    const size_t n_values = fastlvq_count_values(model), n_outputs = fastlvq_count_outputs(model);
    double *x = malloc(8 * n_values), *out = malloc(8 * n_outputs), distance;
    double *tolerances = calloc(n_outputs, 8), *jacobian = malloc(8 * n_values * n_outputs);
    for (int trial = 0; trial < 6; trial++) {
        for (size_t j = 0; j < n_values; j++)
            x[j] = (trial < 4 ? 0.5 : 1e9) * (double)(draw_below(3) + 2 * (j % 2));
        x[draw_below(n_values)] = trial == 3 ? NOT_A_NUMBER : x[0];
        const char *label = fastlvq_label(model, fastlvq_predict(model, x));
        require(!label || strlen(label) < 1 << 22, "a label has no end");
        fastlvq_predict_proba(model, x, out);
        fastlvq_predict_or_abstain(model, x, 0.8, 0.01);
        fastlvq_typicality(model, x);
        fastlvq_apply(model, x, &distance);
        fastlvq_predict_values_or_abstain(model, x, out, tolerances, 0.01);
        fastlvq_predict_jacobian(model, x, out, jacobian);
        fastlvq_learn(model, x, trial % 3);
    }
    free(x), free(out), free(tolerances), free(jacobian);
}

/* Give the model a state, restore any checkpoint into it, and use it. Return the status. */
static int exercise_state(fastlvq_model model, const blob *checkpoint)
{
    const size_t size = fastlvq_count_state_bytes(&model);
    unsigned char *memory = malloc(size), *copies = malloc(2 * size);
    int status = 0;
    fastlvq_start(&model, memory, size);
    memcpy(copies, memory, size);
    if (checkpoint && (status = fastlvq_restore(&model, checkpoint->bytes, checkpoint->size)))
        require(!memcmp(copies, memory, size), "a refused checkpoint changed the state");
    if (!status) {
        exercise_model(&model);
        memcpy(copies + size, memory, size);
        fastlvq_merge_states(&model, copies, 2);
    }
    free(memory), free(copies);
    return status;
}

int main(int argc, char **argv)
{
    const blob dump = read_file(argv[2]), valid = argc > 3 ? read_file(argv[3]) : dump;
    fastlvq_model model, loaded;
    int n_accepted = 0;
    require(fastlvq_load(&model, dump.bytes, dump.size) == 0, "the valid dump is refused");
    require(exercise_state(model, argc > 3 ? &valid : NULL) == 0, "the checkpoint is refused");
    for (int trial = 0; trial < atoi(argv[1]); trial++) {
        const blob copy = damage_copy(valid);
        const int is_intact = copy.size == valid.size && !memcmp(copy.bytes, valid.bytes, copy.size);
        const int has_new_checksum = trial % 4;
        if (has_new_checksum)
            renew_checksum(copy);
        int status;
        if (argc > 3)
            status = exercise_state(model, &copy);
        else if (!(status = fastlvq_load(&loaded, copy.bytes, copy.size)))
            exercise_state(loaded, NULL);
        require(has_new_checksum || is_intact || status < 0, "damaged bytes were accepted");
        n_accepted += !status && !is_intact;
        free(copy.bytes);
    }
    printf("%d\n", n_accepted);
    free(dump.bytes);
    if (argc > 3)
        free(valid.bytes);
    return 0;
}
