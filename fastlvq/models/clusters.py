"""Fitted models whose prototypes have no labels."""

from dataclasses import dataclass, replace

import numpy as np

from fastlvq.kernels.cluster.fuzzy import TILES_PER_BLOCK, run_fuzzy_pass
from fastlvq.kernels.one_row.states import NearestState
from fastlvq.kernels.online.relevance import SHRINKAGE
from fastlvq.kernels.runtime.arrays import as_kernel_weights, as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.models.base import check_invariant
from fastlvq.models.codebook import PrototypeModel
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.states import make_frozen_state, make_state_header
from fastlvq.models.stream import StreamState
from fastlvq.models.support import NO_SUPPORT
from fastlvq.preprocessing.table import Table


@dataclass(frozen=True, eq=False)
class ClusterModel(PrototypeModel[Prototypes]):
    """Cluster centres, and the `assignments` of the rows of the last training call."""

    assignments: Array

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        self.codebook.validate(len(self.preprocessor.sources))

    def make_kernel_state(self) -> NearestState:
        """Copy the model into the state that `fastlvq.kernels.apply_one` takes."""
        centres = replace(self.codebook, labels=np.arange(len(self.codebook.labels)))
        return make_frozen_state(make_state_header(self.preprocessor, 0, NO_SUPPORT, None), centres)


@dataclass(frozen=True, eq=False)
class QuantizerModel(ClusterModel):
    """Centres that were learnt online, in `n_steps` steps."""

    n_steps: int
    stream: StreamState

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        check_invariant(
            not self.codebook.relevances.size, "relevances must be empty in a quantizer"
        )


@dataclass(frozen=True, eq=False)
class FuzzyModel(ClusterModel):
    """Fuzzy c-means centres, the training memberships, and the objective of each iteration."""

    fuzzifier: float
    training_memberships: Array
    objectives: Array

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        check_invariant(self.fuzzifier > 1, f"fuzzifier is {self.fuzzifier}; expected more than 1")

    def compute_memberships(self, table: Table, n_jobs: int | None) -> Array:
        """Return the membership of each row of `table` in each cluster."""

        def fill(rows: Array, out: Array) -> None:
            compute_fuzzy_sums(self.codebook, rows, None, self.fuzzifier, out)

        return self._map_table(
            table, n_jobs, fill, self.preprocessor.dtype, len(self.codebook.labels)
        )


def compute_fuzzy_sums(
    centres: Prototypes, X: Array, weights: Array | None, fuzzifier: float, memberships: Array
) -> Array:
    """Call `run_fuzzy_pass` on one row range `X`, and return its sums and objective in one array.

    The kernel fills `memberships` or, if that is empty, accumulates its ``sums`` in ``result[0]``
    and its ``squared_sums`` in ``result[1]``. The objective is at ``result[1, 0, -1]``.
    """
    n_centres, n_coordinates = centres.vectors.shape
    workspace_shapes = (
        (TILES_PER_BLOCK, n_coordinates),
        (TILES_PER_BLOCK, n_centres + 1),
        (n_centres, TILES_PER_BLOCK),
    )
    tiles, membership_tiles, weight_tiles = (
        allocate_tiles(n_tiles, n_columns, X.dtype) for n_tiles, n_columns in workspace_shapes
    )
    result = np.zeros((2, n_centres, n_coordinates + 1))
    model_arguments = (
        as_readonly_contiguous(centres.vectors),
        as_readonly_contiguous(centres.relevances),
        float(fuzzifier),
    )
    result[1, 0, -1] = run_fuzzy_pass(
        X,
        as_kernel_weights(weights),
        *model_arguments,
        tiles,
        membership_tiles,
        weight_tiles,
        memberships,
        result[0],
        result[1],
    )
    return result


def remove_shrinkage(weights: Array) -> Array:
    """Recover λ, with product 1, from the distance `weights` of adaptive fuzzy c-means."""
    return weights - SHRINKAGE / (1 + SHRINKAGE) * weights.mean(axis=1, keepdims=True)
