"""A compiled simulation that classifies its particles, and learns as it runs.

Particles drift in a square. An "expensive" exact rule with a moving boundary defines the regime of
each. The model predicts the regimes instead, and learns from the few particles that are checked.
"""

import numpy as np
from numba import njit, prange

from fastlvq import OLVQ1
from fastlvq.kernels import learn_one, try_predict_one


@njit
def compute_exact_regime(position, time):
    return int(np.hypot(position[0] - 0.3 - 0.4 * time, position[1] - 0.5) < 0.25)


@njit(parallel=True)
def classify_particles(state, positions, regimes):
    for particle in prange(len(positions)):
        regimes[particle] = try_predict_one(state, positions[particle])


@njit
def simulate(state, positions, n_steps, n_checked, rng):
    """Return the fraction of misclassified particles at the last step."""
    regimes = np.empty(len(positions), np.intp)
    for step in range(1, n_steps + 1):
        positions[:] = (positions + rng.normal(0, 0.01, positions.shape)) % 1
        for particle in rng.integers(0, len(positions), n_checked):
            learn_one(
                state,
                positions[particle],
                compute_exact_regime(positions[particle], step / n_steps),
            )
        classify_particles(state, positions, regimes)
    return np.mean(
        regimes != np.array([compute_exact_regime(position, 1.0) for position in positions])
    )


rng = np.random.default_rng(0)
positions = rng.random((5000, 2))
regimes = [compute_exact_regime(position, 0.0) for position in positions]
model = OLVQ1(n_prototypes=20, min_learning_rate=0.05, random_state=0).fit(positions, regimes)
for n_checked in (0, 50):
    state = model.kernel_state()
    error = simulate(state, positions.copy(), 400, n_checked, rng)
    print(f"checking {n_checked:2} of 5000 particles a step: {error:.1%} wrong at the end")
print(f"The state is an estimator again, after {model.with_kernel_state(state).n_steps_:,} steps.")
