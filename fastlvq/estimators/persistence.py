"""Save and load estimators."""

import os
from typing import Any, get_args

import numpy as np

import fastlvq
from fastlvq.estimators.base import Estimator, check_not_pipeline, get_public_class
from fastlvq.estimators.declaration import get_declared_parameters
from fastlvq.estimators.initialization import is_labelled, make_init_table
from fastlvq.io.format import Contents, read_model, write_model
from fastlvq.models.base import Model, check_invariant
from fastlvq.preprocessing.costs import as_cost_mapping
from fastlvq.preprocessing.schema import Schema


def _serialize_init(init: Any, schema: Schema) -> Any:
    """Return `init` with fitted models and data frames converted to arrays."""
    if hasattr(init, "fit"):
        return make_init_table(init, schema).values[:], getattr(init, "prototype_labels_", None)
    if is_labelled(init):
        vectors, labels = init
        labels = None if labels is None else np.asarray(labels)
        return make_init_table(vectors, schema).values[:], labels
    return make_init_table(init, schema).values[:] if hasattr(init, "columns") else init


def _get_model_class(estimator_class: type) -> Any:
    """Return the model class that `estimator_class` declares, as in ``Estimator[TreeModel]``."""
    bases = (
        base for cls in estimator_class.__mro__ for base in vars(cls).get("__orig_bases__", ())
    )
    return next(argument for base in bases for argument in get_args(base))


def _serialize_parameters(
    fitted_estimator: Any, estimator_class: type, model: Model
) -> dict[str, Any]:
    """Return the parameters that `estimator_class` declares, as values that a file can store."""
    parameters = {
        name: getattr(fitted_estimator, name)
        for name in sorted(get_declared_parameters(estimator_class))
    }
    if hasattr(parameters.get("init"), "scaling_") and parameters["scaling"] in ("auto", "mixed"):
        # The scaling came from the fitted model in `init`, of which the file keeps only arrays.
        parameters["scaling"] = fitted_estimator.scaling_
    if "init" in parameters:
        parameters["init"] = _serialize_init(parameters["init"], model.preprocessor.schema)
    if "costs" in parameters:
        parameters["costs"] = as_cost_mapping(parameters["costs"])
    if not isinstance(parameters.get("cv"), int | np.integer | None):
        # A file cannot store a splitter, which is code, so it stores the number of folds.
        parameters["cv"] = max(fitted_estimator.n_folds_, 2)
    return parameters


def save(model: Estimator[Any], path: str | os.PathLike[str]) -> None:
    """Save a fitted estimator, with all the state that it needs to resume training exactly.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this library. An instance of a user-defined subclass is saved as
        the estimator that it derives from, since a file contains no code.
    path : str or path
        The file to write. No suffix is appended; ``.npz`` is conventional. If the call fails, an
        existing file is unchanged.
    """
    check_not_pipeline(model, "save")
    estimator_class = get_public_class(model)
    model._check_parameters()  # invalid parameters would give a file that `load` rejects
    fitted_model = model._get_export_model()
    write_model(
        path,
        Contents(
            estimator_class.__name__,
            _serialize_parameters(model, estimator_class, fitted_model),
            fitted_model,
        ),
    )


def load(path: str | os.PathLike[str]) -> Any:
    """Load an estimator that `save` wrote, in this or any earlier release.

    The file contains no pickle, and loading it executes no code.

    Parameters
    ----------
    path : str or path
        The file to read. A ValueError gives the reason if it is truncated, not a fastlvq model,
        inconsistent, oversized or of a newer format.

    Returns
    -------
    estimator
    """
    name, parameters, fitted_model = read_model(path)
    try:
        estimator_class = getattr(fastlvq, name)
        check_invariant(isinstance(estimator_class, type), f"there is no estimator called {name!r}")
        check_invariant(
            isinstance(fitted_model, _get_model_class(estimator_class)),
            f"the stored model type does not match the estimator {name}",
        )
        model = estimator_class(**parameters)
        model._check_parameters()
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is inconsistent: {error}.") from error
    model._model = fitted_model
    return model
