"""Rank the rows by how likely they are to be mislabelled."""

from typing import Any, Literal, NamedTuple

from fastlvq.editing.label_errors import score_label_errors
from fastlvq.estimators.declaration import get_declared_parameters
from fastlvq.estimators.editors.cleaning import WilsonEditing
from fastlvq.estimators.parameters import make_metric_preprocessor_fitter
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.constraints import check_parameter
from fastlvq.preprocessing.preprocessor import check_nonzero_rows


class LabelErrors(NamedTuple):
    """The result of `find_label_errors`, with an entry for each row.

    Attributes
    ----------
    scores : ndarray of shape (n,)
        From 0, if all neighbours have the row's label, to 1, if all agree on another and the rows
        of its class are otherwise well confirmed.
    suggested : ndarray of shape (n,)
        The label that the neighbours vote for if the score is above 0.5, else the row's own.
    """

    scores: Array
    suggested: Array


def find_label_errors(
    X: Any,
    y: Any,
    *,
    n_neighbors: int = 20,
    metric: Literal["euclidean", "cosine"] = "euclidean",
    scaling: str | None = "auto",
    n_jobs: int | None = None,
    verbose: int = False,
) -> LabelErrors:
    """Score each row for label noise, by the vote of its nearest other rows.

    The neighbours, nearest first, have vote weights 1/2, 1/3, 1/4 and so on. A row's score
    increases with the fraction of the vote against its label, and more so if a single other class
    receives that fraction. It is scaled down in a class whose rows get less than half as much of
    the vote as those of the best class, so that a rare class is not suspect as a whole.

    Parameters
    ----------
    X : array-like of shape (n, p) or (n, p, 2), or data frame
        Points, intervals (lower bound first), or columns of any type. Values may be missing.
    y : array-like of shape (n,)
        Labels of any sortable type.
    n_neighbors : int, default=20
        The number of neighbours that vote. If there are fewer other rows, they all vote.
    metric, scaling, n_jobs, verbose
        As in `WilsonEditing`.

    Returns
    -------
    LabelErrors
        A named tuple of ``scores``, which are higher for a more likely label error, and
        ``suggested`` labels, in the order of the rows.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [20], [21], [22], [23], [24]]
    >>> scores, suggested = find_label_errors(X, list("aabaabbbbb"))
    >>> int(scores.argmax()), str(suggested[2])
    (2, 'a')
    """
    # These parameters have the same constraints as those of an editor.
    declared = get_declared_parameters(WilsonEditing)
    arguments = {"n_neighbors": n_neighbors, "metric": metric, "scaling": scaling}
    for name, value in (arguments | {"n_jobs": n_jobs, "verbose": verbose}).items():
        check_parameter(name, value, declared[name].constraint)
    data = prepare_labelled_data(
        X, y, make_metric_preprocessor_fitter(metric, scaling), n_jobs=n_jobs
    )
    dataset, context = data.dataset, ExecutionContext(n_jobs, None, verbose, "find_label_errors")
    if metric == "cosine":
        check_nonzero_rows(data.preprocessor, dataset.X, range(dataset.n_rows))
    scores, winners = score_label_errors(
        dataset, min(int(n_neighbors), dataset.n_rows - 1), context
    )
    return LabelErrors(scores, dataset.classes[winners])
