"""Train on the chunks of a stream, in the order of their rows."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.lvq.learner import OnlineLearner
from fastlvq.lvq.online import OnlineConfig
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.stream import REMEMBERED_ROWS, StreamState
from fastlvq.neighbors.duplicates import compute_row_digests
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset


class PartialFitResult(NamedTuple):
    """The result of training on one chunk.

    Attributes
    ----------
    order : ndarray
        The row index of each step.
    trace : ndarray of shape (t, n_classes)
        The distance from the rows of the last t steps to each class, before their updates.
    """

    prototypes: Prototypes
    stream: StreamState
    order: Array
    trace: Array


def learn_chunk(
    prototypes: Prototypes,
    stream: StreamState,
    chunk: Dataset,
    config: OnlineConfig,
    context: ExecutionContext,
    *,
    may_grow: bool,
) -> PartialFitResult:
    """Train on `chunk`.

    With `may_grow`, rows become prototypes until each class has ``stream.requested_counts``.
    """
    order, stream = _make_presentation_order(stream, chunk, context)
    insertion_steps: list[int] = []  # the steps whose rows become prototypes
    if may_grow:
        deficits = stream.requested_counts - np.bincount(
            prototypes.labels, minlength=chunk.n_strata
        )
        for label in np.flatnonzero(deficits > 0):
            class_steps = np.flatnonzero(chunk.strata[order] == label)
            insertion_steps += class_steps[: deficits[label]].tolist()
    trace = np.full((min(len(order), CALIBRATION_ROWS), chunk.n_strata), np.inf, chunk.X.dtype)
    rule = config.make_stream_rule(stream, prototypes.shrinkage)
    n_untraced = len(order) - len(trace)

    with context.track_progress(len(order), "step") as progress_callback:
        for n_inserted, (segment_start, segment_stop) in enumerate(
            pairwise([0, *sorted(insertion_steps), len(order)])
        ):
            if n_inserted:
                row = order[segment_start : segment_start + 1]
                prototypes = prototypes.append_vectors(chunk.X[row], chunk.strata[row])
            learner = OnlineLearner(prototypes, rule, chunk, context.n_jobs)
            first_traced = min(max(n_untraced, segment_start), segment_stop)
            learner.learn_ordered_rows(order[segment_start:first_traced], progress_callback)
            learner.sweep_rows(
                order[first_traced:segment_stop],
                progress_callback,
                trace[max(first_traced - n_untraced, 0) : max(segment_stop - n_untraced, 0)],
            )
            prototypes = learner.get_prototypes()
    return PartialFitResult(prototypes, stream, order, trace)


def _make_presentation_order(
    stream: StreamState, chunk: Dataset, context: ExecutionContext
) -> tuple[Array, StreamState]:
    """Return the row index of each step, and the updated `stream`.

    A row's repeat count is its weight divided by the running mean weight, rounded stochastically.
    """
    if chunk.weights is None and stream.total_weight == stream.n_rows:
        n_rows = stream.n_rows + chunk.n_rows
        return np.arange(chunk.n_rows), replace(stream, n_rows=n_rows, total_weight=float(n_rows))
    weights = chunk.get_row_weights()
    row_indices = np.flatnonzero(weights)
    cumulative_weights = np.cumsum(np.append(stream.total_weight, weights[row_indices]))
    relative_weights = (
        weights[row_indices]
        / cumulative_weights[1:]
        * (stream.n_rows + 1 + np.arange(len(row_indices)))
    )
    rng = copy.deepcopy(stream.rng or np.random.default_rng(context.random_state))
    repeats = (relative_weights.round(6) + rng.random(len(row_indices))).astype(np.intp)
    n_rows, total_weight = stream.n_rows + len(row_indices), float(cumulative_weights[-1])
    stream = replace(stream, n_rows=n_rows, total_weight=total_weight, rng=rng)
    return np.repeat(row_indices, repeats), stream


def remember_rows(stream: StreamState, chunk: Dataset, rows: Array) -> tuple[StreamState, Array]:
    """Return `stream` with the digests of the last `rows` of `chunk`, and the mask of the new ones.

    A row that the model has learnt before cannot validate it. But where features are so discrete
    that independent rows match by chance, every row counts as new.
    """
    digests = compute_row_digests(as_readonly_contiguous(chunk.X[rows[-REMEMBERED_ROWS:]]))
    is_new = np.ones(len(digests), bool)
    stream = stream.estimate_matches(chunk.X)
    if stream.skips_repeated_rows:
        is_new = ~np.isin(digests, stream.digests)
    digests = np.append(stream.digests, digests[is_new])[-REMEMBERED_ROWS:]
    return replace(stream, digests=digests), is_new
