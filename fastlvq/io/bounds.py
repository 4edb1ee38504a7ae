"""Build interval columns from the lower and upper bounds in a file."""

from typing import Any, Literal

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.constraints import allow_options, check_parameter
from fastlvq.preprocessing.messages import warn_user

type InversionPolicy = Literal["warn", "swap", "raise"]


class IntervalBuilder:
    """A builder of interval columns that counts and swaps inverted bounds.

    Published files contain inverted intervals, which pandas rejects.
    """

    def __init__(self, path: object, policy: InversionPolicy) -> None:
        check_parameter("inverted", policy, allow_options("warn", "swap", "raise"))
        self.path, self.policy, self.n_inverted = path, policy, 0
        self.first_inversion = np.inf, ""  # (line number, column name); infinity if there is none

    def make_intervals(self, bounds: Array, line_numbers: Any, name: str) -> Any:
        """Return an interval column for (n, 2) `bounds` that were read at `line_numbers`."""
        bounds[np.isnan(bounds).any(axis=1)] = np.nan
        if len(inverted_rows := np.flatnonzero(bounds[:, 0] > bounds[:, 1])):
            self.n_inverted += len(inverted_rows)
            self.first_inversion = min(self.first_inversion, (line_numbers[inverted_rows[0]], name))
        return import_optional("pandas", "pandas").arrays.IntervalArray.from_arrays(
            *np.sort(bounds).T, closed="both"
        )

    def report_inversions(self) -> None:
        """Warn or raise according to `policy` if any bounds were inverted."""
        if not self.n_inverted or self.policy == "swap":
            return
        line_number, name = self.first_inversion
        message = f"{self.path}, line {line_number}: the bounds of {name!r} are inverted"
        message += f", the first of {self.n_inverted:,}."
        if self.policy == "raise":
            raise ValueError(f"{message} Correct them, or pass inverted='swap'.")
        warn_user(f"{message} They were swapped; inverted='swap' does so silently.")
