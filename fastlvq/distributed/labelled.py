"""Labelled rows that stay on Dask's workers, and the sample of them that the client fetches.

The sample includes the first missing value and the first non-missing value of each column. Without
the former, a table with a rare missing value would be inferred as complete. Without the latter, a
text column that is nearly always empty would be inferred as numeric, and its text be rejected.
"""

import operator
from collections.abc import Callable
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series

from fastlvq.distributed.shards import Shards, as_delayed_constant, compute_all, concatenate_delayed
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.columns import Column, infer_kind_from_dtype, is_blank, read_column
from fastlvq.preprocessing.dataset import Dataset, group_indices_by_class
from fastlvq.preprocessing.frames import FrameAdapter, is_frame
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.schema import Feature, Schema
from fastlvq.preprocessing.targets import (
    ClassTarget,
    as_labels,
    encode_labels,
    find_classes,
    merge_classes,
)
from fastlvq.preprocessing.validation import as_table, match_table, take_rows

_NO_ROW = -1
# The approximate row count of the sample for the preprocessor, initialization and calibration.
_SAMPLE_ROWS = 100_000
_SAMPLE_ROWS_PER_CLASS = 1000  # the minimum sample size of a class; a smaller class is taken whole
_FAN_IN = 8  # the number of terms that one task of a tree reduction adds


def find_first_occurrences(shard: Any) -> Array:
    """Return the row indices of the first missing and first non-missing value of each column.

    Entries ``[:p]`` are for missing values and ``[p:]`` for non-missing ones. An entry is `_NO_ROW`
    if the column has no such value.
    """
    if is_frame(shard):
        is_missing = np.column_stack(
            [_find_missing_cells(column) for column in FrameAdapter(shard).get_columns()]
        )
    else:
        table = as_table(shard)
        rows, has_missing = table.read_rows()
        rows = rows if has_missing else rows[:1]  # each first non-missing value is in row 0
        bounds = rows.reshape(len(rows), table.schema.n_features, -1)
        is_missing = np.asarray(np.isnan(bounds).any(axis=2))
    masks = np.hstack([is_missing, ~is_missing])
    return np.where(masks.any(axis=0), masks.argmax(axis=0), _NO_ROW)


def select_required_rows(first_occurrences: list[Array]) -> list[Array]:
    """Return, for each shard, its `first_occurrences` that are the first in the whole table."""
    rows = np.array(first_occurrences)
    is_found = rows != _NO_ROW
    is_earliest = is_found & (is_found.cumsum(axis=0) == 1)
    return [shard_rows[mask] for shard_rows, mask in zip(rows, is_earliest, strict=True)]


def _find_missing_cells(column: Column) -> Array:
    """Return a mask of the cells that may be missing, whichever kind is inferred for `column`."""
    kind = infer_kind_from_dtype(column)
    if kind is not None and not Feature(kind).has_codes:
        return np.asarray(np.isnan(read_column(column, Feature(kind))).any(axis=0))
    # Among numbers that are stored as text, a blank cell is a missing value too.
    return np.array([cell is None or is_blank(cell) for cell in column.to_list()]) | (
        column.is_null().to_numpy()
    )


class LabelledShards:
    """The non-empty shards of `X`, with their labels. Error messages use `estimator_name`.

    Attributes
    ----------
    row_offsets, sizes : list
        The index of the first row of each shard, and its row count.
    codes : list
        The delayed class indices of each shard.
    sampled_rows : list
        The indices of the rows of each shard that `fetch_sample` returned.
    """

    def __init__(self, X: Any, y: Any, estimator_name: str) -> None:
        self._shards, self._estimator_name = Shards(X), estimator_name
        self._shards.compute_sizes()
        self.dask, self.n_rows = self._shards.dask, sum(self._shards.sizes)
        if not self.n_rows:
            raise ValueError("X has no rows. Pass at least one.")
        self.row_offsets = self._drop_empty(self._shards.row_offsets)
        self.sizes = self._drop_empty(self._shards.sizes)
        _check_label_order(X, y)
        self.classes, self.class_sizes, codes = _read_labels(y, self.n_rows)
        self.sampled_rows = [np.empty(0, np.intp)] * len(self.sizes)
        # Graph optimisation fuses tasks, which redefines their keys. A scheduler that still holds
        # the old definitions may then fail or hang.
        self.codes = codes.rechunk((tuple(self.sizes),)).to_delayed(optimize_graph=False).tolist()

    def fetch_sample(self) -> tuple[Any, Array]:
        """Return a stratified sample and its labels, in row order and in the user's container.

        The sample includes the first missing and the first non-missing value of each column.
        """
        min_fractions = _SAMPLE_ROWS_PER_CLASS / self.class_sizes
        fractions = np.minimum(np.maximum(_SAMPLE_ROWS / self.n_rows, min_fractions), 1)
        required = [np.empty(0, np.intp)] * len(self.sizes)
        if fractions.min() < 1:
            required = select_required_rows(compute_all(self._map_shards(find_first_occurrences)))
        sample_shard = self.dask.delayed(_sample_shard)
        shards = self._drop_empty(self._shards.delayed)
        seeds = self.row_offsets  # they differ between shards, and not between calls
        per_shard = zip(shards, self.codes, required, seeds, strict=True)
        tasks = [sample_shard(*arguments, fractions) for arguments in per_shard]
        samples, codes, sampled_rows = zip(*compute_all(tasks), strict=True)
        self.sampled_rows = list(sampled_rows)
        X = self._shards.concatenate_rows(samples)
        table = as_table(X, is_partial=True)
        try:
            table.read_rows()
        except ValueError:
            # This error has a row index into the sample. Read the shards to raise one with the
            # row index into X.
            compute_all(list(map(self.dask.delayed(len), self.read_raw_rows(table.schema))))
            raise
        return X, self.classes[np.concatenate(codes)]

    def read_raw_rows(self, schema: Schema) -> list[Any]:
        """Return the delayed, validated raw rows of each shard."""
        return self._map_shards(partial(_read_shard_rows, schema, self._estimator_name))

    def make_datasets(self, preprocessor: Preprocessor, sample: Array) -> list[Any]:
        """Return each shard as a delayed `Dataset`, given the transformed rows of the `sample`."""
        make_dataset = self.dask.delayed(partial(_make_dataset, preprocessor.schema.n_bounds))
        rows = self._map_shards(partial(_transform_shard, preprocessor, self._estimator_name))
        if preprocessor.has_target_encoding:  # the sample has held-out values for it
            parts = np.split(sample, np.cumsum(list(map(len, self.sampled_rows)))[:-1])
            per_shard = zip(rows, self.sampled_rows, map(as_delayed_constant, parts), strict=True)
            rows = [self.dask.delayed(_replace_rows)(*arguments) for arguments in per_shard]
        classes = as_delayed_constant(self.classes)
        return [make_dataset(X, y, classes) for X, y in zip(rows, self.codes, strict=True)]

    def sum_over_shards(self, datasets: list[Any], function: Callable[[Dataset], Any]) -> Any:
        """Return the sum of `function` over `datasets`, added on the workers in a fixed order."""
        shared, call = as_delayed_constant([function]), self.dask.delayed(_call_wrapped)
        terms = [call(shared, dataset) for dataset in datasets]
        add = self.dask.delayed(partial(reduce, operator.add))
        while len(terms) > 1:
            terms = [add(terms[start : start + _FAN_IN]) for start in range(0, len(terms), _FAN_IN)]
        return deepcopy(terms[0].compute())  # arrays received from a worker are read-only

    def _map_shards(self, function: Callable[[Any], Any]) -> list[Any]:
        return self._drop_empty(self._shards.map_function(function))

    def _drop_empty(self, per_shard: list[Any]) -> list[Any]:
        return [entry for entry, size in zip(per_shard, self._shards.sizes, strict=True) if size]


def _check_label_order(X: Any, y: Any) -> None:
    """Raise if just one of `X` and `y` is in Dask, and they have one index in different orders.

    Dask sorts a pandas object by its index, and so separates it from one that stays in pandas.
    """
    is_lazy = [hasattr(data, "divisions") for data in (X, y)]
    is_local = [is_pandas_dataframe(data) or is_pandas_series(data) for data in (X, y)]
    if not (any(is_lazy) and any(is_local)):
        return
    rows, labels = (
        data.index.compute() if hasattr(data, "divisions") else data.index for data in (X, y)
    )
    if not rows.equals(labels) and rows.sort_values().equals(labels.sort_values()):
        raise ValueError(
            "X and y have the same index in different orders, so the labels could match the rows "
            "by index or by position. Dask sorts by the index. Pass y.loc[X.index] to match by "
            "index, computing whichever is lazy, or pass y as an array to match by position."
        )


def _read_labels(y: Any, n_rows: int) -> tuple[Array, Array, Any]:
    """Return the classes, their sizes, and the class indices as a Dask array."""
    is_array = hasattr(y, "dask") or np.ma.isMaskedArray(y)
    shards = Shards(y if is_array else as_labels(y, None), "y")
    label_counts = compute_all(shards.map_function(_count_labels))
    shards.sizes = [
        0 if shard_counts is None else int(shard_counts[1].sum()) for shard_counts in label_counts
    ]
    if sum(shards.sizes) != n_rows:
        raise ValueError(
            f"y has {sum(shards.sizes)} labels, but X has {n_rows} rows. Pass one label per row."
        )
    classes = reduce(
        merge_classes, (shard_classes for shard_classes, _ in filter(None, label_counts))
    )
    class_sizes, no_codes = np.zeros(len(classes), np.intp), np.empty(0, np.intp)
    for shard_classes, counts in filter(None, label_counts):
        class_sizes[encode_labels(shard_classes, classes)] += counts
    codes = shards.map_function(partial(_encode_shard_labels, classes), no_codes)
    return classes, class_sizes, concatenate_delayed(codes, shards.sizes, no_codes)


def _count_labels(y: Any) -> tuple[Array, Array]:
    """Return the classes in `y`, and their sizes."""
    labels = as_labels(y, None)
    classes = find_classes(labels)
    return classes, np.bincount(encode_labels(labels, classes))


def _encode_shard_labels(classes: Array, y: Any) -> Array:
    return encode_labels(as_labels(y, None), classes)


def _sample_shard(
    shard: Any, codes: Array, required: Array, seed: int, fractions: Array
) -> tuple[Any, Array, Array]:
    """Return the `required` rows and `fractions[c]` of each class c, their classes and indices."""
    rng = np.random.default_rng(seed)
    strata = zip(group_indices_by_class(codes, len(fractions)), fractions, strict=True)
    sampled_rows = [
        rng.choice(rows, int(np.ceil(fraction * len(rows))), replace=False)
        for rows, fraction in strata
    ]
    rows = np.union1d(np.concatenate(sampled_rows), required)
    return take_rows(shard, rows), codes[rows], rows


def _read_shard_rows(schema: Schema, estimator_name: str, shard: Any) -> Array:
    return match_table(schema, estimator_name, shard).read_rows()[0]


def _transform_shard(preprocessor: Preprocessor, estimator_name: str, shard: Any) -> Array:
    return preprocessor.transform_table(match_table(preprocessor.schema, estimator_name, shard))


def _replace_rows(X: Array, indices: Array, rows: Array) -> Array:
    X = X.copy()
    X[indices] = rows
    return as_readonly_contiguous(X)


def _make_dataset(n_bounds: int, X: Array, y: Array, classes: Array) -> Dataset:
    return Dataset(X, n_bounds, ClassTarget(y, classes))


def _call_wrapped(functions: list[Callable[[Dataset], Any]], dataset: Dataset) -> Any:
    return functions[0](dataset)
