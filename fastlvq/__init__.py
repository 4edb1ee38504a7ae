"""Fast prototype classifiers and regressors for point and interval data."""

# Imports are lazy so that a host can use the kernels without importing scikit-learn.
lazy from fastlvq import datasets, distributed, embed, io, kernels, plot, study
lazy from fastlvq.embed.export import export_c
lazy from fastlvq.estimators.batch import BatchLVQ1, FuzzyCMeansClassifier, KMeansClassifier
lazy from fastlvq.estimators.cart import CART, CARTRegressor
lazy from fastlvq.estimators.classical import DSM, LVQ1, LVQ2, LVQ3, LVQ21, OLVQ1, AdaptiveOLVQ
lazy from fastlvq.estimators.clusterers import FuzzyCMeans, VectorQuantizer
lazy from fastlvq.estimators.editors.cleaning import (
    AllKNN,
    Multiedit,
    NeighborhoodCleaning,
    PartitionEditing,
    RepeatedEditing,
    TomekLinks,
    WilsonEditing,
)
lazy from fastlvq.estimators.editors.condensing import (
    DROP3,
    FastCondensing,
    HartCondensing,
    OneSidedSelection,
    ReducedNN,
)
lazy from fastlvq.estimators.editors.label_errors import find_label_errors
lazy from fastlvq.estimators.gradient import GLVQ, SoftLVQ
lazy from fastlvq.estimators.iolvq import IOLVQ
lazy from fastlvq.estimators.neighbors import KNNClassifier, SymbolicKNN
lazy from fastlvq.estimators.neighbors_regressor import KNNRegressor
lazy from fastlvq.estimators.persistence import load, save
lazy from fastlvq.estimators.soft_regressor import SoftLVQRegressor
lazy from fastlvq.estimators.transformers import IntervalScaler, MidpointsAndWidths, SymbolicEncoder
lazy from fastlvq.io.states import load_kernel_state
lazy from fastlvq.symbolic.aggregation import aggregate
lazy from fastlvq.symbolic.intervals import as_intervals

__version__ = "0.1.0.dev0"

__all__ = [
    "CART",
    "DROP3",
    "DSM",
    "GLVQ",
    "IOLVQ",
    "LVQ1",
    "LVQ2",
    "LVQ3",
    "LVQ21",
    "OLVQ1",
    "AdaptiveOLVQ",
    "AllKNN",
    "BatchLVQ1",
    "CARTRegressor",
    "FastCondensing",
    "FuzzyCMeans",
    "FuzzyCMeansClassifier",
    "HartCondensing",
    "IntervalScaler",
    "KMeansClassifier",
    "KNNClassifier",
    "KNNRegressor",
    "MidpointsAndWidths",
    "Multiedit",
    "NeighborhoodCleaning",
    "OneSidedSelection",
    "PartitionEditing",
    "ReducedNN",
    "RepeatedEditing",
    "SoftLVQ",
    "SoftLVQRegressor",
    "SymbolicEncoder",
    "SymbolicKNN",
    "TomekLinks",
    "VectorQuantizer",
    "WilsonEditing",
    "aggregate",
    "as_intervals",
    "datasets",
    "distributed",
    "embed",
    "export_c",
    "find_label_errors",
    "io",
    "kernels",
    "load",
    "load_kernel_state",
    "plot",
    "save",
    "study",
]
