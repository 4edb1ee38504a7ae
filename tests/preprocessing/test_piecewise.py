"""Piecewise-linear functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastlvq.preprocessing.piecewise import PiecewiseLinear


@pytest.mark.parametrize("n_pieces", [1, 2, 7])
def test_a_clamped_function_equals_the_original_at_the_clipped_input(n_pieces):
    rng = np.random.default_rng(n_pieces)
    knots = np.sort(rng.normal(size=(50, n_pieces)))
    knots[::3, 1 + n_pieces // 2 :] = np.inf  # unused pieces
    functions = PiecewiseLinear(knots, *rng.random((2, 50, n_pieces)), np.zeros(50))
    selector = np.arange(50) % 5 > 0
    lower, upper = np.sort(rng.normal(size=(2, 50)), axis=0)
    x = 3 * rng.normal(size=(50, 200))
    clipped = np.where(selector[:, None], x.clip(lower[:, None], upper[:, None]), x)
    clamped = functions.clamp_inputs(selector, lower[selector], upper[selector])
    assert_allclose(clamped.evaluate(x), functions.evaluate(clipped), atol=1e-12)
