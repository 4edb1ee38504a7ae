"""The margin exponent is recovered where it exists, and stays 1 elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastlvq import OLVQ1
from fastlvq.kernels import predict_proba_one
from fastlvq.kernels.probabilities.calibration import MARGIN_EXPONENT
from fastlvq.models.calibration_fit import ValidationScores
from fastlvq.models.margin_fit import fit_margin_exponent
from tests.embed.libraries import ExportedModel


def compute_expected_probabilities(distances, constants):
    inverse_temperature, width, noise, exponent = constants
    logits = -inverse_temperature * np.log(width + distances)
    second, first = np.sort(logits, axis=1)[:, -2:].T
    logits[np.arange(len(logits)), logits.argmax(axis=1)] = second + exponent * (first - second)
    return (1 - noise) * softmax(logits, axis=1) + noise / distances.shape[1]


def draw_scores(constants, seed):
    rng = np.random.default_rng(seed)
    distances = rng.lognormal(size=(20_000, 6))
    y = rng.multinomial(1, compute_expected_probabilities(distances, constants)).argmax(axis=1)
    return ValidationScores(distances, y, np.ones(len(y)))


@pytest.mark.parametrize("exponent", [0.5, 1, 1.6])
@pytest.mark.parametrize("seed", range(3))
def test_generating_temperatures_are_recovered(exponent, seed):
    expected = np.array([3, 0.5, 0.01, exponent])
    initial = np.array([2.5, 0.5, 0.01, 1])
    actual = fit_margin_exponent(draw_scores(expected, seed), initial, np.empty(0))
    assert_allclose(actual, expected, rtol=0.1)


def test_one_temperature_is_usually_kept_where_it_is_right():
    constants = np.array([3, 0.5, 0.01, 1])
    exponents = [
        fit_margin_exponent(draw_scores(constants, seed), constants, np.empty(0))[MARGIN_EXPONENT]
        for seed in range(10)
    ]
    assert exponents.count(1) >= 6  # Akaike's criterion keeps it with probability 0.86


@pytest.mark.integration
def test_python_numba_and_c_apply_the_exponent(tmp_path, need):
    # Only adjacent classes are confused.
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 8, (6000, 1))
    y = (X[:, 0] + rng.uniform(-0.9, 0.9, 6000)).astype(int).clip(0, 7)
    model = OLVQ1(init=(np.arange(8.0)[:, None] + 0.5, np.arange(8)), n_steps=1, scaling=None)
    state = model.set_params(random_state=0).fit(X, y).kernel_state()
    assert state.constants[MARGIN_EXPONENT] < 0.8
    expected = model.predict_proba(X[:50])
    distances = (X[:50] - model.prototypes_.T) ** 2
    assert_allclose(expected, compute_expected_probabilities(distances, state.constants), rtol=1e-6)
    exported, actual = ExportedModel(tmp_path, need("gcc"), model), np.empty((2, 50, 8))
    for index, x in enumerate(X[:50]):
        predict_proba_one(state, x, actual[0, index])
        exported.call("predict_proba", x, actual[1, index])
    assert_array_equal(actual[0], expected)
    assert_allclose(actual[1], expected, rtol=1e-12)
