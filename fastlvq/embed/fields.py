"""The fields that `c/model.h` lists, for a fitted estimator. Those left out are 0 or empty."""

from typing import Any, NamedTuple

import numpy as np

from fastlvq.embed import checkpoints, source
from fastlvq.embed.literals import encode_label
from fastlvq.estimators.base import check_not_pipeline
from fastlvq.kernels.one_row import states
from fastlvq.kernels.one_row.regression_states import REGRESSOR_STATES, MixtureRegressorState
from fastlvq.kernels.one_row.states import MixtureState, NearestState, NeighborsState, TreeState
from fastlvq.kernels.preprocessing import transform
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import from_tiles, to_tiles
from fastlvq.kernels.tree.leaves import LeafProbabilities, RoutingTable, get_missing_sentinel
from fastlvq.models.tree_probabilities import expand_probabilities
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS

# The values of the fields `task` and `method`.
CLASSIFICATION, REGRESSION, CLUSTERING = range(3)
NEAREST, MIXTURE, NEIGHBORS, TREE, LOCAL_MIXTURE = range(5)

type Fields = dict[str, Any]


class EmbeddedModel(NamedTuple):
    """A kernel `state`, the `labels` of its classes or outputs, and all its `fields`."""

    state: Any
    labels: list[Any]
    fields: Fields


def _copy_fields(state: Any, *names: str) -> Fields:
    return {name: getattr(state, name) for name in names}


def _make_transform_fields(state: Any) -> Fields:
    fields = _copy_fields(state, "n_bounds", "allows_missing", "is_identity") | {
        "raw_bytes": state.raw_dtype_array.itemsize,
        "real_bytes": state.transformed_dtype_array.itemsize,
        "n_values": state.n_coordinates,
        "n_coordinates": len(state.sources),
        "magnitude_limit": MAGNITUDE_LIMITS[state.raw_dtype_array.dtype],
    }
    if state.is_identity:
        return fields
    transforms = from_tiles(state.transforms, len(state.sources))
    pieces = transforms[:, :-1].reshape(len(transforms), -1, transform.COLUMNS_PER_PIECE)
    fields |= {
        "n_pieces": pieces.shape[1],
        "transform_limit": state.limit,
        "sources": state.sources[:, transform.SOURCE],
        "n_codes": state.sources[:, transform.N_CODES],
        "knots": pieces[..., transform.KNOT],
        "values": pieces[..., transform.VALUE],
        "slopes": pieces[..., transform.SLOPE],
        "fill_values": np.nan_to_num(transforms[:, -1]),  # NaN only if missing values are rejected
    }
    if (is_normalized := state.sources[:, transform.IS_NORMALIZED]).any():
        fields |= {"normalizes": True, "is_normalized": is_normalized}
    if state.tables.size:
        fields |= {
            "n_encoding_values": state.tables.size,
            "encodings": state.sources[:, transform.ENCODING],
            "table_starts": state.sources[:, transform.TABLE_START],
            "table_sizes": state.sources[:, transform.TABLE_SIZE],
            "encoding_tables": state.tables,
        }
    return fields


def _make_output_fields(state: Any, labels: list[Any]) -> Fields:
    """Return the labels, and what turns distances into probabilities, values and typicality."""
    texts = [encode_label(label) + b"\0" for label in labels]
    scores = state.validation_novelty[: state.counters[states.N_NOVELTY_SCORES]]
    names = "support", "imputations", "constants", "class_terms", "costs", "has_typicality"
    fields = _copy_fields(state, *names) | {
        "task": CLASSIFICATION if state.n_classes else CLUSTERING,
        "n_outputs": state.n_classes,
        "n_labels": len(texts),
        "label_bytes": sum(map(len, texts)),
        "label_text": np.frombuffer(b"".join(texts), np.int8),
        "label_starts": np.cumsum([0, *map(len, texts)])[:-1],
        "n_checked": state.support.shape[1],
        "n_imputations": len(state.imputations),
        "n_novelty_scores": len(scores),
        "validation_novelty": scores,
        "is_calibrated": state.constants.size > 0,
        "has_offsets": state.class_terms.size > 0,
        "has_costs": state.costs.size > 0,
    }
    if isinstance(state, REGRESSOR_STATES):
        fields |= _copy_fields(state, "units", "quantiles", "has_interval_targets")
        fields["task"] = REGRESSION
    return fields


def _make_tile_fields(tiles: Array, weights: Array, n_prototypes: int) -> Fields:
    n_tiles, tile_width, _ = tiles.shape
    sizes = {"n_prototypes": n_prototypes, "n_tiles": n_tiles, "tile_width": tile_width}
    return sizes | {"tiles": tiles, "weights": weights, "n_weights": weights.shape[1]}


def _make_nearest_fields(state: NearestState) -> Fields:
    codebook, rule = states.get_codebook_and_rule(state)
    count, tiles = len(codebook.labels), codebook.vectors
    fields = _make_tile_fields(tiles, state.weights[: len(tiles)], count)
    fields |= {"method": NEAREST, "labels": codebook.labels}
    if not checkpoints.can_learn(state):
        return fields
    names = "requested_counts", "insertion_typicality", "skips_repeated_rows", "counters", "moments"
    variances = checkpoints.get_used_variances(state)
    digests = state.digests[: state.counters[states.N_DIGESTS]]
    return (
        fields
        | rule._asdict()
        | _copy_fields(state, *names)
        | {
            "rule": rule.kind,
            "capacity": len(state.labels),
            "first_format_fingerprint": np.array([checkpoints.compute_first_fingerprint(state)]),
            "recent_novelty": state.recent_novelty[: state.counters[states.N_NOVELTY_SCORES]],
            "n_digests": len(digests),
            "digests": digests.view(np.int64),
            "ids": state.usage[:count, states.ID],
            "last_wins": state.usage[:count, states.LAST_WIN],
            "net_updates": state.net_updates[:count],
            "log_gamma": state.log_gamma[:count],
            "n_variance_rows": len(variances),
            "n_variances": variances.shape[1],
            "variances": variances,
        }
    )


def _find_first_runs(labels: Array) -> Array:
    """Return for each class the start and stop of its first run of adjacent prototypes."""
    starts = np.unique(labels, return_index=True)[1]
    stops = np.flatnonzero(np.diff(labels, append=-1)) + 1
    return np.column_stack([starts, stops[stops.searchsorted(starts, "right")]]).astype(np.float32)


def _make_mixture_fields(state: MixtureState) -> Fields:
    weights = state.weights[:, : 0 if state.local_maps.size else None]
    return (
        _make_tile_fields(state.prototypes, weights, len(state.labels))
        | _copy_fields(state, "projection", "local_maps", "offsets", "labels")
        | {
            "method": MIXTURE,
            "n_projected": state.rank,
            "local_map_size": state.local_maps.shape[1],
            "is_soft": state.soft,
            "class_runs": _find_first_runs(state.labels),
        }
    )


def _make_local_mixture_fields(state: Any) -> Fields:
    return (
        _make_tile_fields(state.tiles, state.tiles[:, :0], 0)
        | _copy_fields(state, "n_members", "ramps", "error_scales", "centres")
        | {
            "method": LOCAL_MIXTURE,
            "n_ramps": len(state.ramps),
            "n_centre_tiles": len(state.centres),
        }
    )


def _make_neighbors_fields(state: Any) -> Fields:
    # The C code scans all rows, in their original order, so that a tie goes to the lowest index.
    tiles = to_tiles(from_tiles(state.tiles, len(state.ids))[state.ids.argsort()], np.inf)
    is_classifier = isinstance(state, NeighborsState)
    names = ("labels", "is_cosine") if is_classifier else ("targets", "min_error_scale")
    return (
        _make_tile_fields(tiles, tiles[:, :0], len(state.ids))
        | _copy_fields(state, "by_distance", "row_weights", *names)
        | {
            "method": NEIGHBORS,
            "n_neighbors": state.k,
            "has_row_weights": state.row_weights.size > 0,
        }
    )


def _make_tree_fields(state: Any) -> Fields:
    """Return the routing table, which gives an index into tables of the distinct leaves."""
    leaves = np.flatnonzero(state.children == 0)
    if isinstance(state, TreeState):
        parts = (as_readonly_contiguous(getattr(state, name)) for name in LeafProbabilities._fields)
        columns = state.answers[leaves], expand_probabilities(LeafProbabilities(*parts), leaves)
    else:
        columns = state.error_scales[leaves], state.node_means[leaves]
    distinct, inverse = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    leaf_indices = np.zeros(len(state.children), int)
    leaf_indices[leaves] = inverse.ravel()
    first_column = "leaf_classes" if isinstance(state, TreeState) else "error_scales"
    return _copy_fields(state, *RoutingTable._fields) | {
        "method": TREE,
        "missing_sentinel": get_missing_sentinel(state.thresholds),
        "n_nodes": len(state.children),
        "n_splits": len(state.sets),
        "n_sides": len(state.sides),
        "n_leaves": len(distinct),
        "leaf_indices": leaf_indices,
        first_column: distinct[:, 0].astype(columns[0].dtype),
        "leaf_values": distinct[:, 1:],
    }


def _make_method_fields(state: Any) -> Fields:
    if isinstance(state, NearestState):
        return _make_nearest_fields(state)
    if isinstance(state, MixtureState):
        return _make_mixture_fields(state)
    if isinstance(state, MixtureRegressorState):
        return _make_local_mixture_fields(state)
    return _make_tree_fields(state) if hasattr(state, "children") else _make_neighbors_fields(state)


def embed_model(model: Any, function_name: str, **learning_options: Any) -> EmbeddedModel:
    """Convert an estimator. The `learning_options` that are not None go to ``kernel_state``."""
    check_not_pipeline(model, function_name)
    if not hasattr(model, "kernel_state"):
        raise TypeError(
            "model must be a prototype classifier, KNNClassifier, a tree, a regressor or a "
            f"clusterer, not a {type(model).__name__}."
        )
    options = {name: value for name, value in learning_options.items() if value is not None}
    if options and not hasattr(model, "with_kernel_state"):
        raise ValueError(
            f"{' and '.join(options)} cannot be set for {type(model).__name__}, which does not "
            "learn in compiled code."
        )
    state = model.kernel_state(**options)
    if isinstance(state, REGRESSOR_STATES):
        labels = model._model.target.get_column_names()
    else:
        labels = model.classes_.tolist() if state.n_classes else []
    fields = (
        _make_transform_fields(state)
        | _make_output_fields(state, labels)
        | _make_method_fields(state)
    )
    return EmbeddedModel(
        state,
        labels,
        {name: int(fields.get(name, 0)) for name in source.list_fields("FASTLVQ_INTEGERS")}
        | {name: float(fields.get(name, 0)) for name in source.list_fields("FASTLVQ_REALS")}
        | {name: fields.get(name, np.empty(0)) for name in source.list_fields("FASTLVQ_ARRAYS")},
    )
