"""The models that a release saves as fixtures, their inputs, and the outputs that are recorded.

``python -m tests.io.released_models DIRECTORY`` writes the fixtures of the importable version of
fastlvq. Stored outputs depend on the inputs below, so add new inputs and never change one.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fastlvq
from fastlvq.embed import write_checkpoint
from tests.catalogue import ESTIMATORS, REGRESSORS, create_seeded

ROW_COUNT, QUERY_COUNT = 150, 20
METHODS = [
    "predict",
    "predict_proba",
    "typicality",
    "transform",
    "apply",
    "vote_shares",
    "as_rows",
    "predict_interval",
    "predict_jacobian",
]
ATTRIBUTES = [
    "classes_",
    "prototypes_",
    "prototype_labels_",
    "relevances_",
    "feature_importances_",
    "validation_errors_",
    "n_steps_",
    "selected_model_",
    "class_offsets_",
    "scaling_",
    "feature_names_in_",
    "n_leaves_",
    "n_neighbors_",
    "labels_",
    "memberships_",
    "scale_",
    "sample_indices_",
    "removed_per_pass_",
]


def create_inputs():
    """Return the labels, and each kind of table by name."""
    rng = np.random.RandomState(0)  # unlike a Generator, its stream is frozen across releases
    y = rng.permutation(ROW_COUNT) % 3
    points = 1.5 * np.eye(3)[y] + rng.normal(size=(ROW_COUNT, 3))
    intervals = np.stack([points, points + rng.uniform(size=points.shape)], axis=-1)
    codes = np.where(rng.uniform(size=ROW_COUNT) < 0.7, y, rng.randint(3, size=ROW_COUNT))
    sizes = ["small", "medium", "large"]
    mixed = pd.DataFrame(
        {
            "income": np.exp(points[:, 0]) * 1e4,
            "colour": np.array(["red", "green", "blue"])[codes],
            "size": pd.Categorical.from_codes(np.roll(codes, 1), sizes, ordered=True),
            "member": codes > 0,
            "day": np.datetime64("2020-01-01") + (100 * points[:, 1]).astype("m8[D]"),
            "wait": (600 * points[:, 2]).astype("m8[s]"),
        }
    )
    for name in mixed.columns.drop("member"):
        mixed[name] = mixed[name].mask(rng.uniform(size=ROW_COUNT) < 0.1)
    spans = pd.arrays.IntervalArray.from_arrays(*intervals[:, 0].T)
    fractions = 1 / (1 + np.exp(points[:, 1]))
    symbolic = {
        "span": spans,
        "tags": [
            frozenset("abc"[code] + "bcd"[label]) for code, label in zip(codes, y, strict=True)
        ],
        "mix": [{"u": fraction, "v": 1 - fraction} for fraction in fractions.tolist()],
    }
    return np.array(["a", "b", "c"])[y], {
        "points": points,
        "intervals": intervals.astype(np.float32),
        "mixed": mixed,
        "spans": mixed.assign(span=spans),
        "symbolic": pd.DataFrame(symbolic),
        "encoded": pd.DataFrame(
            {
                "x": points[:, 0],
                "user": [f"user {label}-{row % 30}" for row, label in enumerate(y)],
                "time": pd.to_datetime(
                    3 * np.arange(ROW_COUNT) * 86_400 + (8 * y + points[:, 1]) * 3600,
                    unit="s",
                    utc=True,
                ).tz_convert("Europe/Paris"),
            }
        ),
    }


LABELS, TABLES = create_inputs()
WEIGHTS = np.arange(ROW_COUNT) % 4 / 2


def fit_models():
    """Yield each fitted model with its name, which is "estimator-table" or has a third part."""
    for cls in ESTIMATORS:
        y = TABLES["points"][:, 0] if cls in REGRESSORS else LABELS
        yield f"{cls.__name__}-mixed", create_seeded(cls).fit(TABLES["mixed"], y)
    for cls in REGRESSORS:
        yield (
            f"{cls.__name__}-intervals",
            create_seeded(cls).fit(TABLES["intervals"], TABLES["intervals"][:, :2] + 1),
        )
    variants = {
        "IOLVQ-intervals": {},
        "IOLVQ-spans": {"case": 2},
        "AdaptiveOLVQ-points": {"weights": "class", "scaling": "rank"},
        "LVQ3-points": {"class_weight": {"a": 2.0}, "scaling": None},
        "OLVQ1-points": {"class_weight": {"a": 8.0}, "costs": {("b", "a"): 9.0}},
        "FuzzyCMeansClassifier-intervals": {"adaptive": True},
        "FuzzyCMeans-intervals": {"adaptive": True, "n_clusters": 3},
        "SoftLVQ-intervals": {},
        "SoftLVQ-points": {"metric": "matrix", "scaling": "unit"},
        "GLVQ-points-local": {"metric": "local"},
        "GLVQ-mixed-matrix": {"metric": "matrix"},
        "GLVQ-intervals": {"metric": "local_matrix"},
        "CART-intervals": {"costs": {("a", "b"): 4.0}},
        "CART-points": {"selection": None},
        "KNNClassifier-points": {"metric": "cosine", "weights": "distance"},
        "OLVQ1-encoded": {},
        "SoftLVQ-encoded": {},
        "CART-encoded": {},
        "SymbolicKNN-symbolic": {},
        "SymbolicEncoder-symbolic": {},
        "IntervalScaler-intervals": {"method": "standard"},
    }
    for name, parameters in variants.items():
        model = create_seeded(getattr(fastlvq, name.split("-")[0]), **parameters)
        yield name, model.fit(get_table(name), LABELS)
    groups = np.arange(ROW_COUNT) // 3
    model = fastlvq.KNNClassifier().fit(TABLES["intervals"], LABELS, WEIGHTS, groups=groups)
    yield "KNNClassifier-intervals-weighted", model
    # A stream stops before it has seen the third class.
    rows = np.flatnonzero(LABELS != "c")
    for name in ("IOLVQ-mixed", "LVQ3-intervals", "AdaptiveOLVQ-points", "VectorQuantizer-points"):
        model = create_seeded(getattr(fastlvq, name.split("-")[0]))
        X = get_table(name).take(rows, axis=0)
        yield f"{name}-stream", model.partial_fit(X, LABELS[rows], sample_weight=WEIGHTS[rows])


def get_table(name):
    return TABLES[name.split("-")[1]]


def collect_outputs(name, model):
    """Return the predictions and the fitted attributes of `model`, as arrays without objects."""
    X = get_table(name)[:QUERY_COUNT]
    outputs = {method: getattr(model, method)(X) for method in METHODS if hasattr(model, method)}
    for attribute in ATTRIBUTES:
        # After partial_fit, a model has no importances.
        if attribute != "feature_importances_" or not name.endswith("stream"):
            outputs[attribute] = getattr(model, attribute, None)
    arrays = {key: np.asarray(value) for key, value in outputs.items() if value is not None}
    return {key: a.astype(str) if a.dtype == object else a for key, a in arrays.items()}


def assert_outputs_close(actual, expected):
    for key, value in expected.items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual[key], value, rtol=1e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(actual[key], value, err_msg=key)


def continue_stream(name, model):
    """Train `model` on all rows, and return its prototypes."""
    return model.partial_fit(get_table(name), LABELS, sample_weight=WEIGHTS).prototypes_


def read_header(path):
    with np.load(path) as file:
        return json.loads(file["header"].tobytes())


def read_expected(directory):
    """Return the outputs that `write_fixtures` recorded, by model name and then by key."""
    expected = {}
    with np.load(directory / "expected.npz") as file:
        for key, value in file.items():
            prefix, _, name = key.partition("/")
            expected.setdefault(prefix, {})[name] = value
    return expected


def write_fixtures(directory):
    directory.mkdir()
    expected = {}
    for name, model in fit_models():
        fastlvq.save(model, directory / f"{name}.npz")
        expected |= {f"{name}/{key}": value for key, value in collect_outputs(name, model).items()}
        if name.endswith("stream"):
            expected[f"continued/{name}"] = continue_stream(name, model)
        elif name.startswith("IOLVQ"):
            state, rows = model.kernel_state(), model.as_rows(get_table(name))
            for row, class_index in zip(rows, model.classes_.searchsorted(LABELS), strict=True):
                fastlvq.kernels.learn_one(state, row.ravel(), class_index)
            (directory / f"{name}.checkpoint").write_bytes(write_checkpoint(state))
            expected[f"restored/{name}"] = model.with_kernel_state(state).prototypes_
    np.savez_compressed(directory / "expected.npz", allow_pickle=False, **expected)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
