"""Replace a stiff reactor step by a surrogate, and call the solver where the surrogate abstains.

A fuel turns into a short-lived radical, which reacts on and heats the mixture until it ignites.
"""

import time

import numpy as np
from numba import njit

from fastlvq import SoftLVQRegressor
from fastlvq.kernels import ABSTAINED, predict_values_or_abstain_one

TIME_STEP, STEP_COUNT = 0.02, 100
RELATIVE_TOLERANCE = 1e-6


@njit
def compute_rates(state):
    """Return the derivatives by time of the temperature, the fuel and the radical."""
    temperature, fuel, radical = state
    initiation = fuel * np.exp(6 * (1 - 1 / temperature))
    termination = 500 * radical * temperature
    return np.array([0.8 * termination, -initiation, initiation - termination])


@njit
def solve_step(state):
    """Return the change of `state` in one time step, by an adaptive Rosenbrock method."""
    current, remaining, step, identity = state.copy(), TIME_STEP, TIME_STEP / 100, np.eye(3)
    while remaining > 0:
        step, rates, jacobian = min(step, remaining), compute_rates(current), np.empty((3, 3))
        for j in range(3):
            jacobian[:, j] = (compute_rates(current + 1e-7 * identity[j]) - rates) / 1e-7
        inverse = np.linalg.inv(identity - (1 + 0.5**0.5) * step * jacobian)
        first = inverse @ rates
        second = inverse @ (compute_rates(current + step * first) - 2 * first)
        error = np.abs(0.5 * step * (first + second)).max() / RELATIVE_TOLERANCE
        if error <= 1:
            current, remaining = current + step * (1.5 * first + 0.5 * second), remaining - step
        step *= min(0.9 / np.sqrt(error + 1e-10), 4)
    return current - state


@njit
def simulate_with_solver(initial_states):
    states = np.empty((len(initial_states), STEP_COUNT + 1, 3))
    states[:, 0] = initial_states
    for trajectory in states:
        for step in range(STEP_COUNT):
            trajectory[step + 1] = trajectory[step] + solve_step(trajectory[step])
    return states


@njit
def simulate_with_surrogate(initial_states, surrogate, tolerances):
    states = np.empty((len(initial_states), STEP_COUNT + 1, 3))
    states[:, 0], change, solver_calls = initial_states, np.empty(3), 0
    for trajectory in states:
        for step in range(STEP_COUNT):
            if (
                predict_values_or_abstain_one(surrogate, trajectory[step], change, tolerances)
                == ABSTAINED
            ):
                change[:], solver_calls = solve_step(trajectory[step]), solver_calls + 1
            trajectory[step + 1] = trajectory[step] + change
    return states, solver_calls


def draw_initial_states(count, rng):
    return rng.uniform([0.85, 0.6, 0], [1.05, 1, 0], (count, 3))


def measure_call(function, *arguments):
    function(*arguments)  # compiles
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    rng = np.random.default_rng(0)
    training = simulate_with_solver(draw_initial_states(80, rng))
    X, changes = training[:, :-1].reshape(-1, 3), np.diff(training, axis=1).reshape(-1, 3)
    trajectories = np.arange(len(training)).repeat(STEP_COUNT)
    model = SoftLVQRegressor(random_state=0).fit(X, changes, groups=trajectories)

    initial_states, tolerances = draw_initial_states(100, rng), 0.02 * changes.std(axis=0)
    expected, solver_seconds = measure_call(simulate_with_solver, initial_states)
    (actual, solver_calls), seconds = measure_call(
        simulate_with_surrogate, initial_states, model.kernel_state(), tolerances
    )
    errors = np.abs(actual - expected)[..., 0] / np.ptp(expected[..., 0])
    print(f"Solver calls: {solver_calls / (len(initial_states) * STEP_COUNT):.1%} of the steps")
    print(f"Speed-up: {solver_seconds / seconds:.1f}")
    print(f"Temperature error over its range: mean {errors.mean():.3%}, maximum {errors.max():.3%}")


if __name__ == "__main__":
    main()
