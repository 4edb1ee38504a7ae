"""A simulation that calls a slow solver only where its model abstains, and learns from each result.

Parcels of fuel move through a furnace that warms up. Whether each would ignite is needed at every
step, and the exact result requires integrating Semenov's equations. The model was trained only on
the cold furnace. `host.c` is the same simulation in C, and `mpi_host.c` runs it on several ranks.
"""

import sys

import numpy as np
from numba import njit

from fastlvq import OLVQ1
from fastlvq.embed import read_checkpoint, write_checkpoint
from fastlvq.kernels import ABSTAINED, learn_one, predict_or_abstain_one

N_PARCELS, N_STEPS = 200, 200
# The probabilities are calibrated, so a threshold of 0.8 would accept errors on up to a fifth of
# the rows just above it.
MIN_PROBABILITY = 0.97
# One prediction in this many is checked against the solver. After a mismatch, so is the rest of
# the step.
AUDIT_INTERVAL = 200


@njit
def solve_ignition(x, cooling_efficiency=1.0):
    """Run the slow solver on `x` (temperature, fuel concentration, cooling rate); 1 is ignition."""
    temperature, fuel, cooling = x[0], x[1], x[2] * cooling_efficiency
    for _ in range(2000):
        reaction_rate = fuel * np.exp(temperature)
        temperature += 0.002 * (reaction_rate - cooling * temperature)
        fuel -= 0.002 * 0.05 * reaction_rate
        if temperature > 6:
            return 1
    return 0


@njit
def compute_conditions(parcel, step):
    """Return the feature row of `parcel` at `step`."""
    time = step / N_STEPS
    temperature = 0.5 + 1.5 * time + 0.5 * np.sin(1.1 * parcel + 9 * time)
    fuel = 1 + 0.5 * np.sin(2.3 * parcel + 13 * time)
    cooling = 3 + 1.5 * np.sin(3.7 * parcel + 17 * time)
    return np.array([temperature, fuel, cooling])


@njit
def is_audited(parcel, step):
    """Draw rows by a hash, which unlike a random generator has no state to restart."""
    return (step * N_PARCELS + parcel) * 2654435761 % 2**32 < 2**32 // AUDIT_INTERVAL


@njit
def simulate(state, steps, thresholds, should_learn=True, cooling_efficiency=1.0):
    """Return the rows, the solver calls, the wrong results, and the mismatches in audits."""
    n_calls = n_errors = n_mismatches = 0
    for step in steps:
        has_mismatch = False
        for parcel in range(N_PARCELS):
            x = compute_conditions(parcel, step)
            label = predict_or_abstain_one(state, x, *thresholds)
            truth = solve_ignition(x, cooling_efficiency)  # a real host runs it only when needed
            if label == ABSTAINED or (should_learn and (has_mismatch or is_audited(parcel, step))):
                n_calls += 1
                if label not in (ABSTAINED, truth):
                    has_mismatch, n_mismatches = True, n_mismatches + 1
                if should_learn:
                    learn_one(state, x, truth)
            else:
                n_errors += label != truth
    return np.array([len(steps) * N_PARCELS, n_calls, n_errors, n_mismatches])


def fit_initial_model(seed=0):
    """Fit a model with default settings to the solver's results at temperatures up to 1."""
    X = np.random.default_rng(seed).uniform([0, 0.5, 1.5], [1, 1.5, 4.5], (2000, 3))
    return OLVQ1(random_state=seed).fit(X, [solve_ignition(x) for x in X])


def print_report(title, counts):
    n_rows, n_calls, n_errors, n_mismatches = counts
    print(
        f"{title}: {1 - n_calls / n_rows:.1%} of the solver's calls saved, "
        f"{n_errors / n_rows:.2%} wrong, {n_mismatches} mismatches in audits"
    )


if __name__ == "__main__":
    model = fit_initial_model(*map(int, sys.argv[1:]))
    steps, thresholds = np.arange(N_STEPS), (MIN_PROBABILITY, 0.01)
    print_report("never asking", simulate(model.kernel_state(), steps, (0.0, 0.0), False))
    print_report("asking", simulate(model.kernel_state(), steps, thresholds, False))
    print_report("asking and learning", simulate(model.kernel_state(), steps, thresholds))

    state = model.kernel_state()
    counts = simulate(state, steps[:100], thresholds)
    checkpoint = write_checkpoint(state)  # a real host writes this next to its restart file
    state = read_checkpoint(model.kernel_state(), checkpoint)
    print_report("the same, with a restart", counts + simulate(state, steps[100:], thresholds))

    # From step 100 on, the cooling works less well than the rows say, so the class border moves.
    state = read_checkpoint(model.kernel_state(), checkpoint)
    print_report("drift, not learning", simulate(state, steps[100:125], thresholds, False, 0.8))
    print_report("drift, learning", simulate(state, steps[100:125], thresholds, True, 0.8))
    print_report("after the drift", simulate(state, steps[125:], thresholds, True, 0.8))
    print_report("a threshold of 0.8", simulate(model.kernel_state(), steps, (0.8, 0.01)))
