"""The public estimators, by family."""

import fastlvq


def _get_classes(names):
    return [getattr(fastlvq, name) for name in names.split()]


ONLINE = _get_classes("IOLVQ LVQ1 OLVQ1 LVQ2 LVQ21 LVQ3 DSM AdaptiveOLVQ")
NEAREST_PROTOTYPE = ONLINE + _get_classes("BatchLVQ1 KMeansClassifier FuzzyCMeansClassifier")
CLASSIFIERS = NEAREST_PROTOTYPE + _get_classes("SoftLVQ GLVQ KNNClassifier SymbolicKNN CART")
REGRESSORS = _get_classes("SoftLVQRegressor CARTRegressor KNNRegressor")
CLUSTERERS = _get_classes("VectorQuantizer FuzzyCMeans")
EDITORS = _get_classes(
    "WilsonEditing PartitionEditing Multiedit HartCondensing TomekLinks OneSidedSelection "
    "RepeatedEditing AllKNN NeighborhoodCleaning ReducedNN FastCondensing DROP3"
)
ESTIMATORS = (
    CLASSIFIERS
    + REGRESSORS
    + CLUSTERERS
    + EDITORS
    + _get_classes("IntervalScaler SymbolicEncoder MidpointsAndWidths")
)


def create_seeded(cls, **parameters):
    if "random_state" in cls().get_params():
        parameters = {"random_state": 0} | parameters
    return cls(**parameters)


def get_fitted_attributes(model):
    """Return the public fitted attributes of `model`."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}
