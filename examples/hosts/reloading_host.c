/* A C host that loads each model file on its command line, so a refit needs no new build. */
#include <stdio.h>

#include "fastlvq_runtime.h"

static uint64_t bytes[1 << 17]; /* a megabyte, aligned as the loader needs */

int main(int argc, char **argv)
{
    const double cells[][2] = {{0.05, 0.01}, {0.8, 0.04}};
    for (int argument = 1; argument < argc; argument++) {
        fastlvq_model model;
        FILE *file = fopen(argv[argument], "rb");
        const size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
        if (file)
            fclose(file);
        if (fastlvq_load(&model, bytes, size) != 0 || fastlvq_count_values(&model) != 2) {
            fprintf(stderr, "%s is not a model of two inputs.\n", argv[argument]);
            return 1;
        }
        for (int i = 0; i < 2; i++) {
            const int regime = fastlvq_predict(&model, cells[i]);
            puts(regime < 0 ? "invalid" : fastlvq_label(&model, regime));
        }
    }
    return 0;
}
