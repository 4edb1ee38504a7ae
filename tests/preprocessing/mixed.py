"""Tables with every column type, built identically in each data frame library."""

import datetime

import numpy as np
import pandas as pd
import polars as pl

from tests.catalogue import CLASSIFIERS, CLUSTERERS, EDITORS

LIBRARIES = [pd, pl]
# `SymbolicKNN` uses a different encoding of tables.
TABLE_CLASSIFIERS = [
    estimator_class for estimator_class in CLASSIFIERS if estimator_class.__name__ != "SymbolicKNN"
]
TABLE_ESTIMATORS = TABLE_CLASSIFIERS + CLUSTERERS + EDITORS
COLOURS, SIZES = ["red", "green", "blue"], ["small", "medium", "large"]
START_DATE = datetime.datetime(2020, 1, 1)


def get_library_name(value):
    return getattr(value, "__name__", None)


def make_mixed_cells(n_rows=240, missing_fraction=0.1, seed=0):
    """Return lists of cells, with None if missing, and three classes that each column predicts."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % 3

    def draw_category():
        return np.where(rng.random(n_rows) < 0.8, y, rng.integers(3, size=n_rows))

    def draw_number():
        return y + rng.normal(0, 0.5, n_rows)

    cells = {
        "income": (5e4 + 1e4 * draw_number()).tolist(),
        "count": np.rint(3 * draw_number()).astype(int).tolist(),
        "colour": [COLOURS[i] for i in draw_category()],
        "shop": [f"shop {i}" for i in draw_category()],
        "size": [SIZES[i] for i in draw_category()],
        "member": (draw_category() > 0).tolist(),
        "day": [
            START_DATE + datetime.timedelta(days=round(100 * value)) for value in draw_number()
        ],
        "wait": [datetime.timedelta(seconds=round(600 * value)) for value in draw_number()],
    }
    return {
        name: [
            None if is_missing else cell
            for cell, is_missing in zip(values, rng.random(n_rows) < missing_fraction, strict=True)
        ]
        for name, values in cells.items()
    }, y


def make_frame(cells, library):
    """Return a frame of `cells` in which "shop" is categorical and "size" is ordered."""
    if library is pl:
        dtypes = {"shop": pl.Categorical, "size": pl.Enum(SIZES)}
        return pl.DataFrame(cells).cast({name: dtypes[name] for name in dtypes.keys() & cells})
    dtypes = {"shop": "category", "size": pd.CategoricalDtype(SIZES, ordered=True)}
    return pd.DataFrame(cells).astype({name: dtypes[name] for name in dtypes.keys() & cells})


def make_mixed_frame(library=pd, n_rows=240, missing_fraction=0.1, seed=0):
    cells, y = make_mixed_cells(n_rows, missing_fraction, seed)
    return make_frame(cells, library), y
