/* Each rank simulates some of the parcels. Every MERGE_INTERVAL steps, they merge their states. */
#include <mpi.h>
#include <stdlib.h>

#include "furnace.h"

static ignition_state state;

int main(int argc, char **argv)
{
    int rank, n_ranks;
    double counts[N_COUNTS] = {0}, totals[N_COUNTS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    const int merge_interval = argc == 2 ? atoi(argv[1]) : 0;
    ignition_state *states = malloc(n_ranks * sizeof state);
    if (merge_interval < 1 || !states) {
        fputs("usage: mpi_host MERGE_INTERVAL\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    ignition_start(&state);
    for (int step = 0; step < N_STEPS; step++) {
        simulate_step(&state, step, rank, n_ranks, counts);
        if ((step + 1) % merge_interval == 0) {
            /* Every rank merges the same states in the same order, and so gets the same result. */
            MPI_Allgather(
                &state, sizeof state, MPI_BYTE, states, sizeof state, MPI_BYTE, MPI_COMM_WORLD);
            if (ignition_merge_states(&state, states, n_ranks) != 0)
                MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    MPI_Reduce(counts, totals, N_COUNTS, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        print_report(totals);
    free(states);
    return MPI_Finalize();
}
