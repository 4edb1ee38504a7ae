"""Scalings: their values, the choice made by "auto", and results in input units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.datasets import make_blobs as make_sklearn_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.preprocessing import normalize

import fastlvq
from fastlvq import IOLVQ, LVQ1, LVQ3, KNNClassifier, SymbolicKNN, VectorQuantizer
from fastlvq.model_selection.training_data import read_raw_rows
from fastlvq.preprocessing.scaling import SCALINGS
from tests.catalogue import CLUSTERERS, EDITORS, NEAREST_PROTOTYPE, ONLINE, create_seeded
from tests.data import get_data_path, make_blobs
from tests.oracles.inputs import scale_features, transform_row
from tests.oracles.neighbors import compute_distances
from tests.preprocessing.mixed import make_mixed_frame
from tests.processes import run_python

PROTOTYPE_CLASSIFIERS = [*NEAREST_PROTOTYPE, fastlvq.SoftLVQ, fastlvq.GLVQ]
# The scalings that match the reference implementation up to rounding.
EXACT_SCALINGS = [None, "standard", "minmax", "unit"]


def make_unevenly_scaled_blobs(n_rows=241, *, intervals=False):
    X, y = make_blobs(n_rows, intervals=intervals)
    scales = np.array([1e-3, 1, 1e4])
    return X * (scales[:, None] if intervals else scales) + 5, y


def compute_cv_accuracy(model, X, y):
    return cross_val_score(model, X, y, cv=StratifiedKFold(4, shuffle=True, random_state=0)).mean()


@pytest.mark.parametrize("scaling", EXACT_SCALINGS)
def test_distances_match_reference_scaling(scaling, intervals):
    X, y = make_unevenly_scaled_blobs(intervals=intervals)
    expected = compute_distances(scale_features(X, scaling), scale_features(X, scaling)[:9])
    model = LVQ1(init=(X[:9], np.arange(9) % 3), n_steps=0, scaling=scaling).fit(X, y)
    assert model.scaling_ == scaling
    assert_allclose(model.transform(X), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(("scaling", "n_pieces"), [("rank", 8), ("blend", 16)])
def test_piecewise_scaling_approximates_ranks(scaling, n_pieces, intervals):
    X = np.exp(make_blobs(241, intervals=intervals)[0] / 4)
    raw, _ = read_raw_rows(X, None)
    actual = (
        raw.fit_preprocessor(SCALINGS[scaling]).transform_rows(raw.rows, False).reshape(X.shape)
    )
    expected = scale_features(X, scaling)
    assert_array_equal(actual.argsort(axis=0), X.argsort(axis=0))
    piece_range = np.ptp(expected) / n_pieces
    assert np.abs(actual - expected).max() < piece_range
    assert np.abs(actual - expected).mean() < piece_range / 8


@pytest.mark.parametrize("estimator_class", EDITORS)
@pytest.mark.parametrize("scaling", EXACT_SCALINGS[1:])
def test_editors_compute_distances_on_scaled_rows(estimator_class, scaling):
    X, y = make_unevenly_scaled_blobs()
    expected = (
        create_seeded(estimator_class, scaling=None)
        .fit(scale_features(X, scaling), y)
        .sample_indices_
    )
    assert_array_equal(
        create_seeded(estimator_class, scaling=scaling).fit(X, y).sample_indices_, expected
    )


def assert_kernel_matches_reference(scaling, tables):
    for table in tables:
        raw, _ = read_raw_rows(table, None)
        preprocessor = raw.fit_preprocessor(SCALINGS[scaling])
        # Distant rows, unknown codes, an all-zero row and an all-missing row; an odd total count.
        rows = np.vstack([raw.rows[:21], raw.rows[:4] * 1e9, -raw.rows[:2], raw.rows[:2] * 0])
        for has_missing in {raw.has_missing, True}:
            rows[-1] = np.nan if has_missing else 0
            expected = [
                transform_row(preprocessor, row.reshape(raw.schema.n_features, -1)) for row in rows
            ]
            tolerance = 10 * np.finfo(rows.dtype).eps
            assert_allclose(
                preprocessor.transform_rows(rows.copy(), has_missing),
                expected,
                tolerance,
                tolerance,
            )


def make_tables():
    intervals = make_blobs(100, 5, intervals=True)[0]
    intervals[::7, 1, 0], intervals[5, 2, 1] = np.nan, 1e9
    tables = [make_blobs(100, p, dtype=dtype)[0] for p, dtype in [(1, "f8"), (8, "f4"), (17, "f8")]]
    return [*tables, intervals, make_mixed_frame()[0], make_mixed_frame(missing_fraction=0)[0]]


@pytest.mark.parametrize("scaling", SCALINGS)
def test_kernel_matches_reference(scaling):
    assert_kernel_matches_reference(scaling, make_tables())


@pytest.mark.integration
@pytest.mark.parametrize("environment_variable", ["NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK"])
def test_kernel_has_no_out_of_bounds_access(environment_variable, request):
    code = """
        from tests.preprocessing.test_scaling import assert_kernel_matches_reference, make_tables
        for scaling in ("rank", "unit"):
            assert_kernel_matches_reference(scaling, make_tables()[2:5])
    """
    run_python(code, request.config.rootpath, **{environment_variable: 1})


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", PROTOTYPE_CLASSIFIERS)
def test_default_scaling_matches_standardization_on_wine_with_timestamp(estimator_class):
    X, y = load_wine(return_X_y=True)
    with_timestamp = np.column_stack([X, 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, len(y))])
    for table in (X, with_timestamp):
        losses = [
            compute_cv_accuracy(
                create_seeded(estimator_class, scaling=None, random_state=seed),
                scale_features(table, "standard"),
                y,
            )
            - compute_cv_accuracy(create_seeded(estimator_class, random_state=seed), table, y)
            for seed in range(3)
        ]
        assert np.mean(losses) < 0.03


@pytest.mark.parametrize("estimator_class", [IOLVQ, LVQ3, KNNClassifier])
def test_auto_does_not_scale_principal_components_or_embeddings(estimator_class):
    X, y = load_digits(return_X_y=True)
    components = PCA(60, svd_solver="full").fit_transform(X)
    for table in (components, normalize(components)):
        assert create_seeded(estimator_class, scaling="auto").fit(table, y).scaling_ is None


@pytest.mark.slow
def test_default_scaling_has_low_error_on_skewed_intervals():
    frame = pd.read_csv(get_data_path("interval/scientific_production.csv.gz"))
    X = fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$"), inverted="swap")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert 1 - cross_val_score(create_seeded(IOLVQ), X, frame.iloc[:, -1], cv=folds).mean() <= 0.12


@pytest.mark.parametrize("estimator_class", CLUSTERERS)
def test_clusterers_scale_only_mixed_tables(estimator_class):
    assert create_seeded(estimator_class).fit(*load_wine(return_X_y=True)).scaling_ is None
    assert create_seeded(estimator_class).fit(*make_mixed_frame()).scaling_ is not None


@pytest.mark.parametrize("estimator_class", [KNNClassifier, SymbolicKNN, *EDITORS])
def test_neighbor_methods_scale_by_default(estimator_class):
    assert create_seeded(estimator_class).fit(*load_wine(return_X_y=True)).scaling_ is not None


def test_default_neighbor_methods_are_accurate_on_raw_wine():
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(KNNClassifier(), X, y).mean() > 0.92
    assert len(fastlvq.Multiedit(random_state=0).fit(X, y).sample_indices_) > 120
    assert_array_equal(
        fastlvq.find_label_errors(X, y)[0], fastlvq.find_label_errors(X, y, scaling="auto")[0]
    )


def test_symbolic_knn_classifies_fish():
    frame = pd.read_csv(get_data_path("interval/fish.csv"))
    X, y = fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$")), frame.iloc[:, -1]
    assert cross_val_score(SymbolicKNN(), X, y, cv=LeaveOneOut()).mean() >= 0.75


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_clusters_are_independent_of_units(seed):
    frame = pd.read_csv(get_data_path("interval/car.csv"))
    X = np.asarray(fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$")))
    labels, rescaled_labels = (
        fastlvq.FuzzyCMeans(4, adaptive=True, random_state=seed).fit(rows).labels_
        for rows in (X, X * 10.0 ** np.arange(8)[:, None])
    )
    assert adjusted_rand_score(frame.iloc[:, -1], labels) > 0.5
    assert_array_equal(rescaled_labels, labels)


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [IOLVQ, LVQ3, KNNClassifier])
@pytest.mark.parametrize("seed", range(5))
def test_scaling_is_judged_per_class(estimator_class, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(15_000, 5)), rng.random(15_000) < 0.005
    X[:, 0] = (X[:, 0] + 7 * y) / 1000
    model = create_seeded(estimator_class).fit(X[:5000], y[:5000])
    assert model.predict(X[5000:][y[5000:]]).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_scaling_is_not_judged_on_rows_of_one_group(seed):
    # The column in large units identifies the group, and the small one predicts the class.
    rng, groups = np.random.default_rng(seed), np.arange(600) // 6
    y = groups % 2
    X = np.column_stack([rng.normal(size=100)[groups], rng.normal(y * 2.0) / 10_000])
    assert KNNClassifier().fit(X, y).scaling_ is None
    assert KNNClassifier().fit(X, y, groups=groups).scaling_ is not None


@pytest.mark.slow
def test_accuracy_is_robust_to_sentinel_row_for_every_seed():
    X, y = load_iris(return_X_y=True)
    corrupted = X.copy()
    corrupted[0] = -9999
    for seed in range(20):
        clean_model, corrupted_model = (
            fastlvq.SoftLVQ(random_state=seed).fit(Z, y) for Z in (X, corrupted)
        )
        assert corrupted_model.score(X[1:], y[1:]) >= clean_model.score(X[1:], y[1:]) - 0.03, seed


@pytest.mark.parametrize("estimator_class", PROTOTYPE_CLASSIFIERS)
@pytest.mark.parametrize("value", [1e12, -9999])
def test_accuracy_is_robust_to_one_outlier(estimator_class, value):
    X, y = make_sklearn_blobs(300, 4, centers=3, random_state=1)
    corrupted = X.copy()
    corrupted[0, 0] = value
    assert (
        create_seeded(estimator_class).fit(corrupted, y).score(X, y)
        >= create_seeded(estimator_class).fit(X, y).score(X, y) - 0.03
    )


@pytest.mark.parametrize("scaling", ["standard", "minmax", "rank"])
def test_scaling_of_inliers_is_robust_to_one_outlier(scaling):
    X, y = make_blobs(400)
    init, corrupted = (X[1:4], [0, 1, 2]), X.copy()
    corrupted[0, 0] = 1e12
    clean_model, corrupted_model = (
        LVQ1(init=init, n_steps=0, scaling=scaling).fit(Z, y) for Z in (X, corrupted)
    )
    assert_allclose(
        corrupted_model.transform(X[1:]), clean_model.transform(X[1:]), rtol=0.1, atol=0.01
    )
    assert (
        corrupted_model.transform([[-50, 0, 0]]).min()
        > corrupted_model.transform(X[1:]).min(axis=1).max()
    )


@pytest.mark.parametrize("estimator_class", [*PROTOTYPE_CLASSIFIERS, *CLUSTERERS])
@pytest.mark.parametrize("scaling", ["standard", "minmax", "rank"])
def test_prototypes_are_in_input_units(estimator_class, scaling):
    X, y = make_blobs(200)
    factors, offsets = 2.0 ** np.array([-10, 0, 13]), np.array([0, 1000, -5e4])
    original, rescaled = (
        create_seeded(estimator_class, scaling=scaling).fit(Z, y)
        for Z in (X, X * factors + offsets)
    )
    assert_allclose((rescaled.prototypes_ - offsets) / factors, original.prototypes_, atol=0.02)


@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax", "rank", "blend"])
def test_init_is_in_input_units(scaling, intervals):
    X, y = make_unevenly_scaled_blobs(intervals=intervals)
    init = X[:9] * 1.5
    model = LVQ1(init=(init, np.arange(9) % 3), n_steps=0, scaling=scaling).fit(X, y)
    assert model.scaling_ == (None if scaling == "auto" else scaling)
    assert_allclose(model.prototypes_, init)
    assert_allclose(VectorQuantizer(init=init, n_steps=0, scaling=scaling).fit(X).prototypes_, init)


def test_init_accepts_frame_rows():
    frame, y = make_mixed_frame(missing_fraction=0)
    model = LVQ1(init=(frame[:12], y[:12]), n_steps=0).fit(frame, y)
    assert_allclose(model.prototypes_, model.as_rows(frame[:12]), atol=1e-6)


def test_init_model_provides_scaling_and_categories(tmp_path):
    frame, y = pd.DataFrame({"colour": ["green", "red", "blue"] * 20}), np.array([0, 1, 0] * 20)
    initial_model = create_seeded(LVQ1, n_prototypes=2, scaling="rank").fit(
        frame[frame["colour"] != "blue"], y[np.arange(60) % 3 < 2]
    )
    model = LVQ3(init=initial_model, n_steps=0).fit(frame, y)
    fastlvq.save(model, tmp_path / "model")
    for estimator in (model, fastlvq.load(tmp_path / "model").fit(frame, y)):
        colours = np.array(estimator.categories_["colour"])[estimator.prototypes_[:, 0].astype(int)]
        assert (estimator.scaling_, colours.tolist()) == ("rank", ["green", "red"])


@pytest.mark.parametrize("estimator_class", [*ONLINE, VectorQuantizer])
def test_partial_fit_reuses_preprocessor_of_first_chunk(estimator_class):
    frame, y = make_mixed_frame()
    model = create_seeded(estimator_class).partial_fit(frame, y)
    preprocessor, initial_prototypes = model._model.preprocessor, model.prototypes_
    next_chunk, y = make_mixed_frame(seed=1)
    with pytest.warns(UserWarning, match="'colour' holds values such as 'new'"):
        model.partial_fit(next_chunk.assign(colour="new"), y)
    assert model._model.preprocessor is preprocessor
    assert not np.array_equal(model.prototypes_, initial_prototypes)
    assert estimator_class is VectorQuantizer or model.score(*make_mixed_frame(seed=2)) > 0.85


@pytest.mark.parametrize("estimator_class", [*ONLINE, VectorQuantizer])
@pytest.mark.parametrize("scaling", ["standard", None, "unit"])
def test_small_first_chunk_keeps_the_requested_scaling(estimator_class, scaling):
    X, y = make_unevenly_scaled_blobs()
    model = create_seeded(estimator_class, scaling=scaling).partial_fit(X[:1], y[:1])
    assert model.partial_fit(X[1:], y[1:]).scaling_ == scaling


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_noise_of_a_constant_is_not_amplified(dtype):
    X, y = make_blobs(dtype=dtype)
    noisy, exact = X.copy(), X.copy()
    noisy[:, 0], exact[:, 0] = (0.21 * X[:, 1]) / X[:, 1], 0.21
    assert np.ptp(noisy[:, 0]) > 0
    actual, expected = (
        create_seeded(fastlvq.OLVQ1, scaling="standard").fit(rows, y) for rows in (noisy, exact)
    )
    assert_array_equal(actual.predict_proba(noisy), expected.predict_proba(exact))
    assert actual.typicality(noisy).all()
