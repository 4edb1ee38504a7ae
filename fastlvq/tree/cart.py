"""Train a tree: preprocess the table, grow the tree, and select a subtree."""

from dataclasses import dataclass, replace

import numpy as np

from fastlvq.kernels.preprocessing.encodings import CLAMP, PHASE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.leaves import MISCLASSIFIED, get_missing_sentinel
from fastlvq.kernels.tree.nodes import GrowthLimits, Tree, TreeTrainingRows
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.splits import SUFFICIENT_VALIDATION_ROWS
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.support import Support
from fastlvq.models.tree import (
    PrunedTree,
    PruningPath,
    TreeModel,
    count_categories,
    make_routing_table,
    route_rows,
)
from fastlvq.models.tree_probabilities import ClassWeights
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.encodings import Encoding
from fastlvq.preprocessing.fitting import RawRows, add_derived_features
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS
from fastlvq.tree import pruning
from fastlvq.tree.folds import FoldFactory, make_grouped_folds
from fastlvq.tree.growth import TreeBuilder, make_kernel_rows
from fastlvq.tree.pruning import FoldScore, score_tree

# The number of folds that calibrate a tree that has no validation rows or cross-validation folds.
_CALIBRATION_FOLDS = 5
# The maximum row count for those folds. With more rows, one small auxiliary tree is grown instead.
_CALIBRATION_ROWS = 2000
# The auxiliary tree is grown and tested on a sample of twice this fraction of the rows, or of twice
# `_CALIBRATION_ROWS` if that is more.
_CALIBRATION_FRACTION = 0.02


@dataclass(frozen=True)
class TreePreprocessorFitter(PreprocessorFitter):
    """Leaves values and codes unchanged; missing and unknown ones become the missing sentinel."""

    def fit(self, raw: RawRows, n_jobs: int | None) -> Preprocessor:
        """Return the preprocessor of the `raw` rows."""
        schema, derived = raw.schema, raw.derive_features(PHASE)

        def make_identities(count: int) -> PiecewiseLinear:
            fill_values = np.full(count, get_missing_sentinel(raw.rows))
            return PiecewiseLinear.from_affine(np.zeros(count), np.ones(count), fill_values)

        preprocessor = Preprocessor.from_elementwise(
            schema, make_identities(schema.n_features), schema.dtype, MAGNITUDE_LIMITS[schema.dtype]
        )
        # Splits on sets of hashed categories would overfit, so those share one code.
        clamps = {
            index: Encoding(CLAMP, np.array([0.0, len(feature.categories)]))
            for index, feature in schema.non_numeric_features.items()
            if len(feature.hashes)
        }
        preprocessor = replace(preprocessor, had_missing=raw.has_missing, encodings=clamps)
        return add_derived_features(preprocessor, derived, make_identities(len(derived)))


@dataclass(frozen=True, eq=False)
class _GrowthConfig:
    limits: GrowthLimits
    n_codes: Array
    costs: Array
    n_jobs: int | None

    def make_rows(self, dataset: Dataset) -> TreeTrainingRows:
        return make_kernel_rows(dataset, self.n_codes, self.costs, self.limits.entropy)

    def grow_trees(
        self, dataset: Dataset, folds: list[FoldFactory], progress_callback: ProgressCallback
    ) -> tuple[Tree, list[FoldScore]]:
        builder = TreeBuilder(self.make_rows(dataset), dataset.n_classes, self.limits, self.n_jobs)
        return builder.grow_trees(
            folds, lambda tree, fold: score_tree(tree, builder.rows, fold()[1]), progress_callback
        )

    def compute_score(self, tree: Tree, dataset: Dataset) -> FoldScore:
        return score_tree(tree, self.make_rows(dataset), np.ones(dataset.n_rows, bool))


def train_tree(
    data: TrainingData,
    limits: GrowthLimits,
    folds: list[FoldFactory],
    margin: float | None,
    context: ExecutionContext,
) -> TreeModel:
    """Return the smallest tree whose error is within `margin` standard errors of the minimum.

    The errors are estimated on the validation rows of `data`, or else on the `folds`. If `margin`
    is None, the tree is not pruned.
    """
    dataset, validation = data.dataset, data.validation
    config = _GrowthConfig(limits, count_categories(data.preprocessor), data.costs, context.n_jobs)
    has_error_estimates, n_folds = bool(folds or validation), len(folds)
    if not has_error_estimates and dataset.n_rows <= _CALIBRATION_ROWS:
        folds = make_sufficient_folds(dataset)
    n_rows = dataset.n_rows + sum(np.count_nonzero(fold()[0]) for fold in folds)
    with context.track_progress(int(n_rows), "row") as progress_callback:
        tree, scores = config.grow_trees(dataset, folds, progress_callback)
    alphas = pruning.compute_split_alphas(tree.nodes)
    path = pruning.compute_pruning_path(tree.nodes, alphas)

    if validation:
        scores = [config.compute_score(tree, validation)]
    if scores:
        errors = pruning.average_errors(path, scores, are_folds=not validation)
        accuracies = pruning.compute_accuracies(errors)
        if has_error_estimates:
            weights = (validation or dataset).get_row_weights()
            path = pruning.add_error_estimates(path, errors, scores, weights)
    leaves = route_rows(make_routing_table(tree), dataset.X)
    leaf_weights = ClassWeights.from_rows(leaves, dataset.y, dataset.weights, dataset.n_classes)
    if not scores:
        accuracies = _extrapolate_accuracies(tree, path, dataset, config)

    model = TreeModel(
        data.preprocessor,
        dataset.classes,
        leaf_weights,
        accuracies,
        unpruned=tree,
        split_alphas=alphas,
        path=path,
        alpha=pruning.select_alpha(path, margin),
        n_folds=n_folds,
        costs=data.costs,
    )
    return add_support(model, data.support)


def add_support[AnyTree: PrunedTree](model: AnyTree, support: Support) -> AnyTree:
    """Return `model` with `support`, which imputes no feature that surrogates mostly replace."""
    nodes, surrogates, schema = model.nodes, model.surrogates, model.preprocessor.schema
    agreements = np.zeros(len(nodes.children))
    np.maximum.at(agreements, surrogates.nodes, model.compute_surrogate_agreements())
    excesses = nodes.gains.clip(0) * (nodes.children > 0) * (agreements - 0.5)
    by_feature = np.bincount(
        model.get_feature_indices(nodes.coordinates), excesses, schema.n_features
    )
    is_replaceable = (by_feature >= 0).repeat(schema.n_bounds)
    return replace(model, support=support.exclude_from_imputation(is_replaceable))


def make_sufficient_folds(dataset: Dataset) -> list[FoldFactory]:
    """Return just enough folds to calibrate a tree."""
    n_needed_folds = -(-SUFFICIENT_VALIDATION_ROWS * _CALIBRATION_FOLDS // dataset.n_rows)
    return _make_calibration_folds(dataset)[:n_needed_folds]


def _make_calibration_folds(dataset: Dataset) -> list[FoldFactory]:
    # Growth is deterministic, so a fixed seed keeps an unpruned tree independent of `random_state`.
    return make_grouped_folds(dataset, _CALIBRATION_FOLDS, np.random.default_rng(0))


def _extrapolate_accuracies(
    tree: Tree, path: PruningPath, dataset: Dataset, config: _GrowthConfig
) -> Array:
    """Estimate the accuracy of each tree of `path` and of the unpruned one from a smaller tree.

    Each split lowers the training error below the test error by about the same number of rows,
    whatever the sample size.
    """
    sample_size = 2 * max(_CALIBRATION_ROWS, int(_CALIBRATION_FRACTION * dataset.n_rows))
    sample = dataset.subsample(sample_size, np.random.default_rng(0))
    if not (folds := _make_calibration_folds(sample)):
        return np.full(len(path.alpha) + 1, np.nan)
    train, test = (sample.select_rows(np.flatnonzero(mask)) for mask in folds[0]())
    small_tree, _ = config.grow_trees(train, [], lambda count: None)
    training_error, test_error = (
        score.errors.totals[-1, MISCLASSIFIED] / score.total_weight
        for score in (
            config.compute_score(small_tree, train),
            config.compute_score(small_tree, test),
        )
    )
    bias_per_split = (
        (test_error - training_error) * train.n_rows / max(len(small_tree.nodes.children) // 2, 1)
    )

    nodes = tree.nodes
    if len(config.costs):  # then `path.training_error` is a cost, not an error rate
        scores = [config.compute_score(tree, dataset)]
        errors = pruning.average_errors(path, scores, are_folds=False)[:, MISCLASSIFIED]
    else:
        errors = np.append(path.training_error, path.training_error[-1])
    n_splits = np.append(path.n_leaves - 1, len(nodes.children) // 2)
    return (1 - errors - bias_per_split * n_splits / dataset.n_rows).clip(0, 1)
