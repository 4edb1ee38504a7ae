"""Exact editing on Dask, by merging neighbours across shards."""

from functools import partial
from typing import Any, override

import numpy as np

from fastlvq.distributed.labelled import LabelledShards
from fastlvq.distributed.shards import compute_all, concatenate_delayed
from fastlvq.editing.state import EditState
from fastlvq.editing.tomek import find_tomek_partners
from fastlvq.estimators.editors.cleaning import (
    AllKNN,
    NeighborhoodCleaning,
    TomekLinks,
    WilsonEditing,
)
from fastlvq.estimators.parameters import make_metric_preprocessor_fitter
from fastlvq.kernels.neighbors.top_k import NO_NEIGHBOR
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.constraints import check_neighbor_count
from fastlvq.preprocessing.dataset import Dataset

type _SearchResult = tuple[Array, Array]


def _search_within_shard(shard: Dataset, row_offset: int, k: int) -> _SearchResult:
    """Return each row's `k` nearest other rows in `shard`, which starts at `row_offset`."""
    if len(shard.y) == 1:
        return np.empty((1, 0), shard.X.dtype), np.empty((1, 0), np.int32)
    distances, indices = Index(shard.X).search_all_rows(min(k, len(shard.y) - 1), 1)
    return distances, indices + row_offset


def _search_other_shard(shard: Dataset, other: Dataset, row_offset: int, k: int) -> _SearchResult:
    distances, indices = Index(other.X).search(shard.X, min(k, len(other.y)), 1)
    return distances, indices + row_offset


def _merge_neighbors(earlier: _SearchResult, later: _SearchResult, k: int) -> _SearchResult:
    """Return the `k` nearest of both results. The sort is stable, so ties go to `earlier`."""
    distances, indices = (np.hstack(pair) for pair in zip(earlier, later, strict=True))
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(indices, best, 1)


class _DistributedEditState(EditState):
    """An editing state whose rows stay on the workers. The client gets labels and neighbours."""

    def __init__(
        self, shards: LabelledShards, datasets: list[Any], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.shards, self.datasets = shards, datasets

    def _search_shards(self, k: int) -> _SearchResult:
        """Return the distances and indices of each row's `k` nearest other rows in all shards."""
        shards, results = self.shards, []
        search_within, search_other, merge = map(
            shards.dask.delayed, (_search_within_shard, _search_other_shard, _merge_neighbors)
        )
        for shard in self.datasets:
            candidates = [
                search_within(shard, row_offset, k)
                if other is shard
                else search_other(shard, other, row_offset, k)
                for other, row_offset in zip(self.datasets, shards.row_offsets, strict=True)
            ]
            while len(candidates) > 1:
                pairs = zip(candidates[::2], candidates[1::2], strict=False)
                merged = [merge(*pair, k) for pair in pairs]
                candidates = merged + candidates[2 * len(merged) :]
            results += candidates
        distances, indices = zip(*compute_all(results), strict=True)
        self.progress_callback(len(self.y))
        return np.concatenate(distances), np.concatenate(indices)

    @override
    def _evaluate(self, array: Any) -> Array:
        # Task fusion would redefine keys that the scheduler holds, which can make it fail or hang.
        return array.compute(optimize_graph=False)

    @override
    def find_neighbors(self, k: int) -> Array:
        check_neighbor_count(k, len(self.y) - 1, "other rows")
        return self._search_shards(k)[1]

    @override
    def find_tomek_partners(self) -> Array:
        """Return the Tomek partner of each row, or -1.

        Only rows whose nearest neighbour is tied or of another class can have one, so only those
        are fetched to the client.
        """
        distances, indices = self._search_shards(min(2, len(self.y) - 1))
        rows = np.flatnonzero(
            (self.y[indices[:, 0]] != self.y) | (distances[:, -1] == distances[:, 0])
        )
        partners = np.full(len(self.y), -1)
        if len(np.unique(self.y[rows])) > 1:
            X = as_readonly_contiguous(self._evaluate(self.X[rows]), distances.dtype)
            links = find_tomek_partners(
                X,
                self.y[rows],
                self.class_sizes,
                self.n_jobs,
                lambda count: None,
                distances[rows, 0],
            )
            partners[rows] = np.where(links < 0, -1, rows[links])
        return partners


def edit[Editor](editor: Editor, X: Any, y: Any) -> Editor:
    """Fit an editor on Dask's workers.

    The scaling and the categories come from a stratified sample of about 100,000 rows. The result
    is exactly ``editor.fit``'s if that sample holds every row, and always on complete numeric
    data without scaling.

    Parameters
    ----------
    editor : WilsonEditing, AllKNN, NeighborhoodCleaning or TomekLinks
        A failed call leaves it unchanged.
    X, y
        As in `fit`. The search has a task for each pair of shards.

    Returns
    -------
    editor
        Its ``sample_indices_`` are the indices of the rows that are kept.
    """
    if not isinstance(editor, WilsonEditing | AllKNN | NeighborhoodCleaning | TomekLinks):
        raise TypeError(
            "edit takes WilsonEditing, AllKNN, NeighborhoodCleaning or TomekLinks, which search "
            f"once, not a {type(editor).__name__}."
        )
    editor._check_parameters()
    shards = LabelledShards(X, y, type(editor).__name__)
    if shards.n_rows >= NO_NEIGHBOR:
        raise ValueError(f"X has {shards.n_rows:,} rows; expected fewer than {NO_NEIGHBOR:,}.")
    data = prepare_labelled_data(
        *shards.fetch_sample(),
        make_metric_preprocessor_fitter(editor.metric, editor.scaling),
        n_jobs=editor.n_jobs,
    )
    datasets = shards.make_datasets(data.preprocessor, data.rows)
    codes = np.concatenate(compute_all(shards.codes))
    rows = concatenate_delayed([dataset.X for dataset in datasets], shards.sizes, data.rows)
    make_state = partial(_DistributedEditState, shards, datasets)
    editor._model = editor._select_rows(data.preprocessor, rows, codes, shards.classes, make_state)
    return editor
