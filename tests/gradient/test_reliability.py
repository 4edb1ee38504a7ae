"""SoftLVQ's initial feature scales."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency

from fastlvq import SoftLVQ
from fastlvq.gradient.reliability import compute_reliability_scales
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.preprocessing.scaling import STANDARD


def test_scales_follow_the_chi_squared_statistics():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    X = np.column_stack([rng.random(600) < 0.3 + slope * y for slope in (0.3, 0.1, 0)])
    data = prepare_labelled_data(X, y, PreprocessorFitter(STANDARD), n_jobs=1)
    statistics = np.array([chi2_contingency(pd.crosstab(flag, y)).statistic for flag in X.T])
    reliabilities = (1 - (2 + 2 * 2) / statistics).clip(0.3)
    assert reliabilities[0] > reliabilities[1] > reliabilities[2]
    assert_allclose(
        compute_reliability_scales(data.preprocessor, data.dataset) ** 2,
        reliabilities / reliabilities[0],
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_category_that_matters_only_in_an_interaction_is_learnt(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(30, size=6000)
    X = pd.DataFrame(rng.normal(size=(6000, 3))).assign(level=pd.Categorical(levels))
    y = (levels % 2 == 0) ^ (X[0] > 0)
    assert SoftLVQ(random_state=seed).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.95
