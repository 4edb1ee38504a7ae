"""The model file, field by field. A change here needs a new version; see `migrations`."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int8, int32, int64, isinf, isnan

import fastlvq
from fastlvq.io.archive import read_archive, write_archive
from fastlvq.io.fields import (
    Attribute,
    ByIndex,
    Choice,
    Field,
    LabelVector,
    NumericArray,
    Optional,
    Record,
    Scalar,
    Sizes,
    Text,
    Vector,
)
from fastlvq.io.migrations import VERSION, describe_newer_version, migrate
from fastlvq.io.version_1 import (
    Version1NeighborsModel,
    Version1Preprocessor,
    Version1SymbolicNeighborsModel,
)
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.online import rules
from fastlvq.kernels.preprocessing.encodings import CLAMP, LOOKUP, PHASE, WAVE
from fastlvq.kernels.probabilities.calibration import N_CONSTANTS
from fastlvq.kernels.probabilities.support import N_SUPPORT_ROWS
from fastlvq.kernels.tree.nodes import Nodes, Surrogates, Tree
from fastlvq.models.base import Model, check_invariant
from fastlvq.models.calibration import Calibration
from fastlvq.models.classifiers import (
    CLASS_MEANS,
    INITIALIZATION,
    TRAINED,
    MixtureModel,
    NearestPrototypeModel,
    TrainingHistory,
)
from fastlvq.models.clusters import FuzzyModel, QuantizerModel
from fastlvq.models.local_mixture import (
    DESCENT,
    PROJECTION,
    LocalMixtureModel,
    MixtureEnsemble,
    PrototypeDescription,
)
from fastlvq.models.mixture import Mixture
from fastlvq.models.neighbor_means import NeighborMeansModel
from fastlvq.models.neighbors import (
    NeighborsModel,
    SymbolicNeighborsModel,
    VotingCalibration,
)
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.regression_tree import RegressionTreeModel
from fastlvq.models.regressor import ConformalScores
from fastlvq.models.scalers import EncoderModel, ScalerModel
from fastlvq.models.selection import RowSelection
from fastlvq.models.stream import StreamState
from fastlvq.models.summary import LazySummary, TrainingSummary
from fastlvq.models.support import Support
from fastlvq.models.tree import PruningPath, TreeModel
from fastlvq.models.tree_probabilities import ClassWeights
from fastlvq.models.voters import Voting
from fastlvq.preprocessing.continuous import TargetSchema
from fastlvq.preprocessing.encodings import CYCLES, Encoding
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.preprocessor import DERIVED, Preprocessor
from fastlvq.preprocessing.schema import Feature, FeatureKind, Schema


def _construct_preprocessor(**fields: Any) -> Preprocessor:
    # A model from version 1 is stored with fill values of NaN.
    has_fill_values = not np.isnan(fields["transforms"].fill_values[:1]).any()
    return (Preprocessor if has_fill_values else Version1Preprocessor)(**fields)


class NeighborsRecord(Record):
    """A k-NN model. If its key ``gives_shares`` is true, it is read as `version_1_cls`."""

    def __init__(self, cls: type, version_1_cls: type, /, **fields: Any) -> None:
        super().__init__(cls, **fields)
        self.version_1_record = Record(version_1_cls, **fields)

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return super().write(value) | {"gives_shares": not value.has_typicality}

    def read(self, value: Any, name: str, sizes: Sizes, **extra_arguments: Any) -> Any:
        """Validate the keys of `value`, and construct its model."""
        fields = dict(value)
        if FLAG.read(fields.pop("gives_shares"), "gives_shares", sizes):
            return self.version_1_record.read(fields, name, sizes, **extra_arguments)
        return super().read(fields, name, sizes, **extra_arguments)


MODEL_DTYPE = None  # the dtype that the model computes in
COUNT, FRACTION, FLAG = Scalar(int, 0), Scalar(float, 0, 1), Scalar(bool)
CLASSES = LabelVector("classes")

FLOAT_DTYPE = Choice({"float32": np.dtype(float32), "float64": np.dtype(float64)})

FEATURE = Record(
    Feature,
    kind=Choice(
        {
            "number": FeatureKind.NUMBER,
            "date": FeatureKind.DATE,
            "duration": FeatureKind.DURATION,
            "category": FeatureKind.CATEGORY,
            "ordered": FeatureKind.ORDERED,
            "empty": FeatureKind.EMPTY,
        }
    ),
    categories=Field(),
    n_frequent=COUNT,
    hashes=Vector(np.uint64),
    unknown_fraction=FRACTION,
    time_zone=Optional(Text()),
)
ENCODING = Record(
    Encoding,
    kind=Choice({"clamp": CLAMP, "lookup": LOOKUP, "phase": PHASE, "wave": WAVE}),
    table=Vector(float64),
    label=Text(),
)
PREPROCESSOR = Record(
    _construct_preprocessor,
    layout=Attribute(
        "schema",
        Record(
            Schema,
            n_variables=Attribute("n_features", Scalar(int, 1, axis="variables")),
            n_bounds=Scalar(int, 1, 2),
            dtype=FLOAT_DTYPE,
            columns=Field(),
            non_numbers=Attribute("non_numeric_features", ByIndex("variables", FEATURE)),
        ),
    ),
    sources=NumericArray(int64, "mapped", index_axis="variables"),
    roles=NumericArray(int64, "mapped", minimum=DERIVED),
    curves=Attribute(
        "transforms",
        Record(
            PiecewiseLinear,
            knots=NumericArray(float64, "mapped", "pieces", allow=isinf),
            values=NumericArray(float64, "mapped", "pieces"),
            slopes=NumericArray(float64, "mapped", "pieces", minimum=0),
            fills=Attribute("fill_values", NumericArray(float64, "mapped", allow=isnan)),
        ),
    ),
    scaling=Choice(
        {"none": None} | {name: name for name in ("standard", "minmax", "rank", "blend", "unit")}
    ),
    is_normed=Attribute("is_normalized", FLAG),
    had_gaps=Attribute("had_missing", FLAG),
    dtype=FLOAT_DTYPE,
    limit=Scalar(float, 1),
    encodings=ByIndex("mapped", ENCODING),
)
PROTOTYPES = Record(
    Prototypes,
    vectors=NumericArray(MODEL_DTYPE, "prototypes", "coordinates"),
    labels=NumericArray(int64, "prototypes", index_axis="classes"),
    relevances=NumericArray(MODEL_DTYPE, "prototypes", "weights", minimum=0),
    gamma=NumericArray(float64, "prototypes", allow=isinf),
    credit=Attribute("net_updates", NumericArray(float64, "prototypes")),
    spreads=Attribute("variances", NumericArray(float64, "prototypes", "spreads")),
    time=Attribute("step_count", Scalar(int)),
    shrinkage=Scalar(float, 0),
)
MIXTURE = Record(
    Mixture,
    metric=Record(
        Metric,
        projection=NumericArray(float32, "rank", "coordinates"),
        prototypes=NumericArray(float32, "prototypes", "width"),
        weights=NumericArray(float32, "prototypes", "width"),
        local_maps=NumericArray(float32, "prototypes", "local_map"),
        offsets=NumericArray(float32, "prototypes"),
    ),
    places=Attribute("positions", NumericArray(float64, "prototypes", "coordinates")),
    labels=NumericArray(int64, "prototypes", index_axis="classes"),
    soft=FLAG,
    time=Attribute("step_count", Scalar(int)),
)
RULE = Record(
    rules.Rule,
    kind=Choice(
        {
            "none": rules.NO_LEARNING,
            "LVQ1": rules.LVQ1,
            "OLVQ1": rules.OLVQ1,
            "LVQ2": rules.LVQ2,
            "LVQ21": rules.LVQ21,
            "LVQ3": rules.LVQ3,
            "DSM": rules.DSM,
        }
    ),
    rate=FRACTION,
    n_steps=COUNT,
    floor=Attribute("min_rate", FRACTION),
    late_floor=Attribute("final_min_rate", FRACTION),
    window=FRACTION,
    epsilon=FRACTION,
    stabilize=FLAG,
    weights_by_class=FLAG,
    shrinkage=Scalar(float, 0),
)
STREAM = Record(
    StreamState,
    wanted=Attribute("requested_counts", NumericArray(int64, "classes", minimum=0)),
    usual_count=Attribute("default_count", COUNT),
    is_closed=Attribute("has_fixed_classes", FLAG),
    n_rows=COUNT,
    total_weight=Scalar(float, 0),
    rng=Field(),
    digests=NumericArray(np.uint64, "digests"),
    match_probability=FRACTION,
    samples=ByIndex("variables", Vector(float64, allow=isnan)),
)
HISTORY = Record(
    TrainingHistory,
    validation_errors=NumericArray(float64, "epochs"),
    n_epochs=COUNT,
    n_steps=Scalar(int),
    selected_model=Choice(
        {
            "trained": TRAINED,
            "initialization": INITIALIZATION,
            "class means": CLASS_MEANS,
            "unknown": None,
        }
    ),
    validation_losses=Vector(float64),
    best_epoch=COUNT,
)


CALIBRATION = Record(
    lambda constants, **fields: Calibration(**fields, stored_constants=constants),
    distances=NumericArray(float64, "calibration_rows", "classes", allow=isinf),
    y=NumericArray(int64, "calibration_rows", index_axis="classes"),
    constants=NumericArray(float64, "constants", minimum=np.nextafter(0, 1)),
    class_offsets=NumericArray(float64, "class_offsets", minimum=0),
)
NOVELTY = Record(NoveltyReference, scores=NumericArray(float64, "novelty_rows", allow=isinf))
SUPPORT = Record(
    Support,
    table=NumericArray(float64, "support_rows", "support_columns", allow=isinf),
    imputations=NumericArray(float64, "imputations", "imputed_columns"),
    marginals=NumericArray(float64, "marginals", "marginal_columns", allow=isnan),
)
TREE = Record(
    Tree,
    nodes=Record(
        Nodes,
        children=NumericArray(int32, "nodes", index_axis="nodes"),
        coordinates=NumericArray(int32, "nodes", index_axis="coordinates"),
        thresholds=NumericArray(MODEL_DTYPE, "nodes"),
        sets=NumericArray(int32, "nodes", minimum=-3),
        fallbacks=NumericArray(int8, "nodes", minimum=0),
        answers=NumericArray(int32, "nodes", index_axis="classes"),
        majorities=NumericArray(int32, "nodes", index_axis="classes"),
        masses=NumericArray(float64, "nodes"),
        risks=NumericArray(float64, "nodes"),
        counts=NumericArray(int32, "nodes"),
        gains=NumericArray(float64, "nodes"),
    ),
    surrogates=Record(
        Surrogates,
        nodes=NumericArray(int32, "surrogates", index_axis="nodes"),
        coordinates=NumericArray(int32, "surrogates", index_axis="coordinates"),
        thresholds=NumericArray(MODEL_DTYPE, "surrogates"),
        sets=NumericArray(int32, "surrogates", minimum=-2),
        agreements=NumericArray(float64, "surrogates", minimum=0),
        adjusted=NumericArray(float64, "surrogates", minimum=0),
    ),
    sides=NumericArray(int8, "sides", minimum=-1),
)
PRUNING_PATH = Record(
    PruningPath,
    alpha=NumericArray(float64, "subtrees", allow=isinf),
    n_leaves=NumericArray(int64, "subtrees"),
    training_error=NumericArray(float64, "subtrees"),
    estimated_error=NumericArray(float64, "subtrees", allow=isnan),
    standard_error=NumericArray(float64, "subtrees", allow=isnan),
)
SUMMARY = Record(
    TrainingSummary,
    rows_won=NumericArray(float64, "prototypes", minimum=0),
    purity=NumericArray(float64, "prototypes", allow=isnan),
    importances=NumericArray(float64, "variables", minimum=0),
    means=NumericArray(float64, "coordinates"),
    deviations=NumericArray(float64, "coordinates", minimum=0),
    typical_rows=NumericArray(float64, "described", "described_values", allow=isnan),
    mode_fractions=NumericArray(float64, "described", "described_features", allow=isnan),
    n_described=NumericArray(int64, "described", minimum=0),
)
LAZY_SUMMARY = Optional(
    Record(LazySummary.from_summary, census=Attribute("stored_summary", SUMMARY))
)


_CLASSIFIER = {
    "classes": CLASSES,
    "support": SUPPORT,
    "costs": NumericArray(float64, "costs", "costs", minimum=0),
}
_CLUSTERS = {
    "codebook": PROTOTYPES,
    "assignments": NumericArray(int64, "rows", index_axis="prototypes"),
}
_VOTING = Record(
    Voting, k=Scalar(int, 1), by_distance=FLAG, times_count=Attribute("multiply_by_count", FLAG)
)
_NEIGHBORS = {
    **_CLASSIFIER,
    "rows": NumericArray(MODEL_DTYPE, "rows", "coordinates"),
    "y": NumericArray(int64, "rows", index_axis="classes"),
    "weights": Optional(NumericArray(float64, "rows", minimum=0)),
    "weightless": Attribute(
        "zero_weight_indices", NumericArray(int64, "weightless_rows", minimum=0)
    ),
    "weightless_rows": Attribute(
        "zero_weight_rows", Optional(NumericArray(MODEL_DTYPE, "weightless_rows", "coordinates"))
    ),
    "groups": Optional(NumericArray(int64, "rows", minimum=0)),
    "is_cosine": FLAG,
    "votes_in_content_order": FLAG,
    "settled": Attribute(
        "stored_calibration",
        Optional(
            Record(VotingCalibration, voting=_VOTING, calibration=CALIBRATION, novelty=NOVELTY)
        ),
    ),
}
_REGRESSOR = {
    "target": Record(
        TargetSchema,
        offsets=NumericArray(float64, "outputs"),
        scales=NumericArray(float64, "outputs", minimum=0),
        n_bounds=Scalar(int, 1, 2),
        is_vector=FLAG,
        names=Field(),
    ),
    "support": SUPPORT,
    "scores": Record(
        ConformalScores,
        residuals=NumericArray(float64, "calibration_rows", "outputs", allow=isinf, minimum=0),
        novelty=NOVELTY,
    ),
}
_SCALER = {
    "offsets": NumericArray(float64, "variables"),
    "scales": NumericArray(float64, "variables"),
}

# The fields of each kind of model, besides its `PREPROCESSOR`.
MODELS = {
    "nearest": Record(
        NearestPrototypeModel,
        **_CLASSIFIER,
        codebook=PROTOTYPES,
        calibration=CALIBRATION,
        novelty=Optional(NOVELTY),
        history=HISTORY,
        survey=Attribute("lazy_summary", LAZY_SUMMARY),
        rule=RULE,
        stream=Optional(STREAM),
    ),
    "mixture": Record(
        MixtureModel,
        **_CLASSIFIER,
        codebook=MIXTURE,
        calibration=CALIBRATION,
        novelty=Optional(NOVELTY),
        history=HISTORY,
        survey=Attribute("lazy_summary", LAZY_SUMMARY),
    ),
    "quantizer": Record(QuantizerModel, **_CLUSTERS, n_steps=COUNT, stream=STREAM),
    "fuzzy": Record(
        FuzzyModel,
        **_CLUSTERS,
        fuzzifier=Scalar(float, 1),
        training_memberships=NumericArray(MODEL_DTYPE, "rows", "prototypes"),
        objectives=NumericArray(float64, "iterations", allow=isinf),
    ),
    "neighbors": NeighborsRecord(NeighborsModel, Version1NeighborsModel, **_NEIGHBORS),
    "symbolic neighbors": NeighborsRecord(
        SymbolicNeighborsModel,
        Version1SymbolicNeighborsModel,
        **_NEIGHBORS,
        variables=Attribute("features", Field()),
        k=Scalar(int, 1),
        errors_by_k=NumericArray(float64, "ks"),
    ),
    "tree": Record(
        TreeModel,
        **_CLASSIFIER,
        grown=Attribute("unpruned", TREE),
        split_alphas=NumericArray(float64, "nodes", allow=isinf),
        leaf_masses=Attribute(
            "leaf_weights",
            Record(
                ClassWeights,
                nodes=NumericArray(int32, "shares", index_axis="nodes"),
                labels=NumericArray(int32, "shares", index_axis="classes"),
                masses=Attribute("weights", NumericArray(float64, "shares", minimum=0)),
            ),
        ),
        accuracies=NumericArray(float64, "accuracies", allow=isnan, minimum=0),
        path=PRUNING_PATH,
        alpha=Scalar(float),
        n_folds=COUNT,
    ),
    "local mixture": Record(
        LocalMixtureModel,
        **_REGRESSOR,
        ensemble=Record(
            MixtureEnsemble,
            parameters=NumericArray(float64, "members", "prototypes", "parameters"),
            ramps=NumericArray(float64, "ramps", "ramp_columns"),
            error_scales=NumericArray(float64, "members", "prototypes", minimum=0),
            centres=NumericArray(float64, "members", "prototypes", "coordinates"),
        ),
        description=Record(
            PrototypeDescription,
            rows_won=NumericArray(float64, "described", minimum=0),
            targets=NumericArray(float64, "described", "outputs", allow=isnan),
            typical_rows=NumericArray(float64, "described", "described_values", allow=isnan),
            mode_fractions=NumericArray(float64, "described", "variables", allow=isnan),
        ),
        selected_model=Choice({"gradient descent": DESCENT, "variable projection": PROJECTION}),
        validation_losses=Vector(float64),
        n_outliers=COUNT,
    ),
    "neighbor means": Record(
        NeighborMeansModel,
        **_REGRESSOR,
        rows=NumericArray(MODEL_DTYPE, "rows", "coordinates"),
        outputs=NumericArray(float64, "rows", "outputs"),
        weights=Optional(NumericArray(float64, "rows", minimum=0)),
        row_indices=NumericArray(int64, "rows", minimum=0),
        k=Scalar(int, 1),
        by_distance=FLAG,
        min_error_scale=Scalar(float, 0),
    ),
    "regression tree": Record(
        RegressionTreeModel,
        **_REGRESSOR,
        unpruned=TREE,
        split_alphas=NumericArray(float64, "nodes", allow=isinf),
        node_means=NumericArray(float64, "nodes", "outputs"),
        held_out_errors=Vector(float64),
        path=PRUNING_PATH,
        alpha=Scalar(float),
        n_folds=COUNT,
    ),
    "selection": Record(
        RowSelection,
        classes=CLASSES,
        kept=NumericArray(int64, "kept_rows", minimum=0),
        kept_per_class=NumericArray(int64, "classes"),
        removed_per_class=NumericArray(int64, "classes"),
        removed_per_pass=NumericArray(int64, "passes"),
        added_per_sweep=Optional(NumericArray(int64, "sweeps")),
        links=Optional(NumericArray(int64, "links", "ends")),
    ),
    "scaler": Record(ScalerModel, **_SCALER),
    "encoder": Record(EncoderModel, **_SCALER, variables=Attribute("features", Field())),
}


class Contents(NamedTuple):
    """The contents of a model file: the estimator's class name, its parameters and its model."""

    estimator: str
    parameters: dict[str, Any]
    model: Model


def encode_contents(contents: Contents) -> dict[str, Any]:
    """Convert `contents` to nested dicts with the keys of the current format version."""
    estimator, parameters, model = contents
    kind_by_class: dict[Any, str] = {record.constructor: kind for kind, record in MODELS.items()}
    kind = next(kind_by_class[cls] for cls in type(model).__mro__ if cls in kind_by_class)
    header = {"version": VERSION, "estimator": estimator, "parameters": parameters, "kind": kind}
    return header | {
        "inputs": PREPROCESSOR.write(model.preprocessor),
        "model": MODELS[kind].write(model),
    }


def write_model(path: str | os.PathLike[str], contents: Contents) -> None:
    """Write a model file of the current version."""
    write_archive(path, encode_contents(contents))


def _check_preprocessor(preprocessor: Preprocessor) -> None:
    schema = preprocessor.schema
    source_increments = np.diff(preprocessor.sources, prepend=-1, append=schema.n_features)
    check_invariant(
        source_increments[0] == source_increments[-1] == 1
        and np.isin(source_increments, (0, 1)).all(),
        "sources does not list every feature in ascending order",
    )
    check_invariant(preprocessor.transforms.knots.shape[1] > 0, "knots has no columns")
    check_invariant(
        schema.columns is None or len(schema.columns) == schema.n_features,
        f"columns does not have one name for each of the {schema.n_features} features",
    )
    for output, encoding in preprocessor.encodings.items():
        size, feature = len(encoding.table), schema.get_feature(preprocessor.sources[output])
        is_cycle = size > 0 and size % 2 == 0 and encoding.table[0] in CYCLES
        is_valid = {CLAMP: size == 2, LOOKUP: feature.has_codes and 0 < size == feature.n_codes}
        check_invariant(
            is_valid.get(encoding.kind, is_cycle), f"the table of encoding {output} is invalid"
        )
    check_invariant(
        preprocessor.encodings.keys() >= set(np.flatnonzero(preprocessor.roles == DERIVED)),
        "a derived feature has no encoding",
    )


def decode_contents(payload: dict[str, Any], source: object) -> Contents:
    """Migrate and validate what `encode_contents` returned in this or an earlier release.

    A ValueError names the `source`, such as a path, and the invalid field.
    """
    if payload["version"] > VERSION:
        raise ValueError(f"{source} {describe_newer_version(payload['version'])}")
    try:
        payload = migrate(payload)
        estimator, kind = payload["estimator"], payload["kind"]
        check_invariant(estimator in fastlvq.__all__, f"there is no estimator called {estimator!r}")
        sizes: dict[str, Any] = {
            "constants": N_CONSTANTS,
            "ends": 2,
            "support_rows": N_SUPPORT_ROWS,
        }
        if "classes" not in payload["model"]:
            sizes["classes"] = 1  # the labels of a clusterer or a regression tree are 0
        preprocessor = PREPROCESSOR.read(payload["inputs"], "inputs", sizes)
        _check_preprocessor(preprocessor)
        sizes |= {"coordinates": preprocessor.n_coordinates, "dtype": preprocessor.dtype}
        model = MODELS[kind].read(payload["model"], "model", sizes, preprocessor=preprocessor)
        model.validate()
        return Contents(estimator, payload["parameters"], model)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} is inconsistent: {cause}.") from error


def read_model(path: str | os.PathLike[str]) -> Contents:
    """Read and validate a model file of any version."""
    return decode_contents(read_archive(path), path)
