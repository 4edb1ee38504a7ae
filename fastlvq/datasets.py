"""Synthetic data sets."""

import math
from typing import Any, Literal

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.constraints import SEED, allow_options, allow_reals, check_parameter

# The Gaussian regions of each data set: class, means, standard deviations, row count.
_THESIS_REGIONS = {
    1: [
        (1, (240, 10), (30, 10), 100),
        (1, (240, 190), (30, 10), 100),
        (2, (200, 105), (10, 60), 100),
        (2, (290, 105), (10, 60), 100),
    ],
    2: [
        (1, (480, 167), (20, 2), 50),
        (1, (200, 160), (60, 60), 450),
        (2, (80, 173), (20, 2), 50),
        (2, (380, 173), (60, 60), 450),
    ],
    3: [
        (1, (0, 173), (15, 2), 10),
        (1, (500, 160), (13, 13), 30),
        (2, (253, 167), (132, 132), 960),
    ],
}


def make_thesis_intervals(
    number: int,
    max_width: float = 10,
    *,
    widths: Literal["region", "row"] = "region",
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Generate one of the three synthetic data sets of Silva Filho's thesis (section 6.1).

    Each row is a box centred on a point drawn from a Gaussian region.

    Parameters
    ----------
    number : {1, 2, 3}
        The regions differ in shape (1: 400 rows), also in size (2: 1,000 rows), or belong to
        unbalanced classes (3: 40 and 960 rows).
    max_width : float, default=10
        Side lengths are uniform between 1 and `max_width`.
    widths : {"region", "row"}, default="region"
        Draw the side lengths once per region, as the thesis does, or for every row. Lengths
        drawn per region leak the label to a classifier that uses them.
    random_state : int, NumPy generator or None, default=None
        The seed or the random number generator.

    Returns
    -------
    X : ndarray of shape (n, 2, 2)
        The boxes, in random order.
    y : ndarray of shape (n,)
        Their classes, 1 or 2.
    """
    check_parameter("number", number, allow_options(*_THESIS_REGIONS))
    check_parameter("max_width", max_width, allow_reals(1, math.inf, "[)"))
    check_parameter("widths", widths, allow_options("region", "row"))
    check_parameter("random_state", random_state, SEED)
    rng = np.random.default_rng(random_state)
    boxes, labels = [], []
    for label, mean, deviation, n_rows in _THESIS_REGIONS[number]:
        centres = rng.normal(mean, deviation, (n_rows, 2))
        sides = rng.uniform(1, max_width, (n_rows if widths == "row" else 1, 2))
        boxes.append(np.stack([centres - sides / 2, centres + sides / 2], axis=-1))
        labels += [label] * n_rows
    order = rng.permutation(len(labels))
    return np.concatenate(boxes)[order], np.array(labels)[order]
