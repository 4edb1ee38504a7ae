"""Divide any table or vector into *shards*: chunks of whole rows for Dask's workers."""

import math
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.frames import is_frame
from fastlvq.preprocessing.named_intervals import NamedIntervals, attach_column_names
from fastlvq.preprocessing.validation import count_rows, take_rows

# A frame in the client's memory is split into shards of this many rows, so that the cost of each
# far exceeds the scheduling overhead.
_LOCAL_SHARD_ROWS = 250_000


class Shards:
    """The shards of `X`, each in the user's container type. Error messages call it `name`.

    Attributes
    ----------
    delayed : list
        The shards, in order. Some may be empty.
    sizes : list
        The row count of each shard, or NaN where Dask does not know it, as for a Dask frame.
    """

    def __init__(self, X: Any, name: str = "X") -> None:
        self.dask, self.name = import_optional("dask", "dask"), name
        self._is_dask_frame = self.dask.is_dask_collection(X) and hasattr(X, "divisions")
        # These names do not survive pickling, so they are attached again after each transfer.
        self._interval_names = X.columns if isinstance(X, NamedIntervals) else None
        self.sizes: list[Any]
        if self._is_dask_frame:
            self.delayed = X.to_delayed()
            self.sizes = [math.nan] * len(self.delayed)
        elif is_frame(X) or sparse.issparse(X):
            n_rows = count_rows(X)
            shard_row_indices = np.split(
                np.arange(n_rows), range(_LOCAL_SHARD_ROWS, n_rows, _LOCAL_SHARD_ROWS)
            )
            self.delayed = [as_delayed_constant(take_rows(X, rows)) for rows in shard_row_indices]
            self.sizes = list(map(len, shard_row_indices))
        else:
            X = _as_row_chunked_array(X, name)
            self.delayed, self.sizes = X.to_delayed().ravel().tolist(), list(X.chunks[0])
        if self._interval_names:
            rename = self.dask.delayed(partial(attach_column_names, columns=self._interval_names))
            self.delayed = list(map(rename, self.delayed))

    def compute_sizes(self) -> None:
        """Count the rows of the shards whose `sizes` are unknown."""
        count = self.dask.delayed(count_rows)
        sizes = zip(self.delayed, self.sizes, strict=True)
        self.sizes = compute_all(
            [count(shard) if math.isnan(size) else size for shard, size in sizes]
        )

    @property
    def row_offsets(self) -> list[Any]:
        """The index of the first row of each shard."""
        return np.cumsum([0, *self.sizes[:-1]]).tolist()

    def map_function(self, function: Callable[[Any], Any], if_empty: Any = None) -> list[Any]:
        """Return the delayed result of `function` for each shard, or `if_empty` for an empty one.

        A ValueError from `function` is raised again with the index of the shard and of the row.
        """
        shared, call = as_delayed_constant([function, if_empty]), self.dask.delayed(_apply_to_shard)
        entries = enumerate(zip(self.delayed, self.row_offsets, strict=True))
        return [
            call(shared, shard, self.name, index, row_offset)
            for index, (shard, row_offset) in entries
        ]

    def append_identity_tasks(self) -> None:
        """Append a task with a new key to each shard, for a graph that Dask is going to fuse.

        Fusion redefines the last key of a chain of tasks, and drops the other keys. That last key
        must not be a shard's, because a scheduler that holds its old definition may fail or hang.
        """
        self.delayed = list(map(self.dask.delayed(_forward_shard, pure=False), self.delayed))

    def concatenate_rows(self, parts: Sequence[Any]) -> Any:
        """Concatenate `parts`, which are rows of the shards, into one table of the same type."""
        if self._is_dask_frame:  # Dask's concat keeps categories that differ between partitions
            return import_optional("dask.dataframe.dispatch", "dask").concat(list(parts))
        if is_frame(parts[0]):
            return nw.concat([nw.from_native(part, eager_only=True) for part in parts]).to_native()
        if sparse.issparse(parts[0]):
            return sparse.vstack(parts)
        if any(map(np.ma.isMaskedArray, parts)):
            return np.ma.concatenate(parts)
        return attach_column_names(np.concatenate(parts), self._interval_names)


def as_delayed_constant(value: Any) -> Any:
    """Return `value` as a delayed object, which is sent once to each worker that needs it.

    Dask does not search `value` for nested collections. Pass a callable inside a list, because
    `dask.delayed` treats a bare callable as a function to call.
    """
    return import_optional("dask", "dask").delayed(value, traverse=False)


def compute_all(delayed: Sequence[Any]) -> list[Any]:
    """Return the values of `delayed`, computed in one graph."""
    return list(import_optional("dask", "dask").compute(*delayed))


def concatenate_delayed(parts: Sequence[Any], sizes: Sequence[Any], template: Array) -> Any:
    """Return a Dask array of the delayed `parts`, with the row shape and dtype of `template`.

    Empty chunks are kept.
    """
    name, other_axes = f"fastlvq-{uuid.uuid4().hex}", (0,) * (template.ndim - 1)
    layer = {(name, index, *other_axes): part.key for index, part in enumerate(parts)}
    graph_class = import_optional("dask.highlevelgraph", "dask").HighLevelGraph
    graph = graph_class.from_collections(name, layer, dependencies=parts)
    chunks = tuple(sizes), *((size,) for size in template.shape[1:])
    array = import_optional("dask.array", "dask").Array(graph, name, chunks, meta=template[:0])
    # Array optimisation fuses tasks, which redefines keys of `parts` or of the user's table that
    # the scheduler may already hold. The optimiser of delayed objects does not fuse by default.
    array.__dask_optimize__ = parts[0].__dask_optimize__
    return array


def _as_row_chunked_array(X: Any, name: str) -> Any:
    """Return `X` as a Dask array whose chunks are whole rows."""
    if hasattr(X, "collect"):
        raise TypeError(
            f"{name} is a lazy frame, but not Dask's. Collect it, or pass a Dask frame."
        )
    dask_array = import_optional("dask.array", "dask")
    if not isinstance(X, dask_array.Array):
        X = X if hasattr(X, "dtype") else np.asarray(X)
        # Dask cannot tell the size of objects, and by default it drops a mask.
        chunks = _LOCAL_SHARD_ROWS if X.dtype == object else "auto"
        X = dask_array.from_array(X, chunks, asarray=not np.ma.isMaskedArray(X))
    if not X.ndim:
        raise ValueError(f"{name} is a scalar. Pass an array or a data frame.")
    if np.isnan(X.shape[1:]).any():
        raise ValueError(f"{name} has an unknown width. Call {name}.compute_chunk_sizes() first.")
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))


def _forward_shard(shard: Any) -> Any:
    return shard


def _apply_to_shard(shared: list[Any], shard: Any, name: str, index: int, row_offset: float) -> Any:
    function, if_empty = shared
    if not count_rows(shard):
        return if_empty
    try:
        return function(shard)
    except ValueError as error:
        location, row = f"chunk {index}", _find_first_invalid_row(function, shard)
        if row is not None:
            location += f", row {row}"
            location += (
                "" if math.isnan(row_offset) else f" (row {int(row_offset) + row} of {name})"
            )
        raise ValueError(f"Reading {name} failed in {location}. {error}") from error


def _find_first_invalid_row(function: Callable[[Any], Any], table: Any) -> int | None:
    """Bisect `table` for the first row on which `function` alone raises ValueError, if any."""

    def is_invalid(rows: Array) -> bool:
        try:
            function(take_rows(table, rows))
        except ValueError:
            return True
        return False

    candidates = np.arange(count_rows(table))
    while len(candidates) > 1:
        earlier, later = np.array_split(candidates, 2)
        candidates = earlier if is_invalid(earlier) else later
    return int(candidates[0]) if is_invalid(candidates) else None
