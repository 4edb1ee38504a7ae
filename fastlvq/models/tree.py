"""Fitted trees, and the routing of rows to its leaves."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.one_row.states import TreeState
from fastlvq.kernels.preprocessing.encodings import CLAMP
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.leaves import (
    LeafProbabilities,
    RoutingTable,
    find_leaves,
    get_missing_sentinel,
)
from fastlvq.kernels.tree.nodes import BY_MISSING, DESCENDING, Nodes, Surrogates, Tree
from fastlvq.models.base import check_invariant
from fastlvq.models.classifier import Classifier, RowFunctions
from fastlvq.models.supervised import SupervisedModel
from fastlvq.models.tree_probabilities import ClassWeights, LeafSmoothing, expand_probabilities
from fastlvq.parallel.row_ranges import fill_row_ranges, plan_row_ranges
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor
from fastlvq.preprocessing.schema import FeatureKind
from fastlvq.preprocessing.table import Table

# The complexity parameter that prunes no split.
UNPRUNED_ALPHA = -1.0
# The approximate costs of routing one row and of validating one value, in cost units.
_ROUTING_COST, _VALIDATION_COST = 1000, 10


def count_categories(preprocessor: Preprocessor) -> Array:
    """Return the number of unordered categories of each coordinate, or 0 if it is ordered."""
    schema = preprocessor.schema
    counts = np.zeros(schema.n_features, np.intp)
    for index in schema.find_features(FeatureKind.CATEGORY):
        feature = schema.get_feature(index)
        counts[index] = max(len(feature.categories) + (len(feature.hashes) > 0), 1)
    return (counts[preprocessor.sources] * (preprocessor.roles == NUMBER)).repeat(schema.n_bounds)


def make_routing_table(tree: Tree) -> RoutingTable:
    """Link each split of `tree` to its surrogate or fallback for missing or unseen values."""
    nodes, surrogates, sides = tree
    coordinates, thresholds, sets = (
        np.concatenate([getattr(nodes, name), getattr(surrogates, name)])
        for name in ("coordinates", "thresholds", "sets")
    )
    thresholds[(sets >= 0) | (sets == BY_MISSING)] = get_missing_sentinel(thresholds)
    # A negative successor encodes the fallback side; see `RoutingTable`.
    successors = -1 - np.concatenate(
        [nodes.fallbacks, nodes.fallbacks[surrogates.nodes]], dtype="i4"
    )
    if len(split_nodes := surrogates.nodes):
        surrogate_tests = len(nodes.children) + np.arange(len(split_nodes))
        follows_surrogate = np.append(False, split_nodes[1:] == split_nodes[:-1])
        successors[np.where(follows_surrogate, surrogate_tests - 1, split_nodes)] = surrogate_tests
    return RoutingTable(
        *map(
            as_readonly_contiguous,
            (nodes.children, coordinates, thresholds, sets, successors, sides),
        )
    )


def route_rows(routing_table: RoutingTable, X: Array) -> Array:
    """Return the index of the leaf that each row of `X` reaches."""
    leaves = np.empty(len(X), np.intp)
    find_leaves(routing_table, X, leaves)
    return leaves


def validate_tree(tree: Tree, preprocessor: Preprocessor) -> None:
    """Raise a ValueError unless every path ends in a leaf, with all indices in bounds."""
    nodes, _, sides = tree
    n_nodes, parents = len(nodes.children), np.flatnonzero(nodes.children)
    children = nodes.children[parents].astype(np.intp)
    is_tree = np.array_equal(np.sort(children), np.arange(1, n_nodes, 2)) and n_nodes % 2 == 1
    check_invariant(is_tree and (children > parents).all(), "children do not form a tree")
    check_invariant(
        (sides <= 1).all() and (nodes.fallbacks <= 1).all(),
        "sides or fallbacks has a value above 1",
    )
    check_invariant(
        (nodes.sets != DESCENDING).all(),
        f"sets has the value {DESCENDING}, which only surrogates may have",
    )

    routing_table = make_routing_table(tree)
    knots, values, slopes, fill_values = preprocessor.transforms
    is_set = routing_table.sets >= 0
    n_codes = count_categories(preprocessor)[routing_table.coordinates[is_set]]
    is_in_bounds = (n_codes > 0) & (routing_table.sets[is_set] + n_codes <= len(sides))
    check_invariant(
        is_in_bounds.all(),
        "a category offset in 'sets' is out of bounds, or its feature is not categorical",
    )
    is_identity = (
        not (knots.any() or values.any() or preprocessor.is_normalized) and (slopes == 1).all()
    )
    keeps_codes = is_identity and preprocessor.dtype == preprocessor.schema.dtype
    category_counts = count_categories(preprocessor)[:: preprocessor.schema.n_bounds]
    for output in np.flatnonzero(category_counts).tolist():
        feature = preprocessor.schema.get_feature(preprocessor.sources[output])
        encoding = preprocessor.encodings.get(output)
        expected = (CLAMP, [0, len(feature.categories)]) if len(feature.hashes) else None
        keeps_codes &= (encoding and (encoding.kind, encoding.table.tolist())) == expected
    fills_with_sentinel = (fill_values == get_missing_sentinel(nodes.thresholds)).all()
    check_invariant(
        not is_set.any() or (keeps_codes and fills_with_sentinel),
        "the preprocessor changes the category codes",
    )


class PruningPath(NamedTuple):
    """The weakest-link sequence of subtrees, smallest first; see `CART.pruning_path_`."""

    alpha: Array
    n_leaves: Array
    training_error: Array
    estimated_error: Array
    standard_error: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class PrunedTree(SupervisedModel):
    """An `unpruned` tree, which predicts with its subtree for the complexity parameter `alpha`.

    `split_alphas` has the penalty per leaf at which each node's split is pruned.
    """

    unpruned: Tree
    split_alphas: Array
    path: PruningPath
    alpha: float
    n_folds: int

    @cached_property
    def nodes(self) -> Nodes:
        """The pruned tree. Nodes below its leaves remain in the arrays, but are unreachable."""
        unpruned = self.unpruned.nodes
        return unpruned._replace(children=unpruned.children * (self.split_alphas > self.alpha))

    @cached_property
    def surrogates(self) -> Surrogates:
        """The surrogate splits of the pruned tree."""
        in_use = self.nodes.children[self.unpruned.surrogates.nodes] > 0
        return Surrogates(*(array[in_use] for array in self.unpruned.surrogates))

    @cached_property
    def routing_table(self) -> RoutingTable:
        """The routing table of the pruned tree."""
        return make_routing_table(Tree(self.nodes, self.surrogates, self.unpruned.sides))

    @property
    def subtree_index(self) -> int:
        """The index of the pruned tree in `path`, or the length of `path` if it is unpruned."""
        return int(np.count_nonzero(self.path.alpha > self.alpha))

    @property
    def error_unit(self) -> float:
        """The factor from the tree's errors and penalties to the user's."""
        return 1.0

    @abstractmethod
    def describe_nodes(self) -> list[tuple[str, str]]:
        """Return the prediction of each node, and a summary of its training rows."""

    @property
    def row_cost(self) -> float:
        """The cost of predicting one row, in cost units."""
        return _ROUTING_COST + _VALIDATION_COST * self.preprocessor.n_coordinates

    def validate(self) -> None:
        """Raise a ValueError unless every path ends in a leaf."""
        super().validate()
        validate_tree(self.unpruned, self.preprocessor)

    def find_leaves(self, table: Table, n_jobs: int | None) -> Array:
        """Return the index of the leaf that each row of `table` reaches."""
        result = np.empty(len(table), np.intp)

        def find(row_range: slice) -> Array:
            return route_rows(
                self.routing_table, self.preprocessor.transform_table(table, row_range)
            )

        return self._fill_by_row_range(result, find, n_jobs)

    def _fill_by_row_range(
        self, result: Array, compute: Callable[[slice], Array], n_jobs: int | None
    ) -> Array:
        """Fill each row range of `result` with ``compute(row_range)``, and return it."""
        return fill_row_ranges(result, compute, plan_row_ranges(len(result), self.row_cost, n_jobs))

    def compute_importances(self) -> Array:
        """Return each feature's fraction of the impurity decrease; zeros if there is no split.

        A surrogate contributes the decrease of its split, times its adjusted agreement.
        """
        gains = self.nodes.gains.clip(0) * (self.nodes.children > 0)
        surrogate_gains = gains[self.surrogates.nodes] * self.compute_surrogate_agreements()
        totals = np.bincount(
            self.get_feature_indices(self.routing_table.coordinates),
            np.append(gains, surrogate_gains),
            self.preprocessor.schema.n_features,
        )
        return totals / (totals.sum() or 1)

    def get_feature_indices(self, coordinates: Array) -> Array:
        """Return the input feature of each of the `coordinates`."""
        return self.preprocessor.sources[coordinates // self.preprocessor.schema.n_bounds]

    def compute_surrogate_agreements(self) -> Array:
        """Return the adjusted agreements, but 0 where a surrogate has the feature of its split."""
        surrogates = self.surrogates
        split_features = self.get_feature_indices(self.nodes.coordinates[surrogates.nodes])
        is_other = self.get_feature_indices(surrogates.coordinates) != split_features
        return surrogates.adjusted * is_other


@dataclass(frozen=True, eq=False)
class TreeModel(PrunedTree, Classifier):
    """A classification tree.

    Attributes
    ----------
    leaf_weights : ClassWeights
        The class weights in the leaves of the unpruned tree.
    accuracies : ndarray
        For each subtree in `path` and then the unpruned tree, the validation accuracy of the
        leaves' majority classes; NaN if unknown.
    """

    leaf_weights: ClassWeights
    accuracies: Array

    @cached_property
    def smoothing(self) -> LeafSmoothing:
        """The leaves of the pruned tree, and the smoothing of their class weights."""
        leaves = self.leaf_weights.sum_by_pruned_leaf(
            self.unpruned.nodes, self.nodes, len(self.classes)
        )
        accuracy = self.accuracies[self.subtree_index]
        return LeafSmoothing(self.nodes, leaves, len(self.classes), accuracy)

    @cached_property
    def leaf_probabilities(self) -> LeafProbabilities:
        """The class probabilities of the leaves of the pruned tree."""
        return self.smoothing.compute_probabilities(self.smoothing.leaves)

    def compute_node_probabilities(self) -> Array:
        """Return the class probabilities of every node, of shape (n_nodes, n_classes)."""
        entries = self.leaf_weights.sum_by_node(self.unpruned.nodes, len(self.classes))
        return expand_probabilities(
            self.smoothing.compute_probabilities(entries), np.arange(len(self.split_alphas))
        )

    def describe_nodes(self) -> list[tuple[str, str]]:
        """Return the class of each node, and the number of its rows and its accuracy on them."""
        nodes, classes = self.nodes, self.classes.tolist()
        return [
            (str(classes[answer]), f"{count} rows, {accuracy:.0%}")
            for answer, count, accuracy in zip(
                nodes.answers, nodes.counts, self.compute_node_accuracies(), strict=True
            )
        ]

    def compute_node_accuracies(self) -> Array:
        """Return the fraction of each node's training weight that has its predicted class."""
        nodes = self.unpruned.nodes
        return self.leaf_weights.sum_predicted_class(nodes) / nodes.masses

    def validate(self) -> None:
        """Raise a ValueError unless every path ends in a leaf that has probabilities."""
        super().validate()
        leaves, leaf_weights = np.flatnonzero(self.unpruned.nodes.children == 0), self.leaf_weights
        check_invariant(
            (leaf_weights.weights > 0).all(), "leaf_masses has a weight that is not positive"
        )
        check_invariant(
            np.array_equal(np.unique(leaf_weights.nodes), leaves),
            "the nodes of leaf_masses are not the leaves of the tree",
        )
        check_invariant(
            len(self.accuracies) == len(self.path.alpha) + 1,
            f"accuracies has length {len(self.accuracies)}; expected {len(self.path.alpha) + 1}",
        )

    def predict(self, table: Table, n_jobs: int | None) -> Array:
        """Predict the label of each row of `table`."""
        functions = self._make_row_functions(0)

        def predict(row_range: slice) -> Array:
            return self.classes.take(self._predict_row_range(table, row_range, functions))

        return self._fill_by_row_range(np.empty(len(table), self.classes.dtype), predict, n_jobs)

    def predict_proba(self, table: Table, n_jobs: int | None) -> Array:
        """Return the class probabilities of each row's leaf."""
        functions = self._make_row_functions(len(table))

        def estimate(row_range: slice) -> Array:
            return self._estimate_row_range(table, row_range, functions)[0]

        return self._fill_by_row_range(np.empty((len(table), len(self.classes))), estimate, n_jobs)

    def find_unsupported_rows(self, table: Table, n_jobs: int | None) -> Array:
        """Return the mask of the rows of `table` that fail the per-feature checks."""

        def find(row_range: slice) -> Array:
            return self.support.find_unsupported_rows(table.read_rows(row_range)[0])

        return self._fill_by_row_range(np.empty(len(table), bool), find, n_jobs)

    def _make_row_functions(self, n_estimated_rows: int) -> RowFunctions:
        nodes, routing_table = self.nodes, self.routing_table
        by_node = None
        if n_estimated_rows >= len(self.split_alphas):  # expanding each node once is then faster
            by_node = expand_probabilities(self.leaf_probabilities, np.arange(len(nodes.children)))

        def estimate(X: Array) -> tuple[Array, Array]:
            leaves = route_rows(routing_table, X)
            if by_node is None:
                return expand_probabilities(self.leaf_probabilities, leaves), nodes.majorities.take(
                    leaves
                )
            return by_node.take(leaves, axis=0), nodes.majorities.take(leaves)

        return RowFunctions(lambda X: nodes.answers.take(route_rows(routing_table, X)), estimate)

    def make_kernel_state(self) -> TreeState:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes."""
        arrays = (
            self.routing_table._asdict()
            | self.leaf_probabilities._asdict()
            | {"answers": self.nodes.answers}
        )
        copies: dict[str, Any] = {name: array.copy() for name, array in arrays.items()}
        return TreeState(*self._make_state_header(None, None), **copies)
