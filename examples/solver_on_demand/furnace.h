/* The simulation of in_numba.py, for host.c and mpi_host.c. */
#ifndef FURNACE_H
#define FURNACE_H

#include <math.h>
#include <stdio.h>

#include "ignition.h"

enum { N_PARCELS = 200, N_STEPS = 200, AUDIT_INTERVAL = 200 };
enum { TEMPERATURE = IGNITION_INPUT_X0, FUEL = IGNITION_INPUT_X1, COOLING = IGNITION_INPUT_X2 };
enum { ROWS, SOLVER_CALLS, ERRORS, N_COUNTS };

/* Run the slow solver on the row x, and return its class index. */
static int solve_ignition(const double *x)
{
    double temperature = x[TEMPERATURE], fuel = x[FUEL];
    for (int i = 0; i < 2000; i++) {
        const double reaction_rate = fuel * exp(temperature);
        temperature += 0.002 * (reaction_rate - x[COOLING] * temperature);
        fuel -= 0.002 * 0.05 * reaction_rate;
        if (temperature > 6)
            return IGNITION_CLASS_1;
    }
    return IGNITION_CLASS_0;
}

static void compute_conditions(int parcel, int step, double *x)
{
    const double time = (double)step / N_STEPS;
    x[TEMPERATURE] = 0.5 + 1.5 * time + 0.5 * sin(1.1 * parcel + 9 * time);
    x[FUEL] = 1 + 0.5 * sin(2.3 * parcel + 13 * time);
    x[COOLING] = 3 + 1.5 * sin(3.7 * parcel + 17 * time);
}

static int is_audited(int parcel, int step)
{
    return (uint32_t)(step * N_PARCELS + parcel) * 2654435761u < UINT32_MAX / AUDIT_INTERVAL;
}

/* Simulate every `stride`th parcel from `first` on, and add to `counts`. */
static void simulate_step(ignition_state *state, int step, int first, int stride, double *counts)
{
    int has_mismatch = 0;
    for (int parcel = first; parcel < N_PARCELS; parcel += stride, counts[ROWS]++) {
        double x[IGNITION_N_VALUES];
        compute_conditions(parcel, step, x);
        const int label = ignition_own_predict_or_abstain(state, x, 0.97, 0.01);
        const int truth = solve_ignition(x); /* a real host runs it only when needed */
        if (label == IGNITION_ABSTAINED || has_mismatch || is_audited(parcel, step)) {
            counts[SOLVER_CALLS]++;
            has_mismatch |= label != IGNITION_ABSTAINED && label != truth;
            ignition_learn(state, x, truth);
        } else {
            counts[ERRORS] += label != truth;
        }
    }
}

static void print_report(const double *counts)
{
    printf("%.1f%% of the solver's calls saved, %.2f%% wrong\n",
           100 * (1 - counts[SOLVER_CALLS] / counts[ROWS]), 100 * counts[ERRORS] / counts[ROWS]);
}

#endif
