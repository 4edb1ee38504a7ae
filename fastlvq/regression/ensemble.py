"""Assemble trained mixtures into the arrays of a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlvq.cluster.kmeans import move_centres, sum_residuals
from fastlvq.inspection.descriptions import compute_medians, describe_rows
from fastlvq.kernels.regression.mixture import fill_row_responsibilities
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.local_mixture import MixtureEnsemble, PrototypeDescription
from fastlvq.models.regressor import decode_outputs
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly
from fastlvq.regression.additive import AdditiveModel
from fastlvq.regression.parameters import MixtureParameters

_SAMPLE_ROWS_PER_PROTOTYPE = 300  # enough to estimate its centre and its error
_PRIOR_ROWS = 10  # a prototype's error is shrunk towards the mean by this many pseudo-rows
_MIN_CENTRE_ROWS = 3  # the mean of fewer rows would reveal them


class Member(NamedTuple):
    """A `mixture` that was fitted to the residuals of an `additive` model, on the `rows`."""

    mixture: MixtureParameters
    additive: AdditiveModel
    rows: Array

    def predict(self, X: Array) -> Array:
        """Return the outputs for the rows `X`."""
        return self.mixture.predict(X) + self.additive.predict(X)


def assemble_member(member: Member, dataset: Dataset) -> MixtureEnsemble:
    """Return the ensemble of one `member`, whose local models include its linear terms."""
    mixture, (ramps, coefficients), rows = member
    n_prototypes, n_coordinates = len(mixture.values), mixture.n_coordinates
    sample = dataset.select_rows(
        rows[subsample_evenly(len(rows), _SAMPLE_ROWS_PER_PROTOTYPE * n_prototypes)]
    )
    tiles, weights = mixture.tiles, sample.get_relative_weights()
    responsibilities = allocate_tiles(sample.n_rows, len(tiles), np.float64)
    workspace = allocate_tiles(len(tiles), 1, np.float64)
    fill_row_responsibilities(tiles, sample.X, workspace, responsibilities)
    responsibilities = responsibilities.reshape(sample.n_rows, -1)[:, :n_prototypes]

    errors = np.abs(member.predict(sample.X) - sample.continuous_target.outputs)
    mean_errors = weights @ errors / sample.n_rows
    relative_errors = (errors / np.where(mean_errors > 0, mean_errors, 1)).mean(axis=1)
    error_scales = ((weights * relative_errors) @ responsibilities + _PRIOR_ROWS) / (
        weights @ responsibilities + _PRIOR_ROWS
    )

    winners, origins = responsibilities.argmax(axis=1), np.zeros((n_prototypes, n_coordinates))
    centres = move_centres(origins, sum_residuals(sample.X, origins, winners, sample.weights), 1)
    counts = np.bincount(winners, minlength=n_prototypes)
    centres[counts < _MIN_CENTRE_ROWS] = centres[counts.argmax()]

    merged = replace(mixture, values=mixture.model_values.copy())
    slopes = coefficients[1 : 1 + n_coordinates]
    merged.local_models[:, :, 0] += coefficients[0] + mixture.values[:, :n_coordinates] @ slopes
    merged.local_models[:, :, 1:] += slopes.T
    all_ramps = np.hstack([ramps, coefficients[1 + n_coordinates :]])
    return MixtureEnsemble(merged.values[None], all_ramps, error_scales[None], centres[None])


def merge_ensembles(ensembles: list[MixtureEnsemble]) -> MixtureEnsemble:
    """Return the mean of `ensembles`, whose ramps differ only in their coefficients."""
    parameters, ramps, error_scales, centres = zip(*ensembles, strict=True)
    mean_ramps = ramps[0] + np.mean(np.subtract(ramps, ramps[0]), axis=0)
    return MixtureEnsemble(
        np.concatenate(parameters),
        mean_ramps,
        np.concatenate(error_scales),
        np.concatenate(centres),
    )


def describe_prototypes(ensemble: MixtureEnsemble, data: TrainingData) -> PrototypeDescription:
    """Describe the training rows that are nearest to each prototype's centre."""
    sample, centres = data.summary_rows, ensemble.centres.reshape(-1, ensemble.centres.shape[2])
    assert sample is not None
    target = sample.continuous_target
    winners = Index(centres).find_winners(data.preprocessor.transform_rows(sample.X, True))
    counts = np.bincount(winners, minlength=len(centres))
    values = decode_outputs(target.schema, target.outputs.copy())
    arrays = (
        compute_medians(values, winners, len(centres)),
        *describe_rows(data.preprocessor.schema, sample.X, winners, len(centres)),
    )
    return PrototypeDescription(
        np.rint(counts * data.dataset.n_rows / sample.n_rows),
        *(np.where(counts[:, None] > 1, array, np.nan) for array in arrays),
    )
