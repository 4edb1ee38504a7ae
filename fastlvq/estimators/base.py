"""The base class of all estimators."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin, MetadataRequest

import fastlvq
from fastlvq.estimators.declaration import estimator, get_declared_parameters
from fastlvq.io.format import Contents, decode_contents, encode_contents
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import Model
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.constraints import check_parameter
from fastlvq.preprocessing.schema import are_feature_names
from fastlvq.preprocessing.table import Table
from fastlvq.preprocessing.validation import match_table

# The key under which the pickled state of a fitted estimator holds the contents of a model file.
_PICKLE_KEY = "fastlvq model"
_LINEAR_MAP_HINT = "Use a model with a linear map, such as GLVQ('matrix') or SoftLVQ()."
# Appended to the AttributeError for a missing method or attribute, to name estimators that have it.
_MISSING_ATTRIBUTE_HINTS = {
    "explain": "Use a classifier or a regressor.",
    "find_counterfactuals": "Use a prototype classifier, such as SoftLVQ or IOLVQ.",
    "find_exemplars": "Use a prototype model, such as SoftLVQ, IOLVQ or VectorQuantizer.",
    "feature_importances_": "Use CART or a prototype classifier, such as SoftLVQ or IOLVQ.",
    "prototype_table": "Use a prototype model, such as SoftLVQ, IOLVQ or VectorQuantizer.",
    "relevances_": "Use a prototype model. IOLVQ and SoftLVQ learn them.",
    "validation_errors_": "Use a prototype classifier, such as SoftLVQ or IOLVQ.",
    "pruning_path_": "Use CART or CARTRegressor.",
    "predict_jacobian": "Use SoftLVQRegressor.",
    "sample_indices_": "Use an editor, such as WilsonEditing.",
    "project": _LINEAR_MAP_HINT,
    "relevance_matrix_": _LINEAR_MAP_HINT,
}


def check_not_pipeline(model: Any, function_name: str) -> None:
    """Raise a TypeError if `model` is a pipeline, whose earlier steps would be ignored."""
    if hasattr(model, "steps"):
        raise TypeError(
            f"{function_name} takes an estimator of fastlvq, not a {type(model).__name__}. The "
            "estimator needs no scaler, encoder or imputer: fit it on the raw data, and select "
            "the scaling with its parameter scaling=."
        )


def get_public_class(model: Any) -> type:
    """Return the most derived public estimator class of which `model` is an instance."""
    for cls in type(model).__mro__:
        if issubclass(cls, Estimator) and getattr(fastlvq, cls.__name__, None) is cls:
            return cls
    raise TypeError(f"Expected an estimator of fastlvq, not a {type(model).__name__}.")


@estimator
class Estimator[AnyModel: Model](AutoRequestMixin, BaseEstimator):
    """A scikit-learn estimator for points and intervals.

    All fitted state is one immutable model, which ``fit`` assigns as its last step. So a call that
    fails or is interrupted changes nothing.
    """

    @cached_property
    def _model(self) -> AnyModel:
        """The fitted model. Assignment shadows this property, so it runs only before a fit."""
        raise NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with appropriate "
            "arguments before using this estimator."
        )

    if not TYPE_CHECKING:  # or mypy would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in _MISSING_ATTRIBUTE_HINTS and not hasattr(type(self), name):
                raise AttributeError(
                    f"{type(self).__name__} has no {name}. {_MISSING_ATTRIBUTE_HINTS[name]}"
                )
            return object.__getattribute__(self, name)  # raises the original error again

    def __getstate__(self) -> dict[str, Any]:
        # A fitted model is pickled in the file format, which is independent of internal names.
        attributes = dict(super().__getstate__())
        if attributes.pop("_model", None) is None:
            return attributes
        # skops stores a dict as JSON, whose keys cannot be tuples such as those of `costs`. So each
        # dict is pickled as a list of items, and replaced by None in `attributes`.
        dict_items = {
            name: list(value.items()) for name, value in attributes.items() if type(value) is dict
        }
        attributes |= dict.fromkeys(dict_items)
        contents = Contents(get_public_class(self).__name__, attributes, self._get_export_model())
        return {_PICKLE_KEY: encode_contents(contents), "dict_items": dict_items}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if _PICKLE_KEY in state:
            saved = state[_PICKLE_KEY]
            dicts = {name: dict(items) for name, items in state["dict_items"].items()}
            saved = saved | {"parameters": saved["parameters"] | dicts}
            contents = decode_contents(saved, "The pickled model")
            state = contents.parameters | {"_model": contents.model}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        # The model is immutable, so a copy shares it and skips the encoding of `__getstate__`.
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that scikit-learn routes to this estimator.

        Returns
        -------
        MetadataRequest
            Requests ``sample_weight``, ``groups``, ``X_val`` and ``y_val`` for each method that
            takes them, unless a call such as ``set_fit_request`` says otherwise.
        """
        requests = super().get_metadata_routing()
        requests.fit.add_auto_request(*requests.fit.requests.keys() & {"groups", "X_val", "y_val"})
        return requests

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of features seen in ``fit``, p."""
        return self._model.preprocessor.schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the features seen in ``fit``, if they are all strings."""
        if not are_feature_names(labels := self._get_feature_labels()):
            raise AttributeError(
                "feature_names_in_ requires training data with string column names."
            )
        return np.array(labels, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        # SHAP sets None on a copy of a model, so that the copy takes arrays without a warning.
        preprocessor, columns = self._model.preprocessor, None if names is None else list(names)
        if columns is not None and len(columns) != preprocessor.schema.n_features:
            raise ValueError(
                f"feature_names_in_ has {len(columns)} names; expected "
                f"{preprocessor.schema.n_features}."
            )
        schema = replace(preprocessor.schema, columns=columns)
        self._model = replace(self._model, preprocessor=replace(preprocessor, schema=schema))

    def _get_feature_labels(self) -> list[Any] | None:
        return self._model.preprocessor.schema.columns

    @property
    def n_bounds_(self) -> int:
        """1 if fitted on points, 2 if on intervals."""
        return self._model.preprocessor.schema.n_bounds

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The known categories of each categorical feature. A category's code is its index."""
        schema = self._model.preprocessor.schema
        columns = schema.columns or range(schema.n_features)
        features = schema.non_numeric_features.items()
        return {
            columns[index]: list(feature.categories)
            for index, feature in features
            if feature.has_codes
        }

    def _check_parameters(self) -> None:
        for name, (constraint, _) in get_declared_parameters(self).items():
            check_parameter(name, getattr(self, name), constraint)

    def _make_context(self) -> ExecutionContext:
        """Create the execution context from ``n_jobs``, ``random_state`` and ``verbose``."""
        seed = getattr(self, "random_state", None)
        return ExecutionContext(self.n_jobs, seed, self.verbose, type(self).__name__)

    def _validate_table(self, X: Any) -> Table:
        """Validate `X` against the schema of the training data, and return it as a table."""
        if isinstance(X, Table):
            return X
        return match_table(self._model.preprocessor.schema, type(self).__name__, X)

    def _get_export_model(self) -> AnyModel:
        """Return a self-contained model, for a file or for compiled code."""
        return self._model
