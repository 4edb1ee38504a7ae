"""Build and search the int8-quantized index of high-dimensional rows.

The directions of the sketches affect only the time: any orthonormal ones give a valid bound.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.neighbors.codes import (
    CODE_GROUP_SIZE,
    MAX_NORM,
    MIN_NORM,
    QUERY_BIAS,
    Codes,
    Quantizer,
    encode_rows,
)
from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.quantized import (
    ROWS_PER_BLOCK,
    CandidateLists,
    QuantizedRows,
    QuantizedWorkspace,
    QueryBatch,
    search_quantized,
)
from fastlvq.kernels.neighbors.top_k import NO_NEIGHBOR
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.panels import LINE_BYTES
from fastlvq.kernels.simd.tiles import allocate_tiles, to_tiles
from fastlvq.neighbors.costs import estimate_quantized_cost
from fastlvq.neighbors.interface import Candidates, Queries, SearchMethod
from fastlvq.parallel.blas import limit_blas_threads
from fastlvq.parallel.row_ranges import map_row_ranges

NO_DIRECTIONS = as_readonly_contiguous(np.empty((0, 0, 0)))
_WORD_BYTES = 4
# The cost of quantizing one coordinate. A rough estimate, which only sizes the row ranges.
_QUANTIZATION_COST = 10
# The capacity of a query's candidate list. With less, rows are reranked that could be ruled out.
_CAPACITY_PER_NEIGHBOR, _EXTRA_CAPACITY = 8, 128
_BYTES_PER_CANDIDATE = 12
# The queries of a batch share one pass over the rows. Their codes should fit in the L2 cache.
_MAX_BATCH_SIZE = 40 * CODE_GROUP_SIZE
# A batch of at least this many queries measures the cost of a query.
TRIAL_QUERY_COUNT = 2 * CODE_GROUP_SIZE

_QUANTIZER_SAMPLE_SIZE = 256  # the rows sampled to fit the quantizer
_DIRECTIONS_SAMPLE_SIZE = 4096  # the rows sampled to fit and to validate the directions
_PROBE_COUNT = 32  # the rows of either sample that act as queries
_MIN_ROWS_PER_SAMPLED_ROW = 4  # bounds the memory, as a sample is copied a few times in float64
# If the nearest sampled row has less than this fraction of the median squared distance, the rows
# lie in tight clusters or along few dimensions, and a k-d tree prunes well.
_CLUSTERED_DISTANCE_RATIO = 0.05
SKETCH_LENGTHS = 32, 64, 128
_POWER_ITERATIONS = 2


class QuantizedSearchResult(NamedTuple):
    """The neighbours of a batch, and the mean count of rows that a query checked and reranked."""

    distances: Array
    ids: Array
    n_checked: float
    n_reranked: float


def fit_quantizer(sample: Array) -> Quantizer:
    """Return a quantizer that scales most rows like those of `sample` to about [-1, 1]."""
    limits, n_coordinates = np.finfo(sample.dtype), sample.shape[1]
    # Unlike means, medians are robust to outliers.
    origin = np.median(sample.astype(np.float64), axis=0, keepdims=True)
    extent = float(np.median(np.abs(sample - origin).max(axis=1)))
    underflow = math.sqrt(n_coordinates * float(limits.smallest_normal))
    scale = 2.0 ** -math.frexp(max(extent, underflow))[1]
    return Quantizer(
        as_readonly_contiguous(origin),
        scale,
        relative_error=(n_coordinates + 3) * float(limits.eps),
        min_error=MIN_NORM + underflow * scale,
        max_norm=min(MAX_NORM, math.sqrt(float(limits.max)) / 4 * scale),
    )


def normalize_rows(rows: Array, quantizer: Quantizer) -> Array:
    """Centre and scale `rows`, for estimates only: coordinates that could overflow are clipped."""
    limit = MAX_NORM / quantizer.scale
    return np.clip(rows - quantizer.origin, -limit, limit) * quantizer.scale


def _get_encoded_length(rows: Array, directions: Array) -> int:
    """Return the length of a sketch or, without `directions`, of a code."""
    return len(directions) * directions.shape[2] or rows.shape[1]


def quantize_rows(
    X: Array, indices: Array, quantizer: Quantizer, directions: Array, bias: int, n_jobs: int | None
) -> Codes:
    """Return the `Codes` of ``X[indices]``; see `encode_rows`."""
    encoded_length = _get_encoded_length(X, directions)
    lines = allocate_tiles(len(indices), math.ceil(encoded_length / LINE_BYTES), np.int32)
    values = lines.reshape(len(indices), -1).view(np.uint8)
    offsets, terms = np.empty(len(indices), np.int32), np.empty((len(indices), 3), np.float32)

    def quantize_row_range(row_range: slice) -> None:
        values[row_range, encoded_length:] = 0
        centred = np.empty((CODE_GROUP_SIZE, X.shape[1]))
        projected = np.empty((CODE_GROUP_SIZE, encoded_length))
        workspace = centred, projected, np.empty(CODE_GROUP_SIZE)
        results = values[row_range], offsets[row_range], terms[row_range]
        encode_rows(
            X,
            as_readonly_contiguous(indices[row_range], np.int32),
            quantizer,
            directions,
            bias,
            *workspace,
            *results,
        )

    row_cost = X.shape[1] * (_QUANTIZATION_COST + len(directions) * directions.shape[2])
    map_row_ranges(quantize_row_range, len(indices), row_cost, n_jobs)
    return Codes(lines, offsets, terms)


def _get_words(codes: Codes) -> Array:
    return codes.lines.reshape(len(codes.lines), -1)


def _pad_indices(indices: Array, multiple: int) -> Array:
    return np.append(indices, indices[-1:].repeat(-len(indices) % multiple))


def _compute_candidate_capacity(k: int) -> int:
    return _CAPACITY_PER_NEIGHBOR * k + _EXTRA_CAPACITY


@dataclass(frozen=True, eq=False)
class QuantizedIndex(SearchMethod):
    """`QuantizedRows`, with the `quantizer` and the `directions` that also encode the queries."""

    encoded: QuantizedRows
    quantizer: Quantizer
    directions: Array
    # By k, the mean cost of a query in the latest batch of `TRIAL_QUERY_COUNT` or more.
    query_costs: dict[int, float] = field(default_factory=dict)

    @classmethod
    def build(
        cls, rows: Array, quantizer: Quantizer, directions: Array | None, n_jobs: int | None
    ) -> Self:
        """Build the index of `rows`.

        `directions` are orthonormal rows, one fewer than a multiple of 16, or None for no sketches.
        """
        # In sorted data, a query would scan most rows before a near one reduced its search radius.
        order = _pad_indices(
            np.random.default_rng(0).permutation(len(rows)).astype(np.int32), ROWS_PER_BLOCK
        )
        codes = sketches = quantize_rows(rows, order, quantizer, NO_DIRECTIONS, 0, n_jobs)
        direction_tiles = NO_DIRECTIONS
        if directions is not None:
            direction_tiles = as_readonly_contiguous(to_tiles(directions, 0))
            sketches = quantize_rows(rows, order, quantizer, direction_tiles, 0, n_jobs)
        n_words = math.ceil(_get_encoded_length(rows, direction_tiles) / _WORD_BYTES)
        sketch_tiles = (
            to_tiles(_get_words(sketches)[:, :n_words], 0),
            sketches.offsets.reshape(-1, 1, LANES),
            to_tiles(sketches.terms, 0),
        )
        return cls(
            QuantizedRows(rows, quantizer.scale, order, codes, *sketch_tiles),
            quantizer,
            direction_tiles,
        )

    @property
    def sketch_length(self) -> int:
        """The number of bytes of each row that a query scans."""
        return _get_encoded_length(self.encoded.rows, self.directions)

    def compute_max_batch_size(self, k: int, n_threads: int) -> int:
        """Return the largest batch for which all threads' lists take less memory than the rows."""
        bytes_per_query = _compute_candidate_capacity(k) * _BYTES_PER_CANDIDATE
        batch_size = self.encoded.rows.nbytes // (n_threads * bytes_per_query)
        return min(max(batch_size, CODE_GROUP_SIZE), _MAX_BATCH_SIZE)

    def find_candidates(self, queries: Queries, k: int) -> Candidates:
        """Return the exact `k` nearest rows, and record their cost in `query_costs`."""
        result = self.search(queries.X, queries.indices, k)
        if len(queries.indices) >= TRIAL_QUERY_COUNT:
            counts = self.sketch_length, result.n_checked, result.n_reranked
            n_rows, n_coordinates = self.encoded.rows.shape
            self.query_costs[k] = estimate_quantized_cost(n_rows, n_coordinates, *counts)
        return Candidates(result.ids, result.distances)

    def search(self, X: Array, indices: Array, k: int) -> QuantizedSearchResult:
        """Search for ``X[indices]`` as one batch, on the caller's thread."""
        padded = _pad_indices(indices, CODE_GROUP_SIZE)
        n_queries, capacity = len(indices), _compute_candidate_capacity(k)
        codes = sketches = quantize_rows(X, padded, self.quantizer, NO_DIRECTIONS, QUERY_BIAS, 1)
        if len(self.directions):
            sketches = quantize_rows(X, padded, self.quantizer, self.directions, QUERY_BIAS, 1)
        batch = QueryBatch(
            X,
            as_readonly_contiguous(indices, np.int32),
            codes,
            _get_words(sketches),
            sketches.terms,
        )
        lists = CandidateLists(
            radii=np.full((len(padded), 1), np.inf, np.float32),
            upper_bounds=np.full((n_queries, k), np.inf, np.float32),
            upper_ids=np.full((n_queries, k), NO_NEIGHBOR, np.int32),
            counts=np.zeros(n_queries, np.intp),
            candidates=np.empty((n_queries, capacity), np.int32),
            bounds=np.empty((n_queries, capacity, 2), np.float32),
            distances=np.full((n_queries, k), np.inf, X.dtype),
            ids=np.full((n_queries, k), NO_NEIGHBOR, np.int32),
        )
        workspace = QuantizedWorkspace(
            hits=np.empty(len(padded), np.int64),
            pairs=np.empty(n_queries * ROWS_PER_BLOCK, np.int32),
            selected_ids=np.empty(capacity, np.int32),
            tiles=allocate_tiles(2, X.shape[1], X.dtype),
        )
        n_checked, n_reranked = search_quantized(self.encoded, batch, lists, workspace)
        return QuantizedSearchResult(
            lists.distances, lists.ids, n_checked / n_queries, n_reranked / n_queries
        )


def estimate_principal_components(Z: Array, count: int) -> Array:
    """Estimate the first `count` principal components of `Z`, as rows by descending variance."""
    norms = np.linalg.norm(Z, axis=1, keepdims=True)
    Z = Z / np.where(norms > 0, norms, 1)  # so that outliers cannot dominate the components
    basis = Z[:count].T
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(Z.T @ (Z @ basis)).Q
    projections = Z @ basis
    return (basis @ np.linalg.eigh(projections.T @ projections).eigenvectors).T[::-1]


def equalize_components(directions: Array) -> Array:
    """Rotate `directions` within their span, so that all have about equal variance.

    All components of a sketch share one quantization step, which is set by the largest of them.
    """
    noise = np.random.default_rng(0).normal(size=(len(directions), len(directions)))
    return np.linalg.qr(noise).Q @ directions


def approximate_distances(A: Array, B: Array) -> Array:
    """Return the squared distances between the rows of `A` and `B`, by inexact dot products."""
    return np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * A @ B.T


def estimate_survivor_fraction(probes: Array, Z: Array, radii: Array, directions: Array) -> float:
    """Return the fraction of `Z` whose sketches lie within the squared `radii` of the `probes`."""

    def compute_sketches(rows: Array) -> Array:
        projections = rows @ directions.T
        residuals = np.vecdot(rows, rows) - np.vecdot(projections, projections)
        return np.column_stack([projections, np.sqrt(residuals.clip(0))])

    return float(
        np.mean(
            approximate_distances(compute_sketches(probes), compute_sketches(Z)) <= radii[:, None]
        )
    )


def _sample_rows(rows: Array, count: int) -> Array:
    count = min(count, len(rows) // _MIN_ROWS_PER_SAMPLED_ROW)
    return rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]


@limit_blas_threads()
def fit_quantizer_unless_clustered(rows: Array) -> Quantizer | None:
    """Return the quantizer of `rows`, or None if a k-d tree suits them better."""
    sample = _sample_rows(rows, _QUANTIZER_SAMPLE_SIZE)
    quantizer = fit_quantizer(sample)
    Z = normalize_rows(sample, quantizer)
    distances = approximate_distances(Z[:_PROBE_COUNT], Z[_PROBE_COUNT:])
    threshold = _CLUSTERED_DISTANCE_RATIO * np.median(distances)
    return quantizer if np.median(distances.min(axis=1)) > threshold else None


@limit_blas_threads()
def select_sketch_directions(rows: Array, quantizer: Quantizer) -> Array | None:
    """Return the directions of the cheapest sketches, or None if the full codes are cheaper."""
    n_rows, n_coordinates = rows.shape
    lengths = [length for length in SKETCH_LENGTHS if 2 * length <= n_coordinates]
    sample = normalize_rows(_sample_rows(rows, _DIRECTIONS_SAMPLE_SIZE), quantizer)
    training, validation = np.array_split(sample, 2)
    directions = estimate_principal_components(training, lengths[-1] - 1)
    probes, validation = validation[:_PROBE_COUNT], validation[_PROBE_COUNT:]
    # The nearest row of a sample is about as far as the search radius midway through a scan.
    radii = approximate_distances(probes, validation).min(axis=1)
    costs = {n_coordinates: estimate_quantized_cost(n_rows, n_coordinates, n_coordinates)}
    for length in lengths:
        survivor_fraction = estimate_survivor_fraction(
            probes, validation, radii, directions[: length - 1]
        )
        costs[length] = estimate_quantized_cost(
            n_rows, n_coordinates, length, survivor_fraction * n_rows
        )
    best_length = min(costs, key=costs.__getitem__)
    return equalize_components(directions[: best_length - 1]) if best_length in lengths else None
