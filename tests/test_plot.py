import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fastlvq
from fastlvq import plot
from fastlvq.plot.style import get_class_colours
from tests.data import make_blobs

NAMES, LABELS = [r"$\broken{$", "b", "c"], np.array(['*/ "x\\', r"$\nonsense$", "_hidden"])


def render_texts(ax):
    ax.figure.savefig(io.BytesIO())  # mathematics that does not parse would raise here
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


def make_axes():
    return Figure().subplots()


def test_labels_and_feature_names_are_not_parsed_as_math(intervals):
    X, y = make_blobs(200, deviation=1.5)
    X, y = pd.DataFrame(X, columns=NAMES), LABELS[y]
    X = fastlvq.as_intervals(X, layout="points") if intervals else X
    model, tree, editor = (
        estimator.fit(X, y)
        for estimator in (
            fastlvq.IOLVQ(random_state=0),
            fastlvq.CART(selection=None),
            fastlvq.WilsonEditing(),
        )
    )
    for ax in (
        plot.regions(model, X, y, variables=(NAMES[0], 2), ax=make_axes()),
        plot.regions(tree, X, y, ax=make_axes()),
        plot.removed(editor, X, y, ax=make_axes()),
        plot.relevances(model, ax=make_axes()),
        plot.tree(tree, ax=make_axes()),
    ):
        shown = render_texts(ax)
        assert all(text in shown for text in (NAMES[0], *LABELS))


def test_shading_has_the_colour_of_the_predicted_class():
    X, y = make_blobs(200, 2, deviation=0.3)
    model = fastlvq.OLVQ1(n_prototypes=6, random_state=0).fit(X, y)
    (image,) = plot.regions(model, X, y, ax=make_axes()).images
    corner, size = np.reshape(image.get_extent(), (2, 2))[:, 0], np.diff(image.get_extent())[::2]
    columns, rows = ((model.prototypes_ - corner) / size * 249).round().astype(int).T
    assert_allclose(image.get_array()[rows, columns], get_class_colours(3)[model.prototype_labels_])


def test_curves_show_validation_errors_and_leaf_count():
    X, y = make_blobs(300, deviation=2)
    model, tree = fastlvq.IOLVQ().fit(X, y), fastlvq.CART().fit(X, y)
    assert_allclose(
        plot.validation_curve(model, ax=make_axes()).lines[0].get_ydata(),
        100 * model.validation_errors_,
    )
    assert f"in use: {tree.n_leaves_} leaves" in render_texts(
        plot.pruning_curve(tree, ax=make_axes())
    )
    with pytest.raises(ValueError, match="no validation errors"):
        plot.validation_curve(fastlvq.LVQ1().fit(X, y), ax=make_axes())


def test_large_input_is_subsampled():
    X, y = make_blobs(30_000, 2)
    axes = plot.removed(fastlvq.WilsonEditing().fit(X, y), X, y, ax=Figure().subplots())
    assert sum(len(markers.get_offsets()) for markers in axes.collections) == 20_000
    assert "of 30,000 rows" in axes.get_title()


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    days, towns = rng.integers(700, size=300), rng.choice(["Belém", "Natal", "Recife"], 300)
    X = pd.DataFrame({"day": pd.to_datetime(18_262 + days, unit="D"), "town": towns})
    X["fee"], X["note"] = rng.normal(500, 50, 300), None
    X.loc[:9, "day"], X.loc[10:14, "town"], X.loc[20:40, "fee"] = pd.NaT, None, np.nan
    return X, ((days > 350) & (towns != "Natal")).astype(int)


def get_shading_at(ax, x, y):
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    column, row = (x - left) / (right - left), (y - bottom) / (top - bottom)
    return image.get_array()[round(249 * row), round(249 * column)]


@pytest.mark.parametrize(
    "model",
    [fastlvq.OLVQ1(scaling="rank", random_state=0), fastlvq.CART(), fastlvq.KNNClassifier()],
)
def test_regions_axes_show_dates_and_categories(model, visits):
    X, y = visits
    ax = plot.regions(model.fit(X, y), X, y, ax=make_axes())
    ticks = {tick.get_text(): tick.get_position()[1] for tick in ax.get_yticklabels()}
    assert list(ticks) == ["Belém", "Natal", "Recife"]
    assert "2021" in render_texts(ax)
    assert len(ax.collections[0].get_offsets()) == 285
    for day, town, label in [
        ("2020-03", "Belém", 0),
        ("2021-09", "Belém", 1),
        ("2021-09", "Natal", 0),
    ]:
        assert_allclose(
            get_shading_at(ax, date2num(np.datetime64(day)), ticks[town]),
            get_class_colours(2)[label],
        )
    with pytest.raises(ValueError, match="No row has both 'day' and 'note'"):
        plot.regions(model, X, y, variables=("day", "note"), ax=make_axes())


@pytest.mark.parametrize("estimator_class", [fastlvq.CART, fastlvq.SymbolicKNN])
@pytest.mark.parametrize(("most_frequent", "label"), [("Natal", 0), ("Recife", 1)])
def test_other_features_are_held_at_their_most_frequent_category(
    estimator_class, most_frequent, label, visits
):
    X, y = visits
    model = estimator_class().fit(X, y)
    X.loc[(X.index >= 100) | (y == 1), "town"] = most_frequent
    ax = plot.regions(model, X, y, variables=("day", "fee"), ax=make_axes())
    assert_allclose(
        get_shading_at(ax, date2num(np.datetime64("2021-09")), 500), get_class_colours(2)[label]
    )


def test_tree_removed_and_relevances_accept_mixed_tables(visits):
    X, y = visits
    shown = render_texts(plot.tree(fastlvq.CART().fit(X, y), ax=make_axes()))
    assert "town\nin {Belém, Recife}" in shown
    assert "day\n< 2020-12-" in shown
    ax = plot.removed(fastlvq.WilsonEditing().fit(X, y), X, y, ax=make_axes())
    assert sum(len(markers.get_offsets()) for markers in ax.collections) == 285
    ax = plot.relevances(fastlvq.IOLVQ(random_state=0).fit(X, y), ax=make_axes())
    assert ax.images[0].get_array().shape[1] == len(ax.get_xticklabels()) == 4


@pytest.mark.parametrize("scaling", [None, "standard", "minmax", "rank", "unit"])
def test_prototypes_lie_among_the_rows_under_any_scaling(scaling):
    X, y = make_blobs(200, 2, deviation=0.3)
    X = 1000 + 50 * X
    model = fastlvq.OLVQ1(n_prototypes=3, scaling=scaling, random_state=0).fit(X, y)
    drawn = plot.regions(model, X, y, ax=make_axes()).collections[1].get_offsets()
    assert np.abs(drawn - X.mean(axis=0)).max() < np.ptp(X)


@pytest.mark.parametrize(
    "name",
    sorted(set(plot.__all__) - {"box_plots", "critical_difference", "explanation", "reliability"}),
)
def test_pipeline_raises_and_suggests_scaling(name):
    X, y = make_blobs(60)
    pipeline = make_pipeline(fastlvq.IntervalScaler(), fastlvq.LVQ1()).fit(X, y)
    with pytest.raises(TypeError, match=f"plot.{name} takes an estimator.*scaling="):
        getattr(plot, name)(
            pipeline,
            *((X, y) if name in ("predictions", "projection", "regions", "removed") else ()),
        )


@pytest.mark.parametrize("estimator_class", [fastlvq.IOLVQ, fastlvq.SoftLVQ, fastlvq.LVQ1])
def test_relevance_plot_does_not_depend_on_units(estimator_class):
    X, y = make_blobs(200)
    first, second = (
        plot.relevances(
            estimator_class(scaling="standard", random_state=0).fit(rows, y), ax=make_axes()
        )
        for rows in (X, X * [2**20, 1, 1])
    )
    assert_allclose(first.images[0].get_array(), second.images[0].get_array(), atol=1e-3)


@pytest.mark.parametrize("name", ["profiles", "relevances", "relevance_matrix"])
def test_model_without_prototypes_raises_and_suggests_alternative(name):
    with pytest.raises(TypeError, match="such as SoftLVQ"):
        getattr(plot, name)(fastlvq.KNNClassifier().fit(*make_blobs()))


@pytest.mark.parametrize(
    ("name", "estimator_class", "expected"),
    [
        ("tree", fastlvq.LVQ1, "a CART"),
        ("pruning_curve", fastlvq.LVQ1, "a CART"),
        ("validation_curve", fastlvq.CART, "a prototype classifier"),
        ("importances", fastlvq.KNNClassifier, "a prototype classifier or a CART"),
        ("importances", DecisionTreeClassifier, "a prototype classifier or a CART"),
        ("regions", DecisionTreeClassifier, "a classifier of fastlvq"),
        ("regions", fastlvq.WilsonEditing, "a classifier of fastlvq"),
        ("regions", fastlvq.FuzzyCMeans, "a classifier of fastlvq"),
        ("removed", fastlvq.LVQ1, "an editor"),
    ],
)
def test_unsupported_estimator_raises_type_error(name, estimator_class, expected):
    X, y = make_blobs(60)
    data = (X, y) if name in ("regions", "removed") else ()
    with pytest.raises(
        TypeError, match=f"plot.{name} takes {expected}.* not a {estimator_class.__name__}"
    ):
        getattr(plot, name)(estimator_class().fit(X, y), *data)


def test_slice_that_disagrees_with_the_model_is_not_shaded():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = fastlvq.CART().fit(X, y := X[:, 2] > 0.5)
    assert plot.regions(model, X, y, variables=(0, 2), ax=make_axes()).images
    ax = plot.regions(model, X, y, ax=make_axes())
    assert not ax.images
    assert "Not shaded" in ax.get_legend().get_title().get_text()


def test_outline_count_is_limited_and_legend_does_not_overlap_axes():
    X, y = make_blobs(1000, 2, 10)
    X = X[..., None] + [-4, 4]
    ax = plot.regions(fastlvq.OLVQ1(n_prototypes=50).fit(X, y), X, y, ax=make_axes())
    centres, rows, _, prototypes = ax.collections
    assert len(centres.get_offsets()) == 1000
    assert 0 < len(rows.get_paths()) + len(prototypes.get_paths()) < 50
    assert not prototypes.get_facecolor().size
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_inspection_plots_match_model_attributes():
    X, y = make_blobs(400, deviation=2)
    model = fastlvq.GLVQ("matrix", n_prototypes=3, scaling="standard", random_state=0).fit(X, y)
    bars = plot.importances(model, ax=make_axes()).patches
    assert_allclose(
        [bar.get_width() for bar in bars], sorted(100 * model.feature_importances_)[::-1]
    )
    bars = plot.explanation(model.explain(X), 7, ax=make_axes()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(model.explain(X).margins[7])
    drawn = plot.projection(model, X, y, ax=make_axes()).collections[1].get_offsets()
    assert_allclose(drawn, model.project(model.prototypes_, 2), atol=1e-4)
    (inset,) = (
        child
        for child in plot.relevance_matrix(model, ax=make_axes()).child_axes
        if child.containers
    )
    eigenvalues = np.linalg.eigvalsh(model.relevance_matrix_)[::-1]
    assert_allclose([bar.get_height() for bar in inset.patches], eigenvalues, atol=1e-9)
    line = plot.profiles(model, ax=make_axes()).lines[0]
    medians = np.median(X[model.apply(X) == 0], axis=0)
    assert_allclose(line.get_ydata(), (medians - X.mean(0)) / X.std(0), atol=1e-4)
    confidence, accuracy = (
        plot.reliability(model, X, y, n_bins=1, ax=make_axes()).lines[0].get_xydata()[0]
    )
    assert confidence == pytest.approx(100 * model.predict_proba(X).max(axis=1).mean())
    assert accuracy == pytest.approx(100 * model.score(X, y))


def test_reliability_shows_risk_against_observed_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.where(rng.random(2000) < 0.1 * (X[:, 0] > 0), "ill", "well")
    model = fastlvq.SoftLVQ(n_steps=2000, random_state=0).fit(X, y)
    ax = plot.reliability(model, X, y, n_bins=2, ax=make_axes())
    risks = model.predict_proba(X)[:, 0]
    expected = pd.DataFrame({"risk": risks, "rate": y == "ill"}).groupby(risks > np.median(risks))
    assert_allclose(ax.lines[0].get_xydata(), 100 * expected.mean())
    assert "risk of class ill" in ax.get_xlabel()
    assert ax.get_xlim()[1] < 20


def test_softlvq_figures_show_its_rows_and_its_loss(visits):
    X, y = visits
    model = fastlvq.SoftLVQ(random_state=0).fit(X, y)
    ax, table = plot.validation_curve(model, ax=make_axes()), model.prototype_table()
    assert ax.get_ylabel() == "validation log loss"
    assert 0 < ax.lines[0].get_ydata().min() < np.log(2)
    drawn = plot.regions(model, X, y, variables=("fee", "day"), ax=make_axes()).collections[1]
    assert_allclose(
        drawn.get_offsets()[:, 0], table["fee"].fillna(pd.Series(model.prototypes_[:, 2]))
    )
    panel = plot.profiles(model)
    largest = table[table["class"] == 0].nlargest(1, "rows_won").iloc[0]
    assert f"town: {largest['town']} ({largest['town_fraction']:.0%})" in panel.texts[0].get_text()
    assert len(panel.lines[0].get_ydata()) == 3  # the features that are not categorical
    pyplot.close(panel.figure)


def test_one_outlier_does_not_set_the_axes():
    X, y = make_blobs(300, 2)
    model = fastlvq.GLVQ("matrix", n_prototypes=3, scaling="standard", random_state=0).fit(X, y)
    corrupted = np.vstack([X[1:], [1e4, 0]])
    for draw in (plot.projection, plot.regions):
        clean, ax = (draw(model, rows, y, ax=make_axes()) for rows in (X, corrupted))
        assert np.ptp(ax.get_xlim()) < 1.2 * np.ptp(clean.get_xlim())
        assert "outside the axes: 1." in render_texts(ax).replace("\n", " ")


def test_inspection_plots_do_not_parse_text_as_math(intervals):
    X, y = make_blobs(200)
    X, y = pd.DataFrame(X, columns=NAMES), LABELS[y]
    X = fastlvq.as_intervals(X, layout="points") if intervals else X
    model = fastlvq.SoftLVQ(n_steps=1000, random_state=0).fit(X, y)
    for draw in (plot.importances, plot.relevance_matrix, plot.profiles):
        assert NAMES[0] in render_texts(draw(model, ax=make_axes()))
    assert LABELS[1] in render_texts(plot.projection(model, X, y, ax=make_axes()))
    explained = model.explain(X)
    shown = render_texts(plot.explanation(explained[explained.labels == LABELS[1]], ax=make_axes()))
    assert NAMES[0] in shown
    assert LABELS[1] in shown
