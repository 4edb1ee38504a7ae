"""The parameters that each metric learns, their learning rates, and the training noise.

The constants were tuned together, on the data that docs/softlvq.md lists.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlvq.gradient.adam import ParameterGroup, ParameterGroups
from fastlvq.kernels.gradient.monotone_transform import MonotoneTransform
from fastlvq.kernels.runtime.jit import Array


class _GroupHyperparameters(NamedTuple):
    """A pair for each parameter group: the learning rate, and the decay towards initial values.

    Each rate is multiplied by the global learning rate and by the scale of its parameter.
    """

    prototypes: tuple[float, float]
    maps: tuple[float, float]
    shared_log_weights: tuple[float, float]
    local_log_weights: tuple[float, float]
    offsets: tuple[float, float] = (0, 0)
    log_slopes: tuple[float, float] = (0, 0)


_GLVQ_HYPERPARAMETERS = _GroupHyperparameters(
    prototypes=(1.3, 0), maps=(0.5, 0), shared_log_weights=(3, 0.03), local_log_weights=(1, 0.03)
)
_SOFT_HYPERPARAMETERS = _GroupHyperparameters(
    prototypes=(1.6, 0),
    maps=(0.25, 0.02),
    shared_log_weights=(1.4, 0.01),
    local_log_weights=(2.8, 0.04),
    offsets=(0.5, 0),
    log_slopes=(0.65, 0.12),
)
# With more rows than this, SoftLVQ's weight decay is multiplied by `_FULL_DECAY_ROWS` / n_rows,
# because it acts as a prior, whose influence decreases with the amount of data.
_FULL_DECAY_ROWS = 4000
# Beyond this many coordinates, SoftLVQ learns its projection faster and local relevances slower.
_HIGH_DIMENSION_THRESHOLD = 256
# SoftLVQ's initial relevances scale `typical_squared_distance` to this cost, in bits of likelihood.
# It is small, so that the mixture components start wide.
_INITIAL_COST_BITS = 0.3

# The scales of the two additive noise terms, and the probability of swapping a feature.
_GAUSSIAN_NOISE, _RESIDUAL_NOISE, _SWAP_PROBABILITY = 0.05, 0.36, 0.025
# In few dimensions rows are dense, and noise only blurs the class boundaries. At this dimension,
# the variance of the Gaussian noise and the swap probability are halved.
_HALF_NOISE_DIMENSION = 8
_FULL_NOISE_ROWS_PER_COORDINATE = 80  # wide data needs more rows before the noise may fade
# The target of rows * coordinates in the precomputed noise table.
_NOISE_TABLE_VALUES = 50_000


@dataclass(frozen=True)
class MetricForm:
    """The parameters that a distance learns.

    Attributes
    ----------
    shared_relevances, local_relevances : bool
        A weight for each coordinate: one set for all prototypes, and one set for each.
    shared_map, local_maps : bool
        A linear map for all prototypes, or one for each.
    keeps_coordinates : bool
        Whether prototypes have the input coordinates, or only those of the shared map.
    """

    shared_relevances: bool = False
    local_relevances: bool = False
    shared_map: bool = False
    local_maps: bool = False
    keeps_coordinates: bool = True

    @property
    def has_map(self) -> bool:
        """Whether there is a shared or a local linear map."""
        return self.shared_map or self.local_maps

    @property
    def is_isotropic(self) -> bool:
        """Whether all coordinates have the same weight."""
        return not (self.shared_relevances or self.has_map)


def make_parameter_groups(
    form: MetricForm,
    prototypes: Array,
    initial_map: Array,
    offsets: Array,
    transform: MonotoneTransform,
    typical_squared_distance: float,
    learning_rate: float,
    n_rows: int,
    *,
    is_soft: bool,
) -> ParameterGroups:
    """Return the parameter groups, for rows about `typical_squared_distance` from their prototypes.

    `initial_map` initializes the shared linear map, or each local one.
    """
    n_prototypes, n_coordinates = prototypes.shape
    hyperparameters = _SOFT_HYPERPARAMETERS if is_soft else _GLVQ_HYPERPARAMETERS
    projection, local_maps = initial_map, np.empty((n_prototypes, 0))
    if form.local_maps:
        projection, local_maps = initial_map[:0], np.tile(initial_map.ravel(), (n_prototypes, 1))
    initial_log_weight = np.log2(_INITIAL_COST_BITS / typical_squared_distance) if is_soft else 0.0

    decay_factor = min(_FULL_DECAY_ROWS / n_rows, 1) if is_soft else 1

    def make_group(
        values: Array, rate_and_decay: tuple[float, float], learning_rate_scale: float = 1
    ) -> ParameterGroup:
        relative_rate, decay = rate_and_decay
        return ParameterGroup(
            values, learning_rate * relative_rate * learning_rate_scale, decay * decay_factor
        )

    dimension_factor = max(n_coordinates / _HIGH_DIMENSION_THRESHOLD, 1) ** 0.5 if is_soft else 1
    map_rate_scale = dimension_factor / initial_map.shape[1] ** 0.5
    prototype_rate_scale = (typical_squared_distance / n_coordinates) ** 0.5
    return ParameterGroups(
        projection=make_group(projection, hyperparameters.maps, map_rate_scale),
        prototypes=make_group(prototypes, hyperparameters.prototypes, prototype_rate_scale),
        local_log_weights=make_group(
            np.zeros((n_prototypes, n_coordinates)),
            hyperparameters.local_log_weights,
            form.local_relevances / dimension_factor,
        ),
        local_maps=make_group(local_maps, hyperparameters.maps, map_rate_scale),
        offsets=make_group(offsets, hyperparameters.offsets),
        shared_log_weights=make_group(
            np.full(n_coordinates, initial_log_weight),
            hyperparameters.shared_log_weights,
            form.shared_relevances or is_soft,
        ),
        log_slopes=make_group(np.log2(transform.slopes), hyperparameters.log_slopes),
    )


def compute_noise_factor(n_rows: int, n_coordinates: int) -> float:
    """Return the factor of SoftLVQ's noise which, like weight decay, fades with more rows."""
    full_noise_rows = max(_FULL_DECAY_ROWS, _FULL_NOISE_ROWS_PER_COORDINATE * n_coordinates)
    return min(full_noise_rows / n_rows, 1) ** 0.5


def make_noise(
    residuals: Array,
    standard_deviations: Array,
    feature_indices: Array,
    strength: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the additive noise and the swap masks of `BatchSource`, which smooth class boundaries.

    The noise mixes a Gaussian scaled by `standard_deviations` with sums of the `residuals` between
    rows and their prototypes. A swap mask selects the features that a row takes from another row,
    which keeps the model from relying on a single feature. `feature_indices` has the input feature
    of each coordinate, so that a category or an interval is swapped as a whole.
    """
    n_coordinates, dtype = residuals.shape[1], residuals.dtype
    if not strength:
        return np.zeros((1, n_coordinates), dtype), np.zeros((0, n_coordinates), dtype)
    shape = int(np.clip(_NOISE_TABLE_VALUES // n_coordinates, 256, 2048)), n_coordinates
    signs = rng.choice([-0.5, 0.5], (4, shape[0], 1)).astype(dtype)
    residual_noise = sum(
        sign * residuals[rng.integers(len(residuals), size=shape[0])] for sign in signs
    )
    dimension_factor = n_coordinates**2 / (n_coordinates**2 + _HALF_NOISE_DIMENSION**2)
    gaussian_noise = rng.standard_normal(shape, dtype) * standard_deviations
    noise = strength * (
        _RESIDUAL_NOISE * residual_noise + _GAUSSIAN_NOISE * dimension_factor**0.5 * gaussian_noise
    )
    swap_masks = (
        rng.random((shape[0], feature_indices.max() + 1), dtype)
        < _SWAP_PROBABILITY * dimension_factor * strength
    )
    return noise.astype(dtype), swap_masks[:, feature_indices].astype(dtype)
