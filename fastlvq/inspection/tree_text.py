"""Format a decision tree and its splits as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlvq.inspection.formatting import RARE_LABEL, format_date
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.nodes import BY_MISSING, DESCENDING, LEFT, RIGHT, Nodes, Surrogates
from fastlvq.models.tree import PrunedTree
from fastlvq.preprocessing.encodings import CYCLES
from fastlvq.preprocessing.preprocessor import DERIVED
from fastlvq.preprocessing.schema import Feature, FeatureKind

# Deeper levels are numbered and not indented, so the text stays linear in the node count.
_MAX_INDENT_DEPTH = 40


class Condition(NamedTuple):
    """A feature name and a predicate on its value, such as "age" and "< 30"."""

    name: str
    predicate: str

    def __str__(self) -> str:
        return f"{self.name} {self.predicate}"


def _to_printable(value: object) -> str:
    return str(value) if str(value).isprintable() else repr(str(value))


def _format_threshold(threshold: np.floating, feature: Feature) -> str:
    """Format `threshold` as a value of `feature`, precisely enough to give the same split."""
    if feature.kind is FeatureKind.ORDERED:
        return _to_printable(feature.categories[math.ceil(threshold)])
    if feature.kind is FeatureKind.DATE:
        return format_date(math.ceil(float(threshold) * 1e6) / 1e6, feature, separator="T")
    # NumPy gives the fewest digits that round-trip in the dtype of `threshold`.
    if threshold == 0 or 1e-4 <= abs(threshold) < 1e16:
        digits = np.format_float_positional(threshold, trim="-")
    else:
        digits = np.format_float_scientific(threshold, trim="-")
    return f"{digits} s" if feature.kind is FeatureKind.DURATION else digits


class SplitFormatter:
    """Formats the splits of `tree`. `names` replaces the feature names."""

    def __init__(self, tree: PrunedTree, names: Sequence[str] | None = None) -> None:
        self._tree, schema = tree, tree.preprocessor.schema
        self._names = schema.get_display_names() if names is None else list(names)
        if len(self._names) != (n_features := schema.n_features):
            raise ValueError(
                f"names has {len(self._names)} entries; expected {n_features}, one per feature."
            )

    def format_condition(
        self, splits: Nodes | Surrogates, split_index: int, side: int
    ) -> Condition:
        """Return the condition on which the split at `split_index` sends a row to `side`."""
        preprocessor, split_code = self._tree.preprocessor, splits.sets[split_index]
        schema, threshold = preprocessor.schema, splits.thresholds[split_index]
        output, bound = divmod(int(splits.coordinates[split_index]), schema.n_bounds)
        feature_index, is_derived = (
            preprocessor.sources[output],
            preprocessor.roles[output] == DERIVED,
        )
        feature, name = schema.get_feature(feature_index), str(self._names[feature_index])
        if is_derived and split_code != BY_MISSING:
            name += f" ({preprocessor.encodings[output].label})"
        elif schema.n_bounds == 2 and not feature.has_codes and split_code != BY_MISSING:
            name += (" (lower)", " (upper)")[bound]
        if split_code == BY_MISSING:
            predicate = "is known" if side == LEFT else "is missing"
        elif split_code >= 0:  # a categorical split, whose code is an offset into `sides`
            labels = [*feature.categories, *[RARE_LABEL][: len(feature.hashes)]]
            sides = self._tree.unpruned.sides[split_code : split_code + len(labels)]
            categories = [_to_printable(labels[code]) for code in np.flatnonzero(sides == side)]
            predicate = (
                f"is {categories[0]}" if len(categories) == 1 else f"in {{{', '.join(categories)}}}"
            )
        else:
            operator = "<" if (side == LEFT) != (split_code == DESCENDING) else ">="
            if is_derived and feature.kind is FeatureKind.DATE:
                cycle = CYCLES[int(preprocessor.encodings[output].table[0])]
                predicate = f"{operator} {cycle.format_phase(math.ceil(threshold))}"
            else:
                predicate = f"{operator} {_format_threshold(threshold, feature)}"
        return Condition(_to_printable(name), predicate)


def explain_root_only(tree: PrunedTree) -> str:
    """Return why the estimated errors led pruning to keep only the root, or "" if they did not."""
    path, unit = tree.path, tree.error_unit
    if tree.nodes.children[0] or len(path.alpha) < 2 or np.isnan(path.estimated_error).any():
        return ""
    best = path.estimated_error.argmin()
    root_error, min_error = path.estimated_error[0], path.estimated_error[best]
    if root_error > min_error + path.standard_error[best]:
        return ""
    reason = (
        f"is within one standard error ({path.standard_error[best] * unit:.3g}) of the minimum "
        f"({min_error * unit:.3g})"
        if best
        else "is the lowest of any tree"
    )
    return (
        f"Only the root is kept: its estimated error ({root_error * unit:.3g}) {reason}.\n"
        f"The next tree is pruned(n_leaves={path.n_leaves[1]})."
    )


def make_surrogate_table(tree: PrunedTree) -> dict[str, Array]:
    """Return the columns of `CART.surrogates_`."""
    splits, formatter = tree.surrogates, SplitFormatter(tree)
    rules = [
        str(formatter.format_condition(splits, split_index, LEFT))
        for split_index in range(len(splits.nodes))
    ]
    return {
        "node": splits.nodes,
        "rule": np.array(rules, object),
        "agreement": splits.agreements,
        "adjusted": splits.adjusted,
    }


def format_tree(tree: PrunedTree, names: Sequence[str] | None) -> str:
    """Return one line of text for each node of the pruned tree."""
    nodes, formatter, descriptions = tree.nodes, SplitFormatter(tree, names), tree.describe_nodes()
    lines, stack = [], [(0, 0, "all rows")]
    while stack:
        node, depth, condition = stack.pop()
        child, (prediction, summary) = nodes.children[node], descriptions[node]
        indent = (
            "  " * depth if depth <= _MAX_INDENT_DEPTH else f"{'  ' * _MAX_INDENT_DEPTH}[{depth}] "
        )
        label, leaf_marker = _to_printable(prediction), "" if child else " *"
        lines.append(f"{indent}{condition}: {label} ({summary}){leaf_marker}")
        for side in (RIGHT, LEFT) if child else ():
            stack.append(
                (child + side, depth + 1, str(formatter.format_condition(nodes, node, side)))
            )
    return "\n".join(lines + explain_root_only(tree).splitlines())
