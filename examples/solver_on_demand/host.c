/* The simulation of in_numba.py, without Python. export_model.py says how to build and run it. */
#include <stdlib.h>

#include "furnace.h"

static ignition_state state;
static unsigned char checkpoint[IGNITION_CHECKPOINT_BYTES];

static void check_condition(int condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void restore_checkpoint(const char *path)
{
    FILE *file = fopen(path, "rb");
    check_condition(file != NULL, "Cannot open CHECKPOINT, which START_STEP > 0 requires.");
    const size_t size = fread(checkpoint, 1, sizeof checkpoint, file);
    fclose(file);
    check_condition(ignition_restore(&state, checkpoint, size) == 0,
                    "CHECKPOINT is not a valid checkpoint of this model.");
}

static void save_checkpoint(const char *path)
{
    FILE *file = fopen(path, "wb");
    ignition_save(&state, checkpoint);
    check_condition(file && fwrite(checkpoint, sizeof checkpoint, 1, file) && !fclose(file),
                    "Cannot write CHECKPOINT.");
}

int main(int argc, char **argv)
{
    check_condition(argc == 4, "usage: host START_STEP STOP_STEP CHECKPOINT");
    const int start_step = atoi(argv[1]), stop_step = atoi(argv[2]);
    double counts[N_COUNTS] = {0};
    if (start_step == 0)
        ignition_start(&state);
    else
        restore_checkpoint(argv[3]);

    for (int step = start_step; step < stop_step; step++)
        simulate_step(&state, step, 0, 1, counts);
    save_checkpoint(argv[3]);
    print_report(counts);
    return 0;
}
