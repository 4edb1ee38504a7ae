"""Compare classifiers on the same splits, with significance tests."""

from fastlvq.study.protocol import compare
from fastlvq.study.ranking import Ranking, compare_sets
from fastlvq.study.results import Comparison

__all__ = ["Comparison", "Ranking", "compare", "compare_sets"]
