import math
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.special import logit

import fastlvq
from fastlvq import CART, GLVQ, IOLVQ, OLVQ1, KNNClassifier, SoftLVQ, SymbolicKNN
from fastlvq.inspection.margins import decompose_margin_changes, find_nearest_prototypes
from fastlvq.inspection.shapley import compute_shapley_values, count_walks, make_plan
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from tests.catalogue import create_seeded
from tests.data import ROOT, get_data_path, make_blobs
from tests.io.released_models import TABLES

MODELS = [
    OLVQ1(),
    IOLVQ(),
    *(GLVQ(metric, n_steps=3000) for metric in ("euclidean", "local", "matrix", "local_matrix")),
    *(SoftLVQ(metric, n_steps=3000) for metric in ("combined", "relevance")),
    SoftLVQ(n_steps=3000, n_components=2),
]


def make_table(data_kind):
    X, y = make_blobs(300, 4, intervals=data_kind == "intervals", deviation=1.5)
    if data_kind == "mixed":
        X = pd.DataFrame(X, columns=list("abcd"))
        X["b"] = np.array(["low", "middle", "high"])[np.digitize(X["b"], [-1, 1])]
        X.loc[::7, "c"] = np.nan
    return X, y


@pytest.mark.parametrize("data_kind", ["points", "intervals", "mixed"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_explanation_adds_up_and_names_the_nearest_prototypes(model, data_kind):
    X, y = make_table(data_kind)
    model.set_params(n_prototypes=7, random_state=0).fit(X, y)
    explained, probabilities = model.explain(X[:40]), model.predict_proba(X[:40])
    assert_array_equal(explained.labels, model.predict(X[:40]))
    assert_array_equal(explained.probabilities, probabilities.max(axis=1))
    assert_array_equal(explained.rival_labels, probabilities.argsort(axis=1)[:, -2])
    assert_allclose(
        explained.margins + explained.head_starts, logit(probabilities.max(axis=1)), 1e-6
    )
    for labels, nearest in [
        (explained.labels, explained.prototypes),
        (explained.rival_labels, explained.rivals),
    ]:
        is_of_class = model.prototype_labels_ == labels[:, None]
        assert_array_equal(
            nearest, np.where(is_of_class, model.transform(X[:40]), np.inf).argmin(1)
        )


def enumerate_shapley_values(model, row, reference, label):
    """Average each feature's marginal contribution over all orders, on data frames."""

    @cache
    def evaluate(coalition):
        hybrids = reference.assign(
            **{name: row[name].repeat(len(reference)).array for name in coalition}
        )
        return logit(model.predict_proba(hybrids)[:, label]).mean()

    values = pd.Series(0.0, row.columns)
    for order in permutations(row.columns):
        for size, name in enumerate(order):
            values[name] += evaluate(frozenset(order[: size + 1])) - evaluate(
                frozenset(order[:size])
            )
    return values / math.factorial(len(values)), evaluate(frozenset())


@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, CART, KNNClassifier, SymbolicKNN])
def test_contributions_equal_exact_shapley_values(estimator_class):
    X, y = make_table("mixed")
    model = create_seeded(estimator_class).fit(X, y)
    explained = model.explain(X[:2], target_class=2, reference=X[100:130])
    for row in range(2):
        expected, base_value = enumerate_shapley_values(model, X.iloc[[row]], X[100:130], 2)
        assert_allclose(explained.to_frame().loc[row, X.columns], expected, atol=1e-6)
        assert explained.base_values[row] == pytest.approx(base_value)


@pytest.mark.parametrize("n_references", [3, 200])
@pytest.mark.parametrize("n_features", [12, 150])
def test_walks_are_exact_for_a_sum_of_terms(n_features, n_references):
    rng = np.random.default_rng(0)
    X, references = rng.normal(size=(5, n_features)), rng.normal(size=(n_references, n_features))
    plan = make_plan(references, np.arange(n_features), n_features, count_walks(n_features))
    values, base_values = compute_shapley_values(X, plan, lambda rows, _: (rows**3).sum(axis=1))
    assert_allclose(values, X**3 - (references**3).mean(axis=0))
    assert_allclose(base_values, (references**3).sum(axis=1).mean())


def test_walks_split_a_pairwise_interaction_equally():
    X, plan = np.ones((1, 20)), make_plan(np.zeros((1, 20)), np.arange(20), 20, 16)
    values, _ = compute_shapley_values(X, plan, lambda rows, _: rows[:, 3] * rows[:, 8])
    assert_allclose(values[0], 0.5 * np.isin(np.arange(20), [3, 8]), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tables/churn", "tables/credit"])
def test_stored_marginals_agree_with_training_rows_and_importances(name):
    frame = pd.read_csv(get_data_path(f"{name}.csv.gz"))
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    model = SoftLVQ(random_state=0).fit(X, y)
    actual, expected = (model.explain(X[:100], reference=rows).contributions for rows in (None, X))
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.9
    assert np.corrcoef(model.feature_importances_, np.abs(actual).mean(axis=0))[0, 1] > 0.9


def test_symbolic_column_is_one_feature():
    y = np.arange(60) % 2
    X = pd.DataFrame({"tags": [frozenset("ab"), frozenset("bc")] * 30, "same": 1.0})
    explained = SymbolicKNN().fit(X, y).explain(X[:2])
    assert explained.variables == ["tags", "same"]
    assert (explained.contributions[:, 0] > 0).all()
    assert_allclose(explained.contributions[:, 1], 0, atol=1e-12)
    assert explained.prototypes.tolist() == [-1, -1]


@pytest.mark.parametrize("name", ["SoftLVQ-mixed", "KNNClassifier-mixed", "CART-mixed"])
def test_model_from_version_2_explains_itself(name):
    model, X = fastlvq.load(ROOT / f"tests/io/version_2/{name}.npz"), TABLES["mixed"]
    if name.startswith("CART"):
        with pytest.raises(ValueError, match="Pass rows as reference"):
            model.explain(X[:3])
    explained = model.explain(X[:3], reference=X if name.startswith("CART") else None)
    assert_allclose(explained.log_odds, logit(model.predict_proba(X[:3]).max(axis=1)), 1e-6)


def test_unknown_target_class_raises():
    with pytest.raises(ValueError, match="target_class holds the label 'z'"):
        CART().fit(*make_blobs()).explain([[0, 0, 0]], "z")


@pytest.mark.parametrize("n_prototypes", [12, 330], ids=["brute_force", "by_class"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ties_go_to_the_lowest_prototype_index(n_prototypes, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (3003, 3)).astype(dtype), rng.integers(0, 3, 3003)
    prototypes, labels = X[:n_prototypes], np.arange(n_prototypes)[::-1] % 3
    model = OLVQ1(init=(prototypes, labels), n_steps=0, scaling=None).fit(X, y)
    distances, codebook = cdist(X, prototypes, "sqeuclidean"), model._model.codebook
    rows = as_readonly_contiguous(X)
    assert codebook.index_by_class.should_search_separately(X) == (n_prototypes > 12)
    assert_array_equal(codebook.score(rows, 3).predictions, labels[distances.argmin(axis=1)])
    for is_inside in True, False:
        is_allowed = (labels == y[:, None]) == is_inside
        assert_array_equal(
            find_nearest_prototypes(codebook, rows, y, is_inside=is_inside),
            np.where(is_allowed, distances, np.inf).argmin(axis=1),
        )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_terms_sum_to_the_change_in_margin(model, intervals):
    X, y = make_blobs(200, intervals=intervals, deviation=2)
    model.set_params(random_state=0).fit(X, y)
    codebook = model._model.codebook
    rows = model._model.preprocessor.transform_table(model._validate_table(X))
    distances, indices = model.transform(X), np.arange(200)
    is_inside = codebook.labels == codebook.predict_indices(rows)[:, None]
    winners = np.where(is_inside, distances, np.inf).argmin(axis=1)
    rivals = np.where(is_inside, np.inf, distances).argmin(axis=1)
    changes = distances - distances[::-1]
    assert_allclose(
        decompose_margin_changes(codebook, rows, rows[::-1]).sum(axis=1),
        changes[indices, rivals] - changes[indices, winners],
        atol=1e-5 * np.abs(distances).max(),
    )


@pytest.mark.parametrize("model", [SoftLVQ(n_steps=500), GLVQ("local_matrix", n_steps=500)])
def test_explanation_does_not_depend_on_other_rows(model):
    X, y = make_blobs(300, 9)
    expected = model.fit(X, y).explain(X).contributions
    assert_array_equal(model.explain(X[5:42]).contributions, expected[5:42])
    assert_array_equal(model.explain(X[-1:]).contributions, expected[-1:])


@pytest.mark.parametrize("estimator_class", [fastlvq.LVQ1, fastlvq.VectorQuantizer])
def test_transform_columns_are_named_after_prototypes(estimator_class):
    X, y = make_table("mixed")
    model = estimator_class(random_state=0).set_output(transform="pandas").fit(X, y)
    expected = [f"{estimator_class.__name__.lower()}{m}" for m in range(len(model.prototypes_))]
    assert model.transform(X).columns.tolist() == expected
    with pytest.raises(ValueError, match="input_features is not equal"):
        model.get_feature_names_out(list("wxyz"))


def test_explanation_prints_original_categories_and_units():
    X = pd.DataFrame({"fee": [10.0, 20.0] * 10, "town": ["Natal", "<b>$Recife$"] * 10})
    X["day"] = pd.to_datetime(["2020-01-01", "2021-01-01"] * 10)
    model = fastlvq.KMeansClassifier(n_prototypes=2).fit(X, ["no", "yes"] * 10)
    X.loc[1, "fee"] = np.nan
    explained = model.explain(X)
    text = str(explained[1])
    assert text.startswith("Row 1 is of class yes with probability")
    assert "town = <b>$Recife$" in text
    assert "fee = missing" in text
    assert "day = 2021-01-01" in text
    assert len(str(explained).splitlines()) == 16
    assert len(list(explained[:5])) == 5
    assert "town = &lt;b&gt;$Recife$" in explained[1]._repr_html_()
    assert explained[3:5].to_frame().index.tolist() == [3, 4]


def test_relevance_matrix_and_projection_match_the_learnt_metric():
    X, y = make_blobs(300, 4)
    X *= [1e3, 1, 1e-2, 5]
    model = GLVQ("matrix", scaling="standard", random_state=0).fit(X, y)
    factor = model.components_ * X.std(axis=0)
    assert_allclose(model.relevance_matrix_, factor.T @ factor / np.square(factor).sum(), atol=1e-4)
    coordinates = model.project(X)
    assert_allclose(
        pdist(coordinates), pdist(X @ model.components_.T) / np.linalg.norm(factor), atol=1e-3
    )
    leading = np.linalg.eigh(model.relevance_matrix_)[1][:, -1]
    assert abs(np.corrcoef(coordinates[:, 0], X / X.std(axis=0) @ leading)[0, 1]) > 0.9999
    assert_allclose(model.project(X, 2), coordinates[:, :2])


@pytest.mark.parametrize("data_kind", ["intervals", "mixed"])
@pytest.mark.parametrize("model", [SoftLVQ(n_steps=500), GLVQ("local_matrix", n_steps=500)])
def test_every_coordinate_of_the_matrix_has_a_name(model, data_kind):
    matrix = model.fit(*make_table(data_kind)).relevance_matrix_
    assert matrix.trace() == pytest.approx(1)
    assert len(matrix) == len(model.coordinate_names_)
    assert {"x0 (upper)", "b=low"} & set(model.coordinate_names_)


def test_unsupported_attribute_error_suggests_another_model():
    X, y = make_blobs()
    with pytest.raises(AttributeError, match=r"no linear map.*GLVQ\('matrix'\)"):
        OLVQ1().fit(X, y).project(X)
    with pytest.raises(AttributeError, match=r"no linear map.*GLVQ\('matrix'\)"):
        _ = OLVQ1().fit(X, y).relevance_matrix_
    for name in ("find_exemplars", "prototype_table", "feature_importances_", "project"):
        with pytest.raises(AttributeError, match=f"KNNClassifier has no {name}.*SoftLVQ"):
            getattr(fastlvq.KNNClassifier().fit(X, y), name)


def test_rows_are_named_by_the_index_of_their_frame():
    X, y = make_blobs()
    frame = pd.DataFrame(X, index=pd.Index([f"case {i}" for i in range(len(X))], name="case"))
    explanation = create_seeded(OLVQ1).fit(frame, y).explain(frame[4:8])[1:3]
    assert explanation.to_frame().index.equals(frame.index[5:7])
    assert repr(explanation).startswith("Row case 5 is of class")
    assert_array_equal(explanation.rows, [1, 2])
