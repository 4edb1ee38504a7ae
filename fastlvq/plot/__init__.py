"""Plots of models. Each function takes matplotlib axes, or creates them, and returns them."""

from fastlvq.plot.confidence import reliability
from fastlvq.plot.curves import pruning_curve, relevances, validation_curve
from fastlvq.plot.inspection import explanation, importances
from fastlvq.plot.plane import regions, removed
from fastlvq.plot.predictions import predictions
from fastlvq.plot.profiles import profiles
from fastlvq.plot.projections import projection, relevance_matrix
from fastlvq.plot.studies import box_plots, critical_difference
from fastlvq.plot.tree import tree

__all__ = [
    "box_plots",
    "critical_difference",
    "explanation",
    "importances",
    "predictions",
    "profiles",
    "projection",
    "pruning_curve",
    "regions",
    "relevance_matrix",
    "relevances",
    "reliability",
    "removed",
    "tree",
    "validation_curve",
]
