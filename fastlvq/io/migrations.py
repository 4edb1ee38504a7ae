"""Migrations from each version of the model file to the next.

A migration converts the decoded payload of one version to that of the next. It depends on no
runtime class, so it never has to change. `format` then validates the result like any other file.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

type Payload = dict[str, Any]

_MAX_FEATURES_V1 = 2**26  # far above any real table; it bounds what a corrupt file can allocate
_RULE_NAMES_V1 = dict(enumerate(["LVQ1", "OLVQ1", "LVQ2", "LVQ21", "LVQ3", "DSM"]))
_NO_RULE_V2 = {
    "kind": "none",
    "n_steps": 0,
    **dict.fromkeys(["rate", "floor", "late_floor", "window", "epsilon", "shrinkage"], 0.0),
    **dict.fromkeys(["stabilize", "weights_by_class"], False),
}


def _migrate_v1_to_v2(payload: Payload) -> Payload:
    """Migrate version 1, which stored the public attributes and model-specific sections."""
    fitted = payload["fitted"]
    attributes = fitted["attributes"]
    converters = {
        "mixture": _convert_mixture_v1,
        "calibration": _convert_nearest_v1,
        "prototypes": _convert_clusters_v1,
        "neighbors": _convert_neighbors_v1,
        "tree": _convert_tree_v1,
        "attributes": _convert_selection_v1
        if "sample_indices_" in attributes
        else _convert_scaler_v1,
    }
    convert = next(convert for section, convert in converters.items() if section in fitted)
    kind, model = convert(fitted, attributes)
    if "classes_" in attributes:
        model["classes"] = attributes["classes_"]
    preprocessor, parameters = _convert_preprocessor_v1(fitted, attributes), payload["parameters"]
    if kind not in ("tree", "scaler", "encoder"):
        parameters = parameters | {"scaling": None}  # so a refit is unscaled, as in version 1
    header = {"estimator": payload["estimator"], "parameters": parameters, "kind": kind}
    return header | {"inputs": preprocessor, "model": model}


def _convert_preprocessor_v1(fitted: Payload, attributes: Payload) -> Payload:
    """Return the identity preprocessor, or the transform of a scaler or of a mixture.

    Version 1 did not support missing values.
    """
    n_features, n_bounds = attributes["n_features_in_"], attributes["n_bounds_"]
    if not 0 < n_features <= _MAX_FEATURES_V1:
        raise ValueError(f"n_features_in_ is {n_features}; expected 1 to {_MAX_FEATURES_V1}")
    array_names = {"prototypes": "vectors", "neighbors": "rows", "tree": "thresholds"}
    dtypes = [
        fitted[section][name].dtype.name
        for section, name in array_names.items()
        if section in fitted
    ]
    dtype = [*dtypes, "float64"][0]  # float64 if the model stores none of these arrays
    names = attributes.get("feature_names_in_")
    if "classes_" not in attributes and (features := attributes.get("variables_")):
        names = np.array(_get_encoded_names_v1(features), object)  # an encoder's output columns
        n_features = len(names)
    zeros = np.zeros((n_features, 1))
    transforms = {"knots": zeros, "values": zeros, "slopes": zeros + 1}
    output_fields = {
        "scaling": "none",
        "dtype": dtype,
        "limit": 1e15 if dtype == "float32" else 1e150,
    }
    if "scale_" in attributes:
        slopes = 1 / np.maximum(attributes["scale_"], 1e-300)
        transforms |= {"knots": attributes["offset_"][:, None], "slopes": slopes[:, None]}
    if mixture := fitted.get("mixture"):
        transforms = {name: mixture[name][::n_bounds] for name in transforms}
        output_fields = {
            "scaling": "blend" if mixture["soft"] else "none",
            "dtype": "float32",
            "limit": 1e6,
        }
    return output_fields | {
        "layout": {
            "n_variables": n_features,
            "n_bounds": n_bounds,
            "dtype": dtype,
            "columns": None if names is None else names.tolist(),
            "non_numbers": {},
        },
        "sources": np.arange(n_features, dtype="i8"),
        "roles": np.full(n_features, -1, "i8"),  # the role of a numeric feature
        "curves": transforms | {"fills": np.full(n_features, np.nan)},
        "is_normed": False,
        "had_gaps": False,
    }


def _select_keys(record: Payload, *names: str) -> Payload:
    return {name: record[name] for name in names}


def _convert_classifier_v1(fitted: Payload, attributes: Payload) -> Payload:
    calibration = fitted["calibration"]
    constants = np.array(calibration["constants"])
    return {
        "calibration": {
            "distances": calibration["distances"].astype("f8"),
            "y": calibration["y"],
            "remoteness": None,
            "constants": constants,
        },
        "survey": None,
        "history": {
            "validation_errors": attributes["validation_errors_"],
            "n_epochs": attributes["n_iter_"],
            "n_steps": attributes["n_steps_"],
        },
    }


def _convert_nearest_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    rule = fitted["rule"]
    return "nearest", _convert_classifier_v1(fitted, attributes) | {
        "codebook": fitted["prototypes"],
        "rule": rule | {"kind": _RULE_NAMES_V1[rule["kind"]]} if rule else _NO_RULE_V2,
        "stream": fitted["stream"],
    }


def _convert_mixture_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    mixture, prototypes = fitted["mixture"], fitted["prototypes"]
    # Version 1 stored the prototypes as raw rows. Transforming them gives their positions.
    knots, values, slopes = (mixture[name][None] for name in ("knots", "values", "slopes"))
    vectors = prototypes["vectors"][..., None].astype("f8")
    piece_indices = (vectors >= knots[..., 1:]).sum(axis=2, keepdims=True)
    knot, value, slope = (
        np.take_along_axis(array, piece_indices, axis=2) for array in (knots, values, slopes)
    )
    codebook = {
        "metric": _select_keys(
            mixture, "projection", "prototypes", "weights", "local_maps", "offsets"
        ),
        "places": (value + slope * (vectors - knot))[..., 0],
        "domain": np.repeat(np.array([[-np.inf], [np.inf]], "f4"), vectors.shape[1], axis=1),
        "soft": mixture["soft"],
    }
    codebook |= _select_keys(prototypes, "labels", "time")
    return "mixture", _convert_classifier_v1(fitted, attributes) | {"codebook": codebook}


def _convert_clusters_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    common = {"codebook": fitted["prototypes"], "assignments": attributes["labels_"].astype("i8")}
    if "fuzzy" not in fitted:
        return "quantizer", common | {"n_steps": attributes["n_steps_"], "stream": fitted["stream"]}
    return "fuzzy", common | {
        "fuzzifier": fitted["fuzzy"]["fuzzifier"],
        "training_memberships": attributes["memberships_"],
        "objectives": attributes["objectives_"],
    }


def _convert_neighbors_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    model = fitted["neighbors"] | dict.fromkeys(["weightless_rows", "groups", "settled"])
    model |= {"is_cosine": False, "gives_shares": True}
    if "cv_errors_" not in attributes:
        return "neighbors", model
    return "symbolic neighbors", model | {
        "variables": attributes["variables_"] and _convert_features_v1(attributes["variables_"]),
        "k": attributes["n_neighbors_"],
        "errors_by_k": attributes["cv_errors_"],
    }


def _convert_tree_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    """Convert a tree with threshold splits only, and class probabilities for every node."""
    tree = fitted["tree"]
    n_nodes, probabilities = len(tree["children"]), tree["shares"]
    if probabilities.dtype != "f8" or not (probabilities >= 0).all():
        raise ValueError("shares must be non-negative float64")
    nodes = {name: tree[name] for name in tree.keys() - {"alphas", "shares"}}
    nodes |= {"sets": np.full(n_nodes, -1, "i4"), "fallbacks": np.zeros(n_nodes, "i1")}
    nodes["majorities"] = tree["answers"]
    dtypes = dict.fromkeys(["nodes", "coordinates", "sets"], "i4")
    dtypes |= {"thresholds": tree["thresholds"].dtype, "agreements": "f8", "adjusted": "f8"}
    surrogates = {name: np.zeros(0, dtype) for name, dtype in dtypes.items()}
    leaves, labels = np.argwhere(probabilities * (tree["children"] == 0)[:, None]).T.astype("i4")
    weights = probabilities[leaves, labels] * tree["masses"][leaves]
    return "tree", {
        "grown": {"nodes": nodes, "surrogates": surrogates, "sides": np.zeros(0, "i1")},
        "split_alphas": tree["alphas"],
        "leaf_masses": {"nodes": leaves, "labels": labels, "masses": weights},
        "accuracies": np.full(len(attributes["pruning_path_"]["alpha"]) + 1, np.nan),
        "path": attributes["pruning_path_"],
        "alpha": attributes["alpha_"],
        "n_folds": attributes["n_folds_"],
    }


def _convert_selection_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    return "selection", {
        "kept": attributes["sample_indices_"],
        "kept_per_class": np.array([*attributes["kept_per_class_"].values()]),
        "removed_per_class": np.array([*attributes["removed_per_class_"].values()]),
        "removed_per_pass": attributes["removed_per_pass_"],
        "added_per_sweep": attributes.get("added_per_sweep_"),
        "links": attributes.get("pairs_"),
    }


def _convert_features_v1(features: list[Payload]) -> list[Payload]:
    """Flag the interval `features`, which version 1 divided by their range while reading."""
    return [
        feature | {"is_divided": True} if feature["kind"] == "interval" else feature
        for feature in features
    ]


def _get_encoded_names_v1(features: list[Payload]) -> list[str]:
    return [
        str(feature["name"]) if feature["kind"] == "interval" else f"{feature['name']}={key}"
        for feature in features
        for key in ([None] if feature["kind"] == "interval" else feature["domain"])
    ]


def _convert_scaler_v1(fitted: Payload, attributes: Payload) -> tuple[str, Payload]:
    if (features := attributes.get("variables_")) is not None:
        n_features = len(_get_encoded_names_v1(features))
        unscaled = {"offsets": np.zeros(n_features), "scales": np.ones(n_features)}
        return "encoder", unscaled | {"variables": _convert_features_v1(features)}
    return "scaler", {"offsets": attributes["offset_"], "scales": attributes["scale_"]}


def _migrate_v2_to_v3(payload: Payload) -> Payload:
    """Migrate version 2, which had no class offsets, costs, per-feature checks or encodings."""
    kind, model = payload["kind"], dict(payload["model"])
    if kind in ("nearest", "mixture", "neighbors", "symbolic neighbors", "tree"):
        support = {"table": np.empty((10, 0)), "imputations": np.empty((0, 0))}
        support["marginals"] = np.empty((0, 0))
        model |= {"support": support, "costs": np.empty((0, 0))}
    if kind in ("nearest", "mixture"):
        model = _split_calibration_v2(model)
        model["history"] = model["history"] | {
            "selected_model": "unknown",
            "validation_losses": np.empty(0),
            "best_epoch": 0,
        }
        if model["survey"]:
            descriptions = {
                "typical_rows": np.empty((0, 0)),
                "mode_fractions": np.empty((0, 0)),
                "n_described": np.empty(0, "i8"),
            }
            model["survey"] = {"census": model["survey"]["census"] | descriptions}
    if kind in ("nearest", "quantizer", "fuzzy"):
        model["codebook"] = model["codebook"] | {"shrinkage": 0.03}
    if kind == "mixture":
        model["codebook"] = dict(model["codebook"])
        support["table"] = _convert_domain_v2(model["codebook"].pop("domain"), payload["inputs"])
    if kind.endswith("neighbors"):
        model["settled"] = model["settled"] and _split_calibration_v2(model["settled"])
        model["votes_in_content_order"] = False
    if model.get("stream"):
        model["stream"] = model["stream"] | {
            "digests": np.empty(0, "u8"),
            "match_probability": 1.0,
            "samples": {},
        }
    return payload | {"model": model, "inputs": _convert_preprocessor_v2(payload["inputs"])}


def _convert_preprocessor_v2(preprocessor: Payload) -> Payload:
    """Add the fields of hashed categories, time zones and encodings, all of them unused."""
    defaults = {"hashes": np.empty(0, "u8"), "unknown_fraction": 1.0, "time_zone": None}
    layout = preprocessor["layout"]
    features = {index: feature | defaults for index, feature in layout["non_numbers"].items()}
    return preprocessor | {"layout": layout | {"non_numbers": features}, "encodings": {}}


def _split_calibration_v2(record: Payload) -> Payload:
    """Move the novelty scores out of the calibration of `record`, and add a margin exponent."""
    calibration = record["calibration"] | {"class_offsets": np.empty(0)}
    calibration["constants"] = np.pad(calibration["constants"], (0, 1), constant_values=1)
    scores = calibration.pop("remoteness")
    return record | {
        "calibration": calibration,
        "novelty": None if scores is None else {"scores": scores},
    }


def _convert_domain_v2(domain: Any, preprocessor: Payload) -> Any:
    """Convert a mixture's bounding box of transformed rows to the support table of raw rows."""
    layout, curves = preprocessor["layout"], preprocessor["curves"]
    sources, n_bounds = preprocessor["sources"], layout["n_bounds"]
    is_numeric = (preprocessor["roles"] == -1) & ~np.isin(sources, [*layout["non_numbers"]])
    knots, values, slopes = (curves[name][:, None] for name in ("knots", "values", "slopes"))
    if preprocessor["is_normed"] or np.isinf(domain).all():
        return np.empty((10, 0))
    limits = np.full((2, sources.max() + 1, n_bounds), np.inf)
    for side, sign in enumerate((1, -1)):
        ends = domain[1 - side].reshape(len(sources), n_bounds, 1).astype("f8")
        pieces = ((values <= ends) & np.isfinite(knots))[..., 1:].sum(axis=2, keepdims=True)
        knot, value, slope = (
            np.take_along_axis(array, pieces, 2) for array in (knots, values, slopes)
        )
        with np.errstate(all="ignore"):
            raw = np.where(slope > 0, sign * (knot + (ends - value) / slope), np.inf)
        limits[side, sources[is_numeric]] = raw[is_numeric, :, 0]
    # No gaps; a penalty for values outside the limits only; no imputation; and nothing frozen.
    edges = limits.reshape(2, -1).repeat(3, axis=0)
    return np.vstack([edges, np.repeat([[1.0], [0.0], [-1.0], [0.0]], edges.shape[1], axis=1)])


_MIGRATIONS: dict[int, Callable[[Payload], Payload]] = {1: _migrate_v1_to_v2, 2: _migrate_v2_to_v3}
VERSION = max(_MIGRATIONS) + 1


def describe_newer_version(version: int) -> str:
    """Return the error text that follows the name of a file or pickle from a later release."""
    return f"has format version {version}, newer than this release's {VERSION}. Upgrade fastlvq."


def migrate(payload: Payload) -> Payload:
    """Convert a `payload` of any version to the current version."""
    for version in range(payload["version"], VERSION):
        payload = _MIGRATIONS[version](payload)
    return payload
