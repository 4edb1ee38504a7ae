"""The parameter ``init``, and the initializer that it specifies."""

from typing import Any

import numpy as np

from fastlvq.cluster import initialization
from fastlvq.cluster.initializers import FixedInitializer
from fastlvq.cluster.sizes import check_prototype_count
from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import parameter
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.constraints import Constraint, allow_options
from fastlvq.preprocessing.inversion import invert_rows
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.schema import Schema
from fastlvq.preprocessing.table import Table
from fastlvq.preprocessing.targets import as_labels
from fastlvq.preprocessing.validation import as_prototype_table

INITIALIZATION_METHODS = {
    "auto": initialization.fit_and_relocate_class_centres,
    "random": initialization.sample_random_rows,
    "knn": initialization.sample_knn_verified_rows,
    "kmeans": initialization.fit_class_centres,
    "k-means++": initialization.sample_kmeans_seeds,
    "unsupervised": initialization.fit_unsupervised_centres,
}
GIVEN_PROTOTYPES = Constraint(
    lambda v: isinstance(v, tuple | list) or hasattr(v, "shape") or hasattr(v, "fit"),
    "the initial prototypes, or a fitted model",
)


def declare_init(default: str) -> Any:
    """Declare the parameter ``init`` of a classifier."""
    return parameter(
        allow_options(*INITIALIZATION_METHODS) | GIVEN_PROTOTYPES,
        """The initial prototypes: "random" rows, rows that "knn" classifies correctly, "k-means++"
        seeds, "kmeans" centres of each class, or "unsupervised" centres labelled by majority.
        "auto" is "kmeans", but relocates a centre that coincides with rows of another class, where
        training could not move it. Explicit prototypes, as ``(vectors, labels)`` or a fitted model,
        are copied and determine the number of prototypes.""",
        default=default,
    )


def make_fixed_initializer(init: Any, preprocessor: Preprocessor) -> FixedInitializer:
    """Validate and copy the vectors in a classifier's `init`, with their labels, if any."""
    if hasattr(init, "fit"):
        vectors = preprocess_init_vectors(init, preprocessor)
        return FixedInitializer(vectors, getattr(init, "prototype_labels_", None))
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise ValueError(
            "init must be a pair (vectors, labels) of initial prototypes and their classes."
        )
    vectors, labels = preprocess_init_vectors(init[0], preprocessor), init[1]
    return FixedInitializer(
        vectors, None if labels is None else as_labels(labels, len(vectors), "init")
    )


def preprocess_init_vectors(init: Any, preprocessor: Preprocessor) -> Array:
    """Return a transformed copy of the vectors in `init`, which are in input units."""
    table = make_init_table(init[0] if is_labelled(init) else init, preprocessor.schema)
    check_prototype_count(len(table), 1, np.inf, "len(init)")
    return preprocessor.transform_table(table).copy()


def is_labelled(init: Any) -> bool:
    """Return whether `init` is ``(vectors, labels)``, as opposed to two vectors."""
    return isinstance(init, tuple | list) and len(init) == 2 and np.ndim(init[0]) > np.ndim(init[1])


def make_init_table(vectors: Any, schema: Schema) -> Table:
    """Convert `vectors`, or the prototypes of a fitted model, to a table with `schema`."""
    if not hasattr(vectors, "fit"):
        return as_prototype_table(schema, vectors, "init")
    if not hasattr(vectors, "prototypes_"):
        raise ValueError(
            f"init is a {type(vectors).__name__} without prototypes. Fit it first, or pass the "
            "prototype vectors."
        )
    rows = as_prototype_table(schema, vectors.prototypes_, "init").values[:].copy()
    if isinstance(vectors, Estimator):
        model = vectors._model
        restored = invert_rows(model.preprocessor, model.codebook.positions, restores_missing=True)
        # A model fitted on other data may have different codes for the same categories.
        for index, init_feature in model.preprocessor.schema.non_numeric_features.items():
            if init_feature.has_codes and (feature := schema.get_feature(index)).has_codes:
                rows[:, index] = feature.translate_codes(init_feature)[rows[:, index].astype(int)]
        rows[np.isnan(restored).reshape(rows.shape)] = np.nan
    return Table(rows, schema, "init")
