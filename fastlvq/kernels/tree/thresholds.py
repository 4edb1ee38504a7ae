"""The impurity of a split, and the best threshold on an ordered coordinate."""

import math
from typing import Any

from fastlvq.kernels.runtime.jit import Array, helper, inline
from fastlvq.kernels.tree.nodes import (
    ROW_MASK,
    TIE_TOLERANCE,
    add_row,
    count_skippable_entries,
    count_terms,
    get_row_weight,
    get_term,
)

# A midpoint is rounded to this many digits, so that 1.55 is not 1.5499999999999998.
_FLOAT32_DIGITS, _FLOAT64_DIGITS = 6, 12
# The exponent of the largest power of ten that float64 represents exactly.
_MAX_EXACT_EXPONENT = 22


@inline
def compute_class_term(weight: float, entropy: bool, entropies: Array) -> float:
    """Return the purity term of a class. `entropies` is a lookup table of ``m log m``, or empty."""
    if not entropy:
        return weight * weight
    if len(entropies):
        return entropies[int(weight)]
    return weight * math.log(weight) if weight > 0 else 0.0


@inline
def compute_purity(terms: float, weight: float, entropy: bool, entropies: Array) -> float:
    """Return minus the impurity times `weight`, up to a constant that no split changes.

    `terms` is the sum of `compute_class_term` over the classes, and `weight` is their total weight.
    """
    return terms - compute_class_term(weight, entropy, entropies) if entropy else terms / weight


@inline
def _scan_thresholds(
    entropy: bool,
    column: Array,
    y: Array,
    weights: Array,
    min_leaf: int,
    entropies: Array,
    labels: Array,
    totals: Array,
    left_totals: Array,
    total_weight: float,
    terms: float,
    best_purity: float,
) -> tuple[int, float]:
    """Return the number of entries below the best threshold in `column`, and its purity.

    The number is 0 unless that purity exceeds `best_purity`. `totals` holds the entries' weights of
    the classes `labels`, and `terms` the sum of their `compute_class_term`. `left_totals` is
    workspace, and must be zero on entry.
    """
    n_left, left_weight, left_terms, right_terms = 0, 0.0, 0.0, terms
    n_skipped = count_skippable_entries(column, weights)
    column = column[n_skipped:]  # a range that starts at 0 compiles to a faster loop
    if n_skipped:
        for entry in column:
            add_row(left_totals, y, entry & ROW_MASK, 1.0)
        left_weight, right_terms = float(n_skipped), 0.0
        for label in labels:
            right_terms += compute_class_term(left_totals[label], entropy, entropies)
            left_totals[label] = totals[label] - left_totals[label]
            left_terms += compute_class_term(left_totals[label], entropy, entropies)
    for i in range(len(column) - min_leaf):
        row = column[i] & ROW_MASK
        weight = get_row_weight(weights, row)
        left_weight += weight
        for index in range(count_terms(y)):
            label, amount = get_term(y, row, index, weight)
            left = left_totals[label]
            right = totals[label] - left
            left_totals[label] = left + amount
            if entropy:
                left_term = compute_class_term(left + amount, entropy, entropies)
                left_terms += left_term - compute_class_term(left, entropy, entropies)
                right_term = compute_class_term(right - amount, entropy, entropies)
                right_terms += right_term - compute_class_term(right, entropy, entropies)
            else:
                left_terms += amount * (left + left + amount)
                right_terms -= amount * (right + right - amount)
        # Branchless, since a branch on whether the value changes is unpredictable on tied data.
        n_below = n_skipped + i + 1
        is_allowed = ((column[i] ^ column[i + 1]) > ROW_MASK) & (n_below >= min_leaf)
        right_weight = total_weight - left_weight
        if entropy:
            is_better = (
                compute_purity(left_terms, left_weight, True, entropies)
                + compute_purity(right_terms, right_weight, True, entropies)
                > best_purity + TIE_TOLERANCE * total_weight
            )
        else:
            is_better = (
                left_terms * right_weight + right_terms * left_weight
                > (best_purity + TIE_TOLERANCE * total_weight) * left_weight * right_weight
            )
        if is_allowed & is_better & (right_weight > TIE_TOLERANCE * total_weight):
            n_left = n_below
            left_purity = compute_purity(left_terms, left_weight, entropy, entropies)
            best_purity = left_purity + compute_purity(
                right_terms, right_weight, entropy, entropies
            )
    return n_left, best_purity


@inline
def find_best_threshold(entropy: bool, *arguments: Any) -> tuple[int, float]:
    """Call a copy of `_scan_thresholds` in which `entropy` is constant.

    Gini's copy then takes no logarithm, so its sums stay in registers.
    """
    if entropy:
        return _scan_thresholds(True, *arguments)
    return _scan_thresholds(False, *arguments)


@helper
def set_threshold(
    values: Array, column: Array, n_below: int, should_round: bool, thresholds: Array, index: int
) -> None:
    """Set ``thresholds[index]`` midway between the first `n_below` entries and the rest.

    `values` is the column of the data that the row indices in `column` refer to.
    """
    below, above = values[column[n_below - 1] & ROW_MASK], values[column[n_below] & ROW_MASK]
    midpoint = (float(below) + float(above)) / 2
    digits = _FLOAT32_DIGITS if values.itemsize == 4 else _FLOAT64_DIGITS
    exponent = digits - math.ceil(math.log10(abs(float(below)) + abs(float(above))))
    thresholds[index] = midpoint
    if should_round and 0 < exponent <= _MAX_EXACT_EXPONENT:
        rounded = round(midpoint * 10.0**exponent) / 10.0**exponent
        if abs(rounded - midpoint) < (above - below) / 100:
            thresholds[index] = rounded
    if thresholds[index] <= below:  # adjacent floats have no midpoint
        thresholds[index] = above
