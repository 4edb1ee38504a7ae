"""Load a model for compiled code, without importing scikit-learn."""

import os

import numpy as np

from fastlvq.io.format import read_model
from fastlvq.kernels.one_row.states import State
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.models.clusters import ClusterModel
from fastlvq.models.neighbors import NeighborsModel
from fastlvq.models.regressor import Regressor
from fastlvq.models.tree import TreeModel
from fastlvq.models.voters import Voting
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.constraints import allow_integers, check_parameter


def load_kernel_state(path: str | os.PathLike[str]) -> tuple[State, Array]:
    """Read a saved model as the state that the functions of `fastlvq.kernels` take.

    Parameters
    ----------
    path : str or path
        A file written by `fastlvq.save`.

    Returns
    -------
    state : named tuple
        The same as the model's ``kernel_state()``.
    classes : ndarray
        The class label of each predicted index or, for a regressor, the name of each value.
    """
    name, parameters, model = read_model(path)
    if name == "KNNClassifier" and isinstance(model, NeighborsModel):
        check_parameter("n_neighbors", parameters.get("n_neighbors"), allow_integers(1))
        voting = Voting(parameters["n_neighbors"], parameters.get("weights") == "distance")
        return model.make_kernel_state(voting, ExecutionContext(1, None, 0, name)), model.classes
    if isinstance(model, Regressor):
        return model.make_kernel_state(), np.array(model.target.get_column_names(), object)
    if isinstance(model, ClusterModel):
        return model.make_kernel_state(), np.arange(len(model.codebook.labels))
    if not isinstance(model, ClassifierModel | TreeModel):
        raise ValueError(
            "Only prototype classifiers, KNNClassifier, trees, regressors and clusterers have "
            "a kernel state."
        )
    return model.make_kernel_state(), model.classes
