"""Check that a plot function supports the estimator that it is given."""

from typing import Any, NamedTuple

from fastlvq.estimators.base import Estimator, check_not_pipeline


class EstimatorRequirement(NamedTuple):
    """The `attributes` that an estimator's class must have, and a `description` for errors."""

    attributes: list[str]
    description: str


CLASSIFIER = EstimatorRequirement(["predict", "classes_"], "a classifier of fastlvq")
PROTOTYPE_CLASSIFIER = EstimatorRequirement(
    ["prototype_labels_"], "a prototype classifier, such as SoftLVQ() or GLVQ('matrix')"
)
HAS_IMPORTANCES = EstimatorRequirement(["feature_importances_"], "a prototype classifier or a CART")
REGRESSOR = EstimatorRequirement(["predict_interval"], "a regressor of fastlvq")
TREE = EstimatorRequirement(["pruning_path_"], "a CART or a CARTRegressor")
EDITOR = EstimatorRequirement(["sample_indices_"], "an editor, such as WilsonEditing()")


def get_fitted_model(estimator: Any, function_name: str, requirement: EstimatorRequirement) -> Any:
    """Return the fitted model of `estimator`, or raise TypeError if it fails `requirement`."""
    check_not_pipeline(estimator, function_name)
    has_attributes = all(hasattr(type(estimator), name) for name in requirement.attributes)
    if not (isinstance(estimator, Estimator) and has_attributes):
        raise TypeError(
            f"{function_name} takes {requirement.description}, not a {type(estimator).__name__}."
        )
    return estimator._model
