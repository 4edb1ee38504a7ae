"""Allocation-free functions on one row, callable from Python or from ``@njit`` code.

`state` comes from ``model.kernel_state()`` or `fastlvq.load_kernel_state`. A row `x` is an array of
any real dtype and layout, of shape (p,) for points and (p, 2) or (2 * p,) for intervals. It is a
raw row, as ``model.as_rows`` returns it: in the user's units, with codes for categories.
"""

from fastlvq.kernels.one_row.arguments import compile_public
from fastlvq.kernels.one_row.pipeline import (
    BAD_CLASS,
    BAD_VALUE,
    CANNOT_LEARN,
    UNSUPPORTED,
    WRONG_SHAPE,
    apply_row,
    classify_row,
    learn_raw_row,
    score_row,
)
from fastlvq.kernels.one_row.states import State
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import allocate_on_stack, disable_unrolling, maximum

# The status codes besides those of `pipeline`.
NULL_POINTER, ABSTAINED, NO_TYPICALITY, BAD_THRESHOLD = -5, -6, -7, -8


@inline
def raise_for_status(status: int) -> None:
    """Raise a ValueError if `status` is an error code."""
    if status == BAD_VALUE:
        raise ValueError(
            "x contains infinity, a magnitude that can overflow, an inverted interval, NaN for a "
            "model trained without missing values, or only zeros under the cosine distance."
        )
    if status == WRONG_SHAPE:
        raise ValueError("x does not have the shape and length of one training row.")
    if status == BAD_CLASS:
        raise ValueError("class_index is not an index into classes_.")
    if status == CANNOT_LEARN:
        raise ValueError(
            "This model does not learn online, or state is a global of an @njit function, which "
            "Numba makes a constant. Pass the state of a classifier that has partial_fit as an "
            "argument."
        )
    if status == UNSUPPORTED:
        raise ValueError("The state of a clusterer supports only apply_one and predict_one.")
    if status == NO_TYPICALITY:
        raise ValueError("This model has no typicality: it is a tree, or was saved without it.")
    if status == BAD_THRESHOLD:
        raise ValueError(
            "min_probability and min_typicality must be from 0 to 1, and tolerance at least 0."
        )


@compile_public
def try_predict_one(state: State, x: Array) -> int:
    """Call `predict_one`, but return `BAD_VALUE` or `WRONG_SHAPE` (negative) for an invalid row.

    Use it under ``prange``, where Numba cannot propagate an exception reliably.
    """
    return classify_row(state, x)


@compile_public
def predict_one(state: State, x: Array) -> int:
    """Classify one row, exactly as ``predict`` does. Threads may share the state.

    Parameters
    ----------
    state : named tuple
        From ``model.kernel_state()``.
    x : ndarray of shape (p,) or (p, 2)
        The row. An invalid shape or value raises a ValueError.

    Returns
    -------
    int
        The index into ``classes_``, or that of the cluster.
    """
    index = try_predict_one(state, x)
    raise_for_status(index)
    return index


@compile_public
def try_apply_one(state: State, x: Array) -> tuple[int, float]:
    """Call `apply_one`, but on error return a negative code and NaN."""
    return apply_row(state, x)


@compile_public
def apply_one(state: State, x: Array) -> tuple[int, float]:
    """Find the nearest prototype of one row, exactly as ``apply`` does.

    Parameters
    ----------
    state, x
        As in `predict_one`. The model must be one that has ``prototypes_``.

    Returns
    -------
    index : int
        The index into ``prototypes_``.
    distance : float
        The squared distance, as ``transform`` gives it.
    """
    index, distance = try_apply_one(state, x)
    raise_for_status(index)
    return index, distance


@compile_public
def try_predict_proba_one(state: State, x: Array, out: Array) -> int:
    """Call `predict_proba_one`, but on error return a negative code and leave `out` unchanged."""
    if len(out) != state.n_classes and state.n_classes:
        return WRONG_SHAPE
    return score_row(state, x, out, False)[0]


@compile_public
def predict_proba_one(state: State, x: Array, out: Array) -> int:
    """Classify one row as `predict_one` does, and write the class probabilities into `out`.

    Parameters
    ----------
    state, x
        As in `predict_one`.
    out : float64 ndarray of shape (n_classes,)
        Receives the probabilities.

    Returns
    -------
    int
        The index into ``classes_``.
    """
    if len(out) != state.n_classes and state.n_classes:
        raise ValueError("out must hold one float64 for each class.")
    index = try_predict_proba_one(state, x, out)
    raise_for_status(index)
    return index


@compile_public
def try_predict_or_abstain_one(
    state: State, x: Array, min_probability: float = 0.8, min_typicality: float = 0.01
) -> int:
    """Call `predict_or_abstain_one`, but on error return a negative code."""
    if not (0 <= min_probability <= 1 and 0 <= min_typicality <= 1):
        return BAD_THRESHOLD
    probabilities = allocate_on_stack(state.transforms, (state.n_classes,))
    index, typicality = score_row(state, x, probabilities, True)
    if index < 0:
        return index
    max_probability = probabilities[index]
    # With costs, the prediction may be a class other than the most probable.
    for k in range(len(probabilities)):
        disable_unrolling()
        max_probability = maximum(probabilities[k], max_probability)
    if max_probability < min_probability or typicality < min_typicality:
        return ABSTAINED
    return index


@compile_public
def predict_or_abstain_one(
    state: State, x: Array, min_probability: float = 0.8, min_typicality: float = 0.01
) -> int:
    """Classify one row unless it is uncertain or atypical, as ``predict_or_abstain`` does.

    Parameters
    ----------
    state, x
        As in `predict_one`.
    min_probability : float, default=0.8
        Abstain if every class probability is below this.
    min_typicality : float, default=0.01
        Also abstain if the typicality is below this. A tree has 0 if the row fails a per-feature
        check, and otherwise 1.

    Returns
    -------
    int
        The index into ``classes_``, or `ABSTAINED`, which is negative.
    """
    index = try_predict_or_abstain_one(state, x, min_probability, min_typicality)
    raise_for_status(index)
    return index


@compile_public
def try_learn_one(state: State, x: Array, class_index: int) -> int:
    """Call `learn_one`, and return 0; on error change nothing and return a negative code."""
    return learn_raw_row(state, x, class_index)


@compile_public
def learn_one(state: State, x: Array, class_index: int) -> None:
    """Learn one row in place, as ``partial_fit`` does for a row of weight 1.

    In addition, a novel row becomes a prototype; see ``kernel_state``.
    No other thread may use `state` during the call.

    Parameters
    ----------
    state, x
        As in `predict_one`. The model must be one that has ``partial_fit``.
    class_index : int
        The row's index into ``classes_``.
    """
    raise_for_status(try_learn_one(state, x, class_index))
