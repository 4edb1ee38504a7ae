"""Fits and predictions on frames with a column of text."""

import warnings

import numpy as np
import pandas as pd

import fastlvq

from .scale import measure_extra_memory

_TIMES = pd.date_range("2020-01-01", periods=10**6, freq="min")
_COLUMNS = {
    "identifiers": lambda n_rows: [f"user{row}@example.org" for row in range(n_rows)],
    "levels": lambda n_rows: [f"shop {row % (n_rows // 10)}" for row in range(n_rows)],
    "ISO dates": lambda n_rows: _TIMES[:n_rows].astype(str),
    "other dates": lambda n_rows: _TIMES[:n_rows].strftime("%d %b %Y %H:%M"),
}


class TextColumns:
    params, param_names = (list(_COLUMNS), [100_000, 1_000_000]), ("column", "rows")
    number = repeat = rounds = 1

    def setup(self, column, n_rows):
        warnings.filterwarnings("ignore", "Column 'text'")
        x = np.random.default_rng(0).normal(size=n_rows)
        self.X, self.y = pd.DataFrame({"x": x, "text": _COLUMNS[column](n_rows)}), x > 0
        self.model = fastlvq.OLVQ1(random_state=0).fit(self.X, self.y)

    def time_fit(self, *_):
        self.model.fit(self.X, self.y)

    def time_predict(self, *_):
        self.model.predict(self.X)

    def track_extra_memory(self, *_):
        n_bytes = self.X.memory_usage(deep=True).sum()
        return measure_extra_memory(lambda: self.model.fit(self.X, self.y), n_bytes)

    track_extra_memory.unit = "inputs"
