"""Find the winners of a thread's whole row range without returning to Python.

Each cache block of rows is validated, transformed and prefiltered. Rows that need reranking are
queued until they fill a block, and then go to the more precise stages.
"""

from typing import NamedTuple

from fastlvq.kernels.neighbors.brute_force import find_group_distances
from fastlvq.kernels.neighbors.float32_prefilter import (
    LANES,
    NEEDS_RERANK,
    Prefilter,
    find_float32_winners,
)
from fastlvq.kernels.neighbors.int16_prefilter import GridPrefilter, find_int16_winners
from fastlvq.kernels.neighbors.shortlists import ShortlistPrefilter, find_shortlist_winners
from fastlvq.kernels.preprocessing.transform import RowTransform, transform_rows
from fastlvq.kernels.preprocessing.validation import HAS_INVALID, HAS_MISSING, validate_values
from fastlvq.kernels.runtime.jit import Array, dispatch_by_state, inline, kernel
from fastlvq.kernels.simd.primitives import maximum, minimum

# The result of `run_cascade` if the rows fail validation, or have missing values.
INVALID_INPUT = -1


class InputSpec(NamedTuple):
    """How raw rows are validated and transformed; see `validate_values` and `transform_rows`."""

    n_bounds: int
    limit: float
    is_identity: bool
    row_transform: RowTransform


class ExactPrototypes(NamedTuple):
    """The prototypes and their weights, with `groups` of zeros to put them all in one group."""

    vectors: Array
    weights: Array
    groups: Array


class CascadeWorkspace(NamedTuple):
    """One thread's workspace for `run_cascade`.

    Attributes
    ----------
    transformed, queue : ndarray of shapes (block, coordinates) and (2 * block, coordinates)
        The transformed rows of the current block, and the rows that need reranking.
    transformed_view, queue_view
        Read-only views of these two, so that each stage is compiled for one array type.
    queue_indices, queue_winners, distances : ndarray of 2 * block rows
        The indices of the queued rows, and the outputs of a more precise stage for them.
    transform_buffer, prefilter_rows, int16_tiles, pairs, float32_tiles, exact_tiles, group_minima
        The buffers of the stages.
    """

    transformed: Array
    queue: Array
    transformed_view: Array
    queue_view: Array
    queue_indices: Array
    queue_winners: Array
    distances: Array
    transform_buffer: Array
    prefilter_rows: Array
    int16_tiles: Array
    pairs: Array
    float32_tiles: Array
    exact_tiles: Array
    group_minima: Array


@inline
def _enqueue_row(rows: Array, row: int, index: int, workspace: CascadeWorkspace, slot: int) -> None:
    queue = workspace.queue
    for j in range(rows.shape[1]):
        queue[slot, j] = rows[row, j]
    workspace.queue_indices[slot] = index


@inline
def _rerank_float32(
    float32_prefilter: Prefilter, workspace: CascadeWorkspace, n_queued: int, winners: Array
) -> int:
    """Write the `winners` that the float32 prefilter resolves; return the new queue length."""
    rows = workspace.queue_view[: maximum(n_queued, LANES)]
    queue_winners = workspace.queue_winners
    n_remaining = 0
    find_float32_winners(
        rows, float32_prefilter, workspace.prefilter_rows, workspace.float32_tiles, queue_winners
    )
    for row in range(n_queued):
        winners[workspace.queue_indices[row]] = queue_winners[row]
        if queue_winners[row] == NEEDS_RERANK:
            _enqueue_row(rows, row, workspace.queue_indices[row], workspace, n_remaining)
            n_remaining += 1
    return n_remaining


@inline
def _rerank_exact(
    exact: ExactPrototypes, workspace: CascadeWorkspace, n_queued: int, winners: Array
) -> None:
    rows = workspace.queue_view[:n_queued]
    queue_winners = workspace.queue_winners
    (vectors, weights, groups) = exact
    find_group_distances(
        rows,
        vectors,
        weights,
        groups,
        workspace.exact_tiles,
        workspace.group_minima,
        queue_winners,
        workspace.distances,
    )
    for row in range(n_queued):
        winners[workspace.queue_indices[row]] = queue_winners[row]


def _run_float32_stage(
    prefilter: Prefilter,
    X: Array,
    exact: ExactPrototypes,
    workspace: CascadeWorkspace,
    winners: Array,
) -> None:
    find_float32_winners(X, prefilter, workspace.prefilter_rows, workspace.float32_tiles, winners)


def _run_grid_stage(
    prefilter: GridPrefilter,
    X: Array,
    exact: ExactPrototypes,
    workspace: CascadeWorkspace,
    winners: Array,
) -> None:
    buffers = workspace.prefilter_rows, workspace.int16_tiles, workspace.pairs
    find_int16_winners(X, prefilter.grid, prefilter.rounding_error, *buffers, winners)


def _run_shortlist_stage(
    prefilter: ShortlistPrefilter,
    X: Array,
    exact: ExactPrototypes,
    workspace: CascadeWorkspace,
    winners: Array,
) -> None:
    buffers = workspace.prefilter_rows, workspace.int16_tiles, workspace.pairs
    find_shortlist_winners(X, prefilter, exact.vectors, exact.weights, *buffers, winners)


_run_first_stage = dispatch_by_state(
    {
        Prefilter: _run_float32_stage,
        GridPrefilter: _run_grid_stage,
        ShortlistPrefilter: _run_shortlist_stage,
    }
)


@kernel
def run_cascade(
    X: Array,
    input_spec: InputSpec | None,
    first_prefilter: Prefilter | GridPrefilter | ShortlistPrefilter,
    is_first_float32: bool,
    float32_prefilter: Prefilter,
    exact: ExactPrototypes,
    labels: Array,
    workspace: CascadeWorkspace,
    winners: Array,
) -> int:
    """Write each row's winner by the exact distance, or its entry in `labels`, into `winners`.

    `X` has at least `LANES` rows, which are raw unless `input_spec` is None. `labels` may be empty.
    Returns the number of rows that needed reranking after the first prefilter, or `INVALID_INPUT`.
    """
    n_queued = n_reranked = 0
    for start in range(0, len(X), len(workspace.transformed)):
        first_row = minimum(start, len(X) - LANES)  # so that the last block has a full tile
        stop = minimum(start + len(workspace.transformed), len(X))
        rows, block_winners = X[first_row:stop], winners[first_row:stop]
        if input_spec is not None:
            flags = validate_values(rows.reshape(-1), input_spec.n_bounds, input_spec.limit)
            if flags & (HAS_INVALID | HAS_MISSING):
                return INVALID_INPUT
            if not input_spec.is_identity:
                transform_rows(
                    rows,
                    input_spec.n_bounds,
                    input_spec.row_transform,
                    bool(flags & HAS_MISSING),  # a literal False would compile a second variant
                    workspace.transform_buffer,
                    workspace.transformed,
                )
                rows = workspace.transformed_view[: len(rows)]

        _run_first_stage(first_prefilter, rows, exact, workspace, block_winners)
        for row in range(len(rows)):
            if block_winners[row] == NEEDS_RERANK:
                _enqueue_row(rows, row, first_row + row, workspace, n_queued)
                n_queued += 1

        if n_queued >= len(workspace.transformed) or (n_queued and stop == len(X)):
            n_reranked += n_queued
            if not is_first_float32:
                n_queued = _rerank_float32(float32_prefilter, workspace, n_queued, winners)
            _rerank_exact(exact, workspace, n_queued, winners)
            n_queued = 0
    for row in range(len(X) if len(labels) else 0):
        winners[row] = labels[winners[row]]
    return n_reranked
