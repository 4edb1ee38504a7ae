"""The threads, random generator and progress bar of one call."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.parallel.thread_pool import check_cancellation


@contextlib.contextmanager
def open_progress_bar(
    verbose: int, title: str, total: int | None, unit: str
) -> Iterator[ProgressCallback]:
    """Yield a callback that checks for cancellation and, if `verbose`, advances a progress bar."""
    if not verbose:
        yield lambda count: check_cancellation()
        return
    with tqdm(desc=title, total=total, unit=unit, unit_scale=True) as bar:

        def report_progress(count: int) -> None:
            check_cancellation()
            bar.update(count)

        yield report_progress


@dataclass(frozen=True, eq=False)
class ExecutionContext:
    """The thread count, the random state and the progress bar settings of one call."""

    n_jobs: int | None
    random_state: Any = None
    verbose: int = False
    title: str = ""

    @cached_property
    def rng(self) -> np.random.Generator:
        """The one generator that all steps of the call draw from, in turn."""
        return np.random.default_rng(self.random_state)

    def track_progress(
        self, total: int | None, unit: str
    ) -> contextlib.AbstractContextManager[ProgressCallback]:
        """Call `open_progress_bar` with the settings of this context."""
        return open_progress_bar(self.verbose, self.title, total, unit)

    def fork(self, count: int) -> list[ExecutionContext]:
        """Return `count` contexts for concurrent tasks: this one, then non-verbose ones.

        Each has its own generator.
        """
        seeds = self.rng.integers(2**63, size=count - 1).tolist()
        return [self, *(ExecutionContext(self.n_jobs, seed) for seed in seeds)]
