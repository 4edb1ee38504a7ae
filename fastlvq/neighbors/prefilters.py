"""Build the int16 and float32 prefilters, and run them before the exact distance."""

import math
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from fastlvq.kernels.neighbors.brute_force import compute_winner_distances
from fastlvq.kernels.neighbors.cascade import (
    CascadeWorkspace,
    ExactPrototypes,
    InputSpec,
    run_cascade,
)
from fastlvq.kernels.neighbors.float32_prefilter import LANES, PREFILTER_GROUP_SIZE, Prefilter
from fastlvq.kernels.neighbors.int16_prefilter import (
    MAX_COORDINATES,
    PROTOTYPE_RADIUS,
    WORST_SCORE,
    GridPrefilter,
    find_int16_candidates,
    quantize_prototypes,
)
from fastlvq.kernels.neighbors.shortlists import (
    MAX_SHORTLIST_PROTOTYPES,
    N_RESULT_COLUMNS,
    ShortlistPrefilter,
    find_shortlists,
    quantize_expanded_prototypes,
)
from fastlvq.kernels.neighbors.top_k import allocate_ranked_tiles
from fastlvq.kernels.preprocessing.transform import ROWS_PER_ITERATION
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles

# The origin is the median of at most this many vectors. A rough choice: a poor origin only leaves
# more rows unresolved, which the benchmark table `predict` would show.
_ORIGIN_SAMPLE_SIZE = 32
# The next three are safety margins, not tuning parameters.
_UNDERFLOW_MARGIN = 2.0**80  # the minimum safe distance divided by the dtype's smallest subnormal
_OVERFLOW_MARGIN = 2.0**-64  # the maximum safe distance divided by the dtype's maximum
_WORST_FLOAT_SCORE = 2.0**100  # the score of the padding rows of `Prefilter.terms`
# The size of a block of rows, such that its raw and its transformed rows fit in the L1 cache.
_CACHE_BLOCK_BYTES = 16_384
NO_LABELS = as_readonly_contiguous(np.empty(0, np.intp))


def _sample_vectors(vectors: Array) -> Array:
    return vectors[:: len(vectors) // _ORIGIN_SAMPLE_SIZE + 1]


def _estimate_origin(vectors: Array) -> Array:
    """Return the median of a sample of `vectors`, which unlike the mean is robust to outliers."""
    sample = np.sort(_sample_vectors(vectors), axis=0)
    return sample[len(sample) // 2]


def _is_in_safe_range(distance: float, dtype: np.dtype) -> bool:
    """Return whether exact distances as large as `distance` neither underflow nor overflow."""
    limits = np.finfo(dtype)
    min_distance = float(limits.smallest_subnormal) * _UNDERFLOW_MARGIN
    max_distance = float(limits.max) * _OVERFLOW_MARGIN
    return min_distance < distance < max_distance


def _allocate_terms(n_vectors: int, n_inputs: int, dtype: DTypeLike, worst_score: float) -> Array:
    n_padding = -n_vectors % PREFILTER_GROUP_SIZE
    terms = np.zeros((n_vectors + n_padding, n_inputs + 1), dtype)
    terms[n_vectors:, -1] = worst_score  # the padding never wins
    return terms


def _make_prefilter(origin: Array, scale: float, terms: Array) -> Prefilter:
    return Prefilter(
        as_readonly_contiguous(np.tile(origin, LANES)),
        origin.dtype.type(scale),
        as_readonly_contiguous(terms),
    )


def build_float32_prefilter(vectors: Array, weights: Array) -> Prefilter | None:
    """Build the prefilter of `kernels.neighbors.float32_prefilter`.

    Return None if the exact distance is so near underflow or overflow that its ranking differs.
    """
    origin = _estimate_origin(vectors)
    centred = np.subtract(vectors, origin, dtype=np.float64)
    extent, max_weight = float(np.abs(centred).max()), float(weights.max(initial=0)) or 1.0
    if not all(
        _is_in_safe_range(extent * extent * factor, vectors.dtype) for factor in (1, max_weight)
    ):
        return None
    scale = 2.0 ** -np.frexp(extent)[1]
    centred *= scale
    weights, weighted = weights.astype(np.float64) / max_weight, centred
    if weights.size:
        weighted = centred * np.repeat(weights, vectors.shape[1] // weights.shape[1], axis=1)
    n_inputs = weighted.shape[1] + weights.shape[1]
    terms = _allocate_terms(len(vectors), n_inputs, np.float32, _WORST_FLOAT_SCORE)
    terms[: len(vectors)] = np.column_stack([-2 * weighted, weights, np.vecdot(weighted, centred)])
    return _make_prefilter(origin, scale, terms)


def build_shortlist_prefilter(vectors: Array, weights: Array) -> ShortlistPrefilter | None:
    """Build the prefilter of `kernels.neighbors.shortlists`.

    Return None if it is too large, or if the exact distance is near underflow or overflow.
    """
    n_vectors, n_inputs = len(vectors), vectors.shape[1] + weights.shape[1]
    origin, max_weight = _estimate_origin(vectors), float(weights.max(initial=0)) or 1.0
    with np.errstate(all="ignore"):
        # A typical coordinate becomes about 1, so that it is as large as its square.
        variance = float(np.square(_sample_vectors(vectors) - origin, dtype=np.float64).mean())
    if (
        n_vectors > MAX_SHORTLIST_PROTOTYPES
        or n_inputs > MAX_COORDINATES
        or not all(_is_in_safe_range(variance * f, vectors.dtype) for f in (1, max_weight))
    ):
        return None
    scale = 2.0 ** -math.frexp(math.sqrt(variance))[1]
    terms = _allocate_terms(n_vectors, (n_inputs + 1) // 2, np.int32, 0)
    factors = _allocate_terms(n_vectors, 1, np.float32, _WORST_FLOAT_SCORE)
    grid = _make_prefilter(origin, scale, terms)
    rounding_error = quantize_expanded_prototypes(
        vectors, weights, grid, 1 / max_weight, np.empty(n_inputs), terms.view(np.int16), factors
    )
    if math.isnan(rounding_error):
        return None
    return ShortlistPrefilter(
        grid,
        as_readonly_contiguous(factors),
        n_inputs,
        n_vectors,
        index_mask=2 ** (len(terms) - 1).bit_length() - 1,
        rounding_error=rounding_error,
        max_spacing=float(factors[:, 0].max()),
        distance_unit=max_weight / scale / scale,
    )


def fill_shortlists(
    prefilter: ShortlistPrefilter, X: Array, indices: Array, ids: Array, lower_bounds: Array
) -> None:
    """Call `find_shortlists` with a new workspace."""
    workspace = allocate_int16_workspace(X.shape[1], prefilter.n_inputs - X.shape[1])
    gathered = np.empty((LANES, X.shape[1]), X.dtype)
    find_shortlists(X, indices, prefilter, gathered, *workspace, ids, lower_bounds)


def allocate_int16_workspace(n_coordinates: int, n_weights: int = 0) -> tuple[Array, Array, Array]:
    """Allocate the workspace of the int16 kernels: rows, float32 tiles and tiles of int16 pairs."""
    n_pairs = (n_coordinates + n_weights + 1) // 2
    tiles = allocate_tiles(3, max(2 * n_pairs, N_RESULT_COLUMNS), np.float32)
    tiles[0, 2 * n_pairs - 1] = 0
    return np.empty((LANES, n_coordinates), np.float32), tiles, allocate_tiles(1, n_pairs, np.int32)


class Int16Prefilter:
    """The prefilter of `kernels.neighbors.int16_prefilter`, for unweighted vectors.

    `rounding_error` is the largest distance by which quantization moved a vector.
    """

    def __init__(self, prefilter: Prefilter, rounding_error: float) -> None:
        self.prefilter, self.rounding_error = prefilter, rounding_error

    @classmethod
    def build(cls, vectors: Array) -> Self | None:
        """Build the prefilter of `vectors`.

        Return None if the exact distance is near underflow or overflow, or if there are fewer than
        `LANES` vectors or more than `MAX_COORDINATES` coordinates.
        """
        n_vectors, n_coordinates = vectors.shape
        origin = as_readonly_contiguous(_estimate_origin(vectors)[None])
        # Each vector's distance from the origin, which is passed as one unweighted prototype.
        distances = np.empty(n_vectors, vectors.dtype)
        origin_ids = as_readonly_contiguous(np.zeros(n_vectors, np.intp))
        compute_winner_distances(
            vectors, origin, as_readonly_contiguous(origin[:, :0]), origin_ids, distances
        )
        max_distance = float(distances.max())
        if (
            n_vectors < LANES
            or n_coordinates > MAX_COORDINATES
            or not _is_in_safe_range(max_distance, vectors.dtype)
        ):
            return None
        terms = _allocate_terms(n_vectors, (n_coordinates + 1) // 2, np.int32, WORST_SCORE)
        prefilter = _make_prefilter(origin[0], PROTOTYPE_RADIUS / math.sqrt(max_distance), terms)
        negated = prefilter._replace(scale=-prefilter.scale)
        workspace = allocate_int16_workspace(n_coordinates)
        return cls(prefilter, quantize_prototypes(vectors, negated, *workspace, terms))

    def get_stage(self) -> GridPrefilter:
        """Return the prefilter as the first stage of a `Cascade`."""
        return GridPrefilter(self.prefilter, self.rounding_error)

    def find_candidates(self, X: Array, n_candidates: int) -> tuple[Array, Array]:
        """Return `n_candidates` ids per row, and a lower bound on the distance to the rest."""
        ids, lower_bounds = np.empty((len(X), n_candidates), np.int32), np.empty(len(X))
        ranked = allocate_ranked_tiles(n_candidates, len(self.prefilter.terms), np.float32)
        scores = np.empty((LANES, n_candidates), np.float32)
        find_int16_candidates(
            X,
            self.prefilter,
            self.rounding_error,
            *allocate_int16_workspace(X.shape[1]),
            ranked,
            scores,
            ids,
            lower_bounds,
        )
        return ids, np.square(lower_bounds.clip(0) / float(self.prefilter.scale))


class Cascade:
    """Finds the nearest of the read-only `vectors` by prefilters, then the exact distance."""

    def __init__(self, vectors: Array, weights: Array, float32_prefilter: Prefilter) -> None:
        self._exact = ExactPrototypes(
            vectors, weights, as_readonly_contiguous(np.zeros(len(vectors), np.intp))
        )
        self._float32_prefilter = float32_prefilter
        self._workspaces: list[CascadeWorkspace] = []  # those not in use by any thread

    def find_winners(
        self,
        X: Array,
        int16: GridPrefilter | ShortlistPrefilter | None,
        spec: InputSpec | None,
        labels: Array,
    ) -> tuple[Array, int]:
        """Return the winner or its label for each row of `X`, and the result of `run_cascade`."""
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = self._allocate_workspace()
        winners = np.empty(len(X), np.intp)
        n_unresolved = run_cascade(
            X,
            spec,
            int16 or self._float32_prefilter,
            int16 is None,
            self._float32_prefilter,
            self._exact,
            labels,
            workspace,
            winners,
        )
        self._workspaces.append(workspace)
        return winners, n_unresolved

    def _allocate_workspace(self) -> CascadeWorkspace:
        vector = self._exact.vectors[0]
        n_coordinates, dtype = len(vector), vector.dtype
        block_size = LANES * max(_CACHE_BLOCK_BYTES // (LANES * vector.nbytes), 1)
        transformed = np.empty((block_size, n_coordinates), dtype)
        queue = np.zeros((2 * block_size, n_coordinates), dtype)
        return CascadeWorkspace(
            transformed,
            queue,
            as_readonly_contiguous(transformed),
            as_readonly_contiguous(queue),
            np.empty(len(queue), np.intp),
            np.empty(len(queue), np.intp),
            np.empty((len(queue), 1), dtype),
            np.empty((ROWS_PER_ITERATION, n_coordinates)),
            *allocate_int16_workspace(n_coordinates, self._exact.weights.shape[1]),
            allocate_tiles(1, self._float32_prefilter.terms.shape[1] - 1, np.float32),
            allocate_tiles(2, n_coordinates, dtype),
            allocate_tiles(1, 1, dtype),
        )
