"""Fit and predict on Dask."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastlvq.cluster.kmeans import compute_class_means, move_centres, sum_residuals
from fastlvq.distributed.labelled import LabelledShards
from fastlvq.distributed.shards import Shards, compute_all, concatenate_delayed
from fastlvq.estimators.batch import BatchLVQ1, KMeansClassifier
from fastlvq.estimators.online import OnlineClassifier
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifiers import CLASS_MEANS, TRAINED
from fastlvq.preprocessing.constraints import SEED, allow_integers, allow_options, check_parameter
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.table import RawRowArray
from fastlvq.preprocessing.validation import take_rows

_METHODS = allow_options(
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "apply",
    "predict_interval",
    "predict_jacobian",
)


def _predict_shard(model: Any, method: str, shard: Any) -> Array:
    return np.asarray(getattr(model, method)(shard))


def _predict_first_row(model: Any, method: str, shard: Any) -> Array:
    return _predict_shard(model, method, take_rows(shard, np.arange(1)))


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Apply a fitted model to each shard of a table, lazily.

    Only the first row is computed eagerly, to determine the shape and the dtype of the result.

    Parameters
    ----------
    model : estimator
        It is sent to each worker once, in its current state, and uses one thread per shard.
    X : array of shape (n, p) or (n, p, 2), or data frame
        The rows, as in `fit`.
    method : str, default="predict"
        The method of `model` to call: "predict", "predict_proba", "decision_function",
        "transform", "apply", "predict_interval" or "predict_jacobian".

    Returns
    -------
    Dask array
        Exactly the result of `method`, with the same shards of rows.
    """
    check_parameter("method", method, _METHODS)
    shards, model = Shards(X), copy.copy(model)
    check_is_fitted(model)
    if hasattr(model, "n_jobs"):
        model.n_jobs = 1  # Dask parallelizes over the shards
    tasks = shards.map_function(partial(_predict_first_row, model, method))
    results = (first_row.compute() for first_row in tasks)
    template = next((result for result in results if result is not None), None)
    if template is None:
        raise ValueError("X has no rows. Pass at least one.")
    shards.append_identity_tasks()  # Dask fuses the graph of any array derived from the result
    return concatenate_delayed(
        shards.map_function(partial(_predict_shard, model, method), template[:0]),
        shards.sizes,
        template,
    )


def fit[Model](model: Model, X: Any, y: Any) -> Model:
    """Fit a batch method by summing its statistics over the shards of a table.

    The scaling, the categories and the initialization come from a stratified sample of about
    100,000 rows, and every iteration then uses all rows. Up to the rounding of sums, the result
    equals that of ``model.fit`` if that sample holds every row. With given initial prototypes,
    complete numeric data and no scaling, the prototypes are equal at any row count.

    Parameters
    ----------
    model : BatchLVQ1 or KMeansClassifier
        Without ``class_weight`` or ``early_stopping``. A failed call leaves it unchanged.
    X : array of shape (n, p) or (n, p, 2), or data frame
        A Dask array or frame, or anything that ``model.fit`` takes. Masked cells are missing
        values. The rows are computed once per pass, so persist them if they fit in memory.
    y : array or series of shape (n,)
        Their labels, in Dask or not. They are matched to the rows by position.

    Returns
    -------
    model
    """
    if not isinstance(model, BatchLVQ1 | KMeansClassifier):
        raise TypeError(
            f"fit takes a BatchLVQ1 or a KMeansClassifier, not a {type(model).__name__}."
        )
    if model.class_weight is not None or model.early_stopping:
        raise ValueError(
            "A distributed fit takes neither class_weight nor early_stopping. Unset them."
        )
    model._check_parameters()
    shards = LabelledShards(X, y, type(model).__name__)
    data = model._prepare_data(*shards.fetch_sample())
    reduce_shards = partial(
        shards.sum_over_shards, shards.make_datasets(data.preprocessor, data.rows)
    )
    trainer = model._make_trainer(data, model._make_initializer(data.preprocessor))
    fitted = model._train_model(data, replace(trainer, reduce_shards=reduce_shards), shards.n_rows)
    if fitted.history.selected_model != TRAINED:
        # No iteration has read the shards, so this pass also validates them.
        means = compute_class_means(data.dataset)
        sums = reduce_shards(partial(_sum_class_residuals, means))
        if fitted.history.selected_model == CLASS_MEANS:
            vectors = move_centres(means, sums, data.dataset.n_bounds)
            fitted = replace(fitted, codebook=replace(fitted.codebook, vectors=vectors))
    # The trainer counts one step per row of the sample. Rescale that count to all rows.
    n_steps = fitted.history.n_steps // len(data.rows) * shards.n_rows
    model._model = replace(fitted, history=fitted.history._replace(n_steps=n_steps))
    return model


def _sum_class_residuals(means: Array, dataset: Dataset) -> Array:
    return sum_residuals(dataset.X, means, dataset.y, dataset.weights)


def partial_fit[Model](
    model: Model, X: Any, y: Any, *, n_mixed: int = 8, random_state: Any = None
) -> Model:
    """Train an online classifier on every row of a table once, in a shuffled order.

    Learning is sequential, so it runs on the client: a few random shards at a time are fetched,
    shuffled together, and passed to ``model.partial_fit``. An unfitted model takes its scaling and
    its categories from a stratified sample. Unless its prototypes are given, it first learns from
    that sample too, so that data sorted by class does not bias its initialization.

    Parameters
    ----------
    model : estimator
        `IOLVQ` or an online rule. A failed call leaves it unchanged.
    X, y
        As in `fit`.
    n_mixed : int, default=8
        The number of shards to shuffle together. A larger number mixes sorted data better.
    random_state : int, NumPy generator or None, default=None
        The seed of the row order.

    Returns
    -------
    model
    """
    if not isinstance(model, OnlineClassifier):
        raise TypeError(
            f"partial_fit takes IOLVQ or an online rule, not a {type(model).__name__}; see fit."
        )
    check_parameter("n_mixed", n_mixed, allow_integers(1))
    check_parameter("random_state", random_state, SEED)
    model._check_parameters()
    estimator_name, rng = type(model).__name__, np.random.default_rng(random_state)
    shards = LabelledShards(X, y, estimator_name)
    learner: Any = copy.copy(model)

    skipped_rows = shards.sampled_rows
    if not model.__sklearn_is_fitted__():
        table, labels = shards.fetch_sample()
        if not isinstance(model.init, str):
            learner._model, _ = learner._start_stream(
                table, labels, None, None, model._make_context()
            )
        if isinstance(model.init, str) or learner._model.preprocessor.has_target_encoding:
            learner, order = copy.copy(model), rng.permutation(len(labels))
            learner.partial_fit(take_rows(table, order), labels[order])
        # A second pass over the sample would see its own labels in the target encoding.
        if learner._model.preprocessor.has_target_encoding:
            skipped_rows = shards.sampled_rows
    schema = learner._model.preprocessor.schema
    delayed_shards = list(zip(shards.read_raw_rows(schema), shards.codes, strict=True))
    order = rng.permutation(len(delayed_shards))
    for shard_indices in np.array_split(order, math.ceil(len(order) / n_mixed)):
        parts = compute_all([delayed_shards[index] for index in shard_indices])
        raw, codes = map(np.concatenate, zip(*parts, strict=True))
        offsets = np.cumsum([0, *(shards.sizes[index] for index in shard_indices)])
        skipped = [
            skipped_rows[j] + offset for j, offset in zip(shard_indices, offsets, strict=False)
        ]
        if len(indices := rng.permutation(np.delete(np.arange(len(raw)), np.concatenate(skipped)))):
            rows = raw[indices].reshape(-1, *schema.row_shape).view(RawRowArray)
            rows.columns = schema.columns
            learner.partial_fit(rows, shards.classes[codes[indices]])
    model._model = learner._model
    return model
