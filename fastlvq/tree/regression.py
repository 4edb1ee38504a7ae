"""Train a regression tree, which is grown and pruned on the squared error as rpart's ``anova``."""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.leaves import COST
from fastlvq.kernels.tree.nodes import GrowthLimits, Tree
from fastlvq.kernels.tree.pruning import sum_over_subtrees
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.classifier import NO_COSTS
from fastlvq.models.regression_tree import RegressionTreeModel, compute_node_error_scales
from fastlvq.models.regressor import ConformalScores, Estimates
from fastlvq.models.tree import count_categories, make_routing_table, route_rows
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.tree import pruning
from fastlvq.tree.cart import add_support, make_sufficient_folds
from fastlvq.tree.folds import FoldFactory
from fastlvq.tree.growth import TreeBuilder, make_kernel_rows


class _HeldOutRows(NamedTuple):
    """A `tree`, its `node_means`, and `test` rows that it has not seen."""

    tree: Tree
    node_means: Array
    test: Dataset

    def estimate(self, alpha: float, held_out_error: float) -> tuple[Estimates, Array, Array]:
        """Return a batch for `ConformalScores.from_estimates`, from the tree pruned at `alpha`."""
        nodes = self.tree.nodes
        nodes = nodes._replace(
            children=nodes.children * (pruning.compute_split_alphas(nodes) > alpha)
        )
        leaves = route_rows(make_routing_table(self.tree._replace(nodes=nodes)), self.test.X)
        error_scales = compute_node_error_scales(nodes, held_out_error)[leaves]
        estimates = Estimates(self.node_means[leaves], error_scales, np.empty(0))
        return estimates, self.test.continuous_target.outputs, self.test.get_row_weights()


def _compute_node_means(tree: Tree, dataset: Dataset, weights: Array) -> Array:
    leaves, n_nodes = route_rows(make_routing_table(tree), dataset.X), len(tree.nodes.children)
    outputs = dataset.continuous_target.outputs
    sums = np.column_stack([np.bincount(leaves, weights * column, n_nodes) for column in outputs.T])
    sum_over_subtrees(tree.nodes.children, sums)
    return sums / tree.nodes.masses[:, None]


def train_regression_tree(
    data: TrainingData,
    limits: GrowthLimits,
    folds: list[FoldFactory],
    margin: float | None,
    context: ExecutionContext,
) -> RegressionTreeModel:
    """Return the regression tree that `tree.cart.train_tree` describes for classes."""
    dataset = data.dataset
    validation = data.validation
    n_codes = count_categories(data.preprocessor)
    has_error_estimates = bool(folds or validation)
    n_folds = len(folds)
    weights = dataset.get_row_weights()
    folds = folds if has_error_estimates else make_sufficient_folds(dataset)
    rows, schema = make_kernel_rows(dataset, n_codes, NO_COSTS), dataset.continuous_target.schema
    # The prediction intervals need only so many rows, so the other folds' trees can be freed.
    test_sizes = np.array([np.count_nonzero(fold()[1]) for fold in folds])
    kept_folds = folds[: 1 + test_sizes.cumsum().searchsorted(CALIBRATION_ROWS)]

    def evaluate(tree: Tree, fold: FoldFactory) -> tuple[pruning.FoldScore, _HeldOutRows | None]:
        train_mask, test_mask = fold()
        node_means = _compute_node_means(tree, dataset, weights * train_mask)
        held_out = _HeldOutRows(tree, node_means, dataset.select_rows(np.flatnonzero(test_mask)))
        score = pruning.score_tree(tree, rows, test_mask, node_means)
        return score, held_out if fold in kept_folds else None

    n_rows = dataset.n_rows + sum(np.count_nonzero(fold()[0]) for fold in folds)
    with context.track_progress(int(n_rows), "row") as progress_callback:
        builder = TreeBuilder(rows, rows.y.shape[1], limits, context.n_jobs)
        tree, results = builder.grow_trees(folds, evaluate, progress_callback)
    alphas = pruning.compute_split_alphas(tree.nodes)
    node_means = _compute_node_means(tree, dataset, weights)
    path = pruning.compute_pruning_path(tree.nodes, alphas)
    if validation:
        validation_rows = make_kernel_rows(validation, n_codes, NO_COSTS)
        mask = np.ones(validation.n_rows, bool)
        score = pruning.score_tree(tree, validation_rows, mask, node_means)
        results = [(score, _HeldOutRows(tree, node_means, validation))]

    held_out_errors = np.zeros(len(path.alpha) + 1)
    if scores := [score for score, _ in results]:
        errors = pruning.average_errors(path, scores, are_folds=not validation)
        held_out_errors = errors[:, COST].copy()
        if has_error_estimates:
            path = pruning.add_error_estimates(
                path, errors, scores, (validation or dataset).get_row_weights()
            )
    alpha = pruning.select_alpha(path, margin)
    subtree = np.count_nonzero(path.alpha > alpha)
    penalty = pruning.list_penalties(path, are_folds=not validation)[subtree]
    batches = [
        held_out.estimate(penalty, held_out_errors[subtree]) for _, held_out in results if held_out
    ]
    model = RegressionTreeModel(
        data.preprocessor,
        schema,
        ConformalScores.from_estimates(schema, batches),
        node_means,
        held_out_errors,
        unpruned=tree,
        split_alphas=alphas,
        path=path,
        alpha=alpha,
        n_folds=n_folds,
    )
    return add_support(model, data.support)
