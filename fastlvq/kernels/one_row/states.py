"""Fitted classifiers as named tuples, for compiled callers.

The tuples are flat, because ``prange`` does not support nested ones. So each repeats the fields of
`StateHeader` and of its other components, and the functions below reassemble those components.
"""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.neighbors.bvh import BVH
from fastlvq.kernels.online.codebook import MutableCodebook
from fastlvq.kernels.online.rules import Rule
from fastlvq.kernels.online.sweep import count_stale_tiles
from fastlvq.kernels.preprocessing.transform import RowTransform
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.tiles import GROUP_SIZE, allocate_tiles, locate_row, to_tiles

# A call keeps its workspace on the stack, so that threads can share a state. The smallest default
# thread stack is musl's, of 128 KiB; this limit leaves a quarter of it to the caller.
MAX_STACK_BYTES = 96 * 1024

# The indices of `counters`. A window that has received n entries writes the next at n modulo its
# size. What is *unmerged* has been learnt since the state was created or last merged.
(
    FINGERPRINT,  # identifies the model, whatever it has learnt
    CAPACITY,
    N_PROTOTYPES,
    STEP_COUNT,  # the position in the schedule of the rule
    N_CALIBRATION_ROWS,  # the rows behind `constants`
    N_NOVELTY_SCORES,
    N_RECENT_ROWS,
    N_DIGESTS,
    N_UNMERGED_ROWS,
    UNMERGED_STEPS,
    N_COUNTERS,
) = range(11)
# The columns of `NearestState.usage`: the identity of a prototype among the states of one model,
# the step of its last correct win, and the unmerged rows that it has won.
ID, LAST_WIN, UNMERGED_WINS, N_USAGE_COLUMNS = range(4)


class StateHeader(NamedTuple):
    """The leading fields of every state.

    Attributes
    ----------
    build : empty ndarray
        Its dtype contains the hash of the kernels' source. Numba's cache of a user's function is
        keyed by its argument types, so this makes the key depend on the kernels.
    raw_dtype_array, n_coordinates
        An empty array of the dtype that raw rows are cast to, and their length.
    transformed_dtype_array, sources, tables, transforms, limit, is_elementwise
        An empty array of the dtype of transformed rows, and the fields of their `RowTransform`.
    is_identity, allows_missing : bool
        Whether that transform is the identity; and whether NaN is a missing value, or invalid.
    support, imputations
        The table of `kernels.probabilities.support`, and raw rows to take missing values from.
    constants, class_terms
        As in `compute_probabilities`. `constants` is empty if the model gives probabilities itself.
    costs
        As in `minimize_expected_cost`.
    validation_novelty, has_typicality
        The reference of `compute_p_value`, followed by spare room; and whether the model has one.
    counters : int64 vector
        Indexed by the constants above.
    """

    build: Array
    raw_dtype_array: Array
    n_coordinates: int
    n_classes: int
    n_bounds: int
    transformed_dtype_array: Array
    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool
    is_identity: bool
    allows_missing: bool
    support: Array
    imputations: Array
    constants: Array
    class_terms: Array
    costs: Array
    validation_novelty: Array
    has_typicality: bool
    counters: Array


class LearningState(NamedTuple):
    """What a state needs to learn, besides its codebook. The arrays are empty if it cannot.

    Attributes
    ----------
    requested_counts : ndarray of shape (n_classes,)
        The number of prototypes that each class receives, and keeps.
    insertion_typicality : float
        A row with a lower p-value becomes a prototype.
    skips_repeated_rows : bool
        Whether a row whose hash is in the window `digests` is unfit for validation.
    usage : ndarray of shape (capacity, 3)
    moments : ndarray
        As in `update_calibration`.
    recent_novelty, recent_distances, recent_labels : ndarray
        Windows of the novelty scores, class distances and classes of rows before they were learnt.
    """

    requested_counts: Array
    insertion_typicality: float
    skips_repeated_rows: bool
    usage: Array
    moments: Array
    recent_novelty: Array
    recent_distances: Array
    recent_labels: Array
    digests: Array


class NearestState(NamedTuple):
    """A `StateHeader`, a `MutableCodebook` with spare capacity, a `Rule`, and a `LearningState`.

    A clusterer has no classes, and each label is the index of its prototype.
    """

    build: Array
    raw_dtype_array: Array
    n_coordinates: int
    n_classes: int
    n_bounds: int
    transformed_dtype_array: Array
    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool
    is_identity: bool
    allows_missing: bool
    support: Array
    imputations: Array
    constants: Array
    class_terms: Array
    costs: Array
    validation_novelty: Array
    has_typicality: bool
    counters: Array

    tiles: Array
    weights: Array
    label_tiles: Array
    labels: Array
    net_updates: Array
    variances: Array
    log_gamma: Array

    kind: int
    rate: float
    n_steps: int
    min_rate: float
    final_min_rate: float
    window: float
    epsilon: float
    stabilize: bool
    weights_by_class: bool
    shrinkage: float

    requested_counts: Array
    insertion_typicality: float
    skips_repeated_rows: bool
    usage: Array
    moments: Array
    recent_novelty: Array
    recent_distances: Array
    recent_labels: Array
    digests: Array

    scores: Array  # workspace
    stale: Array  # workspace


class MixtureState(NamedTuple):
    """A `StateHeader`, a tiled `Metric`, and the class of each prototype."""

    build: Array
    raw_dtype_array: Array
    n_coordinates: int
    n_classes: int
    n_bounds: int
    transformed_dtype_array: Array
    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool
    is_identity: bool
    allows_missing: bool
    support: Array
    imputations: Array
    constants: Array
    class_terms: Array
    costs: Array
    validation_novelty: Array
    has_typicality: bool
    counters: Array

    projection: Array
    prototypes: Array
    weights: Array
    local_maps: Array
    offsets: Array

    rank: int  # the row count of the projection, without the padding of its tiles
    labels: Array
    soft: bool


class NeighborsState(NamedTuple):
    """A `StateHeader`, a `BVH` of the stored rows, and the voting parameters."""

    build: Array
    raw_dtype_array: Array
    n_coordinates: int
    n_classes: int
    n_bounds: int
    transformed_dtype_array: Array
    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool
    is_identity: bool
    allows_missing: bool
    support: Array
    imputations: Array
    constants: Array
    class_terms: Array
    costs: Array
    validation_novelty: Array
    has_typicality: bool
    counters: Array

    tiles: Array
    ids: Array
    lower: Array
    upper: Array
    level_starts: Array

    labels: Array
    row_weights: Array  # empty if all weights are equal
    k: int
    by_distance: bool
    is_cosine: bool


class TreeState(NamedTuple):
    """A `StateHeader`, and the pruned tree's `RoutingTable`, `LeafProbabilities` and `answers`."""

    build: Array
    raw_dtype_array: Array
    n_coordinates: int
    n_classes: int
    n_bounds: int
    transformed_dtype_array: Array
    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool
    is_identity: bool
    allows_missing: bool
    support: Array
    imputations: Array
    constants: Array
    class_terms: Array
    costs: Array
    validation_novelty: Array
    has_typicality: bool
    counters: Array

    children: Array
    coordinates: Array
    thresholds: Array
    sets: Array
    successors: Array
    sides: Array

    starts: Array
    labels: Array
    probabilities: Array
    priors: Array
    majorities: Array
    prior_weights: Array

    answers: Array


# Not a `type` statement, since isinstance and get_args need the union itself.
State = NearestState | MixtureState | NeighborsState | TreeState


@inline
def count_used_tiles(state: NearestState) -> int:
    """Return the number of tiles that hold the prototypes of `state`."""
    return locate_row(state.tiles, state.counters[N_PROTOTYPES] - 1)[0] + 1


@inline
def get_codebook_and_rule(state: NearestState) -> tuple[MutableCodebook, Rule]:
    """Return the `MutableCodebook` of the prototypes in use, and the `Rule` of `state`."""
    tiles = state.tiles[: count_used_tiles(state)]
    labels = state.labels[: state.counters[N_PROTOTYPES]]
    codebook = MutableCodebook(
        tiles, state.weights, state.label_tiles, labels,
        state.net_updates, state.variances, state.log_gamma, state.n_bounds,
    )  # fmt: skip
    rule = Rule(
        state.kind, state.rate, state.n_steps, state.min_rate, state.final_min_rate,
        state.window, state.epsilon, state.stabilize, state.weights_by_class, state.shrinkage,
    )  # fmt: skip
    return codebook, rule


@inline
def get_metric(state: MixtureState) -> Metric:
    """Return the tiled `Metric` of `state`."""
    return Metric(
        state.projection, state.prototypes, state.weights, state.local_maps, state.offsets
    )


@inline
def get_row_transform(state: State) -> RowTransform:
    """Return the `RowTransform` of `state`."""
    return RowTransform(
        state.sources, state.tables, state.transforms, state.limit, state.is_elementwise
    )


def make_nearest_state(
    header: StateHeader, codebook: MutableCodebook, rule: Rule, learning: LearningState
) -> NearestState:
    """Create a state that takes ownership of the arrays of its arguments."""
    fields = header._asdict() | codebook._asdict() | rule._asdict() | learning._asdict()
    scores = allocate_tiles(GROUP_SIZE, len(codebook.vectors), codebook.vectors.dtype)
    scores.fill(np.inf)  # the sweep searches the unused tiles too, but never writes them
    stale = np.empty(count_stale_tiles(codebook), np.intp)
    state = NearestState(tiles=fields.pop("vectors"), **fields, scores=scores, stale=stale)
    check_stack_size(state)
    return state


def make_mixture_state(
    header: StateHeader,
    metric: Metric,
    labels: Array,
    soft: bool,
) -> MixtureState:
    """Create a state with a tiled copy of `metric`."""
    state = MixtureState(
        *header,
        projection=to_tiles(metric.projection, 0),
        prototypes=to_tiles(metric.prototypes, 0),
        weights=to_tiles(metric.weights, 0),
        local_maps=to_tiles(metric.local_maps, 0),
        offsets=to_tiles(metric.offsets[:, None], np.inf),  # padding lanes never win
        rank=len(metric.projection),
        labels=labels.copy(),
        soft=soft,
    )
    check_stack_size(state)
    return state


@inline
def get_bvh(state: NeighborsState) -> BVH:
    """Return the `BVH` of the stored rows of `state`."""
    return BVH(state.tiles, state.ids, state.lower, state.upper, state.level_starts)


def make_neighbors_state(
    header: StateHeader,
    bvh: BVH,
    labels: Array,
    row_weights: Array | None,
    k: int,
    by_distance: bool,
    is_cosine: bool,
) -> NeighborsState:
    """Create a state that predicts by a vote of the `k` nearest transformed rows in `bvh`."""
    if not 0 < k <= len(labels):
        raise ValueError(f"n_neighbors must be from 1 to the {len(labels):,} stored rows; got {k}.")
    state = NeighborsState(
        **header._asdict(),
        **bvh._asdict(),
        labels=np.array(labels, np.intp),
        row_weights=np.array([] if row_weights is None else row_weights, np.float64),
        k=int(k),
        by_distance=by_distance,
        is_cosine=is_cosine,
    )
    check_stack_size(state)
    return state


def count_stack_bytes(state: StateHeader | State) -> int:
    """Return the maximum stack workspace of one call, in bytes, in Numba or in exported C."""
    n_transformed = len(state.sources)
    n_bytes = state.transformed_dtype_array.itemsize * n_transformed + 8 * state.n_classes
    raw_bytes = state.raw_dtype_array.itemsize * state.n_coordinates
    if not state.is_identity:
        n_bytes += raw_bytes + 8 * n_transformed
    if len(state.imputations):
        n_bytes += raw_bytes + 8 * state.n_classes
    if isinstance(state, NearestState):
        n_bytes += 8 * state.n_classes
    if isinstance(state, MixtureState):
        n_bytes += 4 * (state.offsets.size + state.prototypes.shape[1] + state.n_classes)
    if isinstance(state, NeighborsState):
        n_bytes += 16 * state.k + 24 * state.n_classes
    return n_bytes


def check_stack_size(state: StateHeader | State) -> None:
    """Raise a ValueError if one call would exceed `MAX_STACK_BYTES`."""
    check_stack_bytes(count_stack_bytes(state))


def check_stack_bytes(n_bytes: int) -> None:
    """Raise a ValueError if `n_bytes` exceeds `MAX_STACK_BYTES`."""
    if n_bytes > MAX_STACK_BYTES:
        raise ValueError(
            f"One row of this model needs {n_bytes:,} bytes of stack, above the limit of "
            f"{MAX_STACK_BYTES:,}. Use fewer features, classes or prototypes, or call predict."
        )
