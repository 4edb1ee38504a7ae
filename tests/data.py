"""Data for the tests: generated, or read from the directory that FASTLVQ_DATA names."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlvq

ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = Path(os.environ.get("FASTLVQ_DATA", ROOT.parent / "shared" / "data"))
INTERVAL_SETS = [
    *("car", "china_temp", "city_temperature", "climates", "covtype_intervals"),
    *("fish", "fungi", "hdi_gender", "mushroom_3class"),
]
POINT_SETS = ["banana", "letter", "optdigits", "phoneme", "satimage", "shuttle", "skin"]


def get_data_path(name):
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("needs the real data sets; set FASTLVQ_DATA")
    return DATA_DIRECTORY / name


@cache
def load_dataset(name):
    """Return a real dataset, scaled to [0, 1]."""
    if name in POINT_SETS:
        frame = pd.read_csv(get_data_path(f"points/{name}.csv.gz"))
        X = frame.iloc[:, :-1].to_numpy(float)
    else:
        frame = pd.read_csv(get_data_path(f"interval/{name}.csv"))
        X = fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$"), inverted="swap")
    return fastlvq.IntervalScaler().fit_transform(X), frame.iloc[:, -1].to_numpy()


def make_blobs(
    n=120, p=3, n_classes=3, *, intervals=False, deviation=1.0, seed=0, dtype=np.float64
):
    """Return overlapping classes, each of two Gaussian regions with unequal deviations."""
    rng = np.random.default_rng(seed)
    regions = rng.permutation(n) % (2 * n_classes)
    deviations = deviation * rng.uniform(0.3, 1.5, (2 * n_classes, p))
    X = 2 * rng.normal(size=(2 * n_classes, p))[regions]
    X += deviations[regions] * rng.normal(size=(n, p))
    if intervals:
        half_widths = rng.uniform(0, 0.5, (n, p))
        X = np.stack([X - half_widths, X + half_widths], axis=-1)
    return X.astype(dtype), regions % n_classes


def make_noisy_bits(n, n_bits, seed):
    """Return binary rows, labelled by the majority of three bits with 25% label noise."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (n, n_bits)).astype(float)
    return X, ((X[:, :3].sum(axis=1) > 1) ^ (rng.random(n) < 0.25)).astype(int)


def as_column(values):
    return np.array(values, float)[:, None]
