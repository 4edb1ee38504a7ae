"""A table in another spelling, dtype or container gives the same result, or a message."""

import csv
import datetime
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastlvq import CART, IOLVQ, LVQ1, KNNClassifier, SoftLVQ
from tests.catalogue import create_seeded
from tests.preprocessing.mixed import LIBRARIES, get_library_name

ROW_COUNT = 60
LABELS = np.arange(ROW_COUNT) % 2
DAYS = pd.date_range("2024-05-01 08:30", periods=ROW_COUNT)


def make_columns():
    rng = np.random.default_rng(0)
    return {
        "age": (rng.integers(18, 60, ROW_COUNT) + 20 * LABELS).tolist(),
        "income": rng.normal(5000 + 1500 * LABELS, 900).round(2).tolist(),
        "town": np.array(["Ely", "St Ives", "Rye"])[
            LABELS + rng.integers(2, size=ROW_COUNT)
        ].tolist(),
        "member": (rng.random(ROW_COUNT) < 0.3 + 0.4 * LABELS).tolist(),
        "day": DAYS.normalize().to_pydatetime().tolist(),
    }


def format_date(date_format):
    return lambda date: date.strftime(date_format)


COLUMNS = make_columns()
DATE_FORMATS = ["%Y-%m-%d", "%d%b%Y", "%Y.%m.%d", "%a, %d %B %Y", "%b %d, %Y 00:00", "%Y/%m/%d"]
# Spellings that have one reading, and then those that must be reported.
READABLE = {
    "age": [int, float, str, " {}".format, "{}.0".format, "{:+}".format],
    "income": [float, str, "{:.6e}".format, "{} ".format],
    "town": [str, str.upper, str.lower, " {}\t".format, lambda town: town.replace(" ", "  ")],
    "member": [bool, int, float, str, lambda flag: str(flag).upper()],
    "day": [lambda date: date, datetime.datetime.date, *map(format_date, DATE_FORMATS)],
}
REPORTED = [
    ("age", "{} years".format),
    ("age", lambda age: "?" if age == COLUMNS["age"][0] else str(age)),
    ("age", lambda age: "-" if age == COLUMNS["age"][0] else str(age)),
    ("age", lambda age: f"0 days 01:{age % 60:02}:03"),
    ("income", "{:,}".format),
    ("income", "({:,.2f})".format),
    ("income", "${}".format),
    ("income", lambda income: f"{income:,.0f}".replace(",", " ")),
    ("income", lambda income: str(income).replace(".", ",")),
    ("income", "paid {} last month".format),
    *(("day", format_date(text)) for text in ["%d.%m.%y", "%m/%d/%Y", "%Y-%m-%d 09:00 EST"]),
]
MODELS = {}


def get_model(estimator_class):
    if estimator_class not in MODELS:
        MODELS[estimator_class] = create_seeded(estimator_class).fit(pd.DataFrame(COLUMNS), LABELS)
    return MODELS[estimator_class]


@given(
    estimator_class=st.sampled_from([IOLVQ, SoftLVQ, KNNClassifier, CART]),
    spellings=st.fixed_dictionaries({name: st.sampled_from(READABLE[name]) for name in COLUMNS}),
    convert=st.sampled_from(
        [
            pd.DataFrame,
            pl.DataFrame,
            lambda columns: pd.DataFrame(columns, dtype=object),
            lambda columns: pd.DataFrame(columns).convert_dtypes(),
            lambda columns: pd.DataFrame(columns).astype("category"),
            lambda columns: pl.DataFrame(columns).to_arrow(),
        ]
    ),
    n_rows=st.sampled_from([1, 7, ROW_COUNT]),
)
def test_prediction_is_independent_of_spelling_dtype_and_container(
    estimator_class, spellings, convert, n_rows
):
    model = get_model(estimator_class)
    columns = {name: list(map(spellings[name], cells[:n_rows])) for name, cells in COLUMNS.items()}
    expected = model.predict_proba(pd.DataFrame(COLUMNS)[:n_rows])
    assert_array_equal(model.predict_proba(convert(columns)), expected)


@pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
@pytest.mark.parametrize(("name", "spell"), REPORTED)
def test_unusable_column_is_named_with_an_example(library, name, spell):
    cells = list(map(spell, COLUMNS[name]))
    frame = library.DataFrame(COLUMNS | {name: cells})
    for call in (lambda: LVQ1().fit(frame, LABELS), lambda: get_model(CART).predict(frame)):
        with pytest.raises((ValueError, UserWarning), match=f"Column '{name}' holds") as raised:
            call()
        assert any(repr(cell) in str(raised.value) for cell in cells)


def write_csv(name=None, spell=str, **dialect):
    file = io.StringIO()
    columns = COLUMNS | {"day": [day.date() for day in COLUMNS["day"]]}
    columns |= {name: list(map(spell, COLUMNS[name]))} if name else {}
    csv.writer(file, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return file.getvalue()


CSV_VARIANTS = [
    write_csv(quoting=csv.QUOTE_ALL),
    write_csv(delimiter=";"),
    write_csv(delimiter="\t"),
    "\ufeff" + write_csv(),
    *(write_csv(name, spell) for name, spellings in READABLE.items() for spell in spellings),
    *(write_csv(name, spell) for name, spell in REPORTED),
]


@pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
@pytest.mark.parametrize("text", CSV_VARIANTS, ids=range(len(CSV_VARIANTS)))
def test_csv_variant_gives_the_clean_result_or_a_message(library, text):
    clean, frame = (library.read_csv(io.BytesIO(item.encode())) for item in (write_csv(), text))
    model = KNNClassifier().fit(clean, LABELS)
    expected = model.predict_proba(clean)
    for call in (
        lambda: model.predict_proba(frame),
        lambda: KNNClassifier().fit(frame, LABELS).predict_proba(frame),
    ):
        with warnings.catch_warnings(action="error"):
            try:
                outcome = call()
            except (ValueError, UserWarning) as error:
                outcome = str(error)
        if isinstance(outcome, str):
            assert any(f"'{name}" in outcome for name in COLUMNS)
        else:
            assert_array_equal(outcome, expected)


@pytest.mark.parametrize(
    ("text_format", "expected"),
    [
        *((text, DAYS.normalize()) for text in DATE_FORMATS),
        ("%Y-%m-%d %I:%M %p", DAYS),
        ("%d %b %Y %H:%M:%S GMT+0200", DAYS - pd.Timedelta("2h")),
        ("%B %Y", DAYS.to_period("M").start_time),
    ],
)
def test_unambiguous_dates_are_read(text_format, expected):
    frame = pd.DataFrame({"day": DAYS.strftime(text_format)})
    assert_array_equal(CART().fit(frame, LABELS).as_rows(frame)[:, 0], expected.as_unit("s").asi8)


def test_times_of_day_are_read_and_similar_categories_are_not():
    frame = pd.DataFrame(
        {"time": ["12:30:00", "1:05 PM"], "month": ["May", "Mon"], "ratio": ["1:2", "16:9"]}
    ).iloc[LABELS]
    model = CART().fit(frame, LABELS)
    assert model.as_rows(frame)[:2, 0].tolist() == [45_000, 47_100]
    assert list(model.categories_) == ["month", "ratio"]


def test_many_whole_numbers_as_text_are_reported():
    frame = pd.DataFrame({"age": [str(age) for age in range(18, 48)] * 2})
    with pytest.warns(UserWarning, match="'age' holds text that begins with digits, such as '18'"):
        CART().fit(frame, LABELS)


@pytest.mark.parametrize("n_rows", [4, 30_000])
def test_wide_integers_and_short_durations_are_read(n_rows):
    indices = np.arange(n_rows) % 2
    frame = pl.DataFrame(
        {
            "count": pl.Series(indices + 5).cast(pl.Int128),
            "wait": pl.Series(100 * indices).cast(pl.Duration("ns")),
        }
    )
    model = CART().fit(frame, indices)
    assert model.as_rows(frame)[:2].tolist() == [[5, 0], [6, 1e-7]]
    assert CART().fit(frame[:, :1], indices).as_rows(frame[:2, :1]).tolist() == [[5], [6]]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, np.asarray])
def test_integers_that_float64_merges_raise(convert):
    integers = 2**60 + np.arange(ROW_COUNT)[:, None]
    with pytest.raises(ValueError, match=f"integers such as {2**60}.*Subtract their minimum"):
        CART().fit(convert(integers), LABELS)
    spaced = convert(2**60 + 1024 * LABELS[:, None])
    assert CART().fit(spaced, LABELS).score(spaced, LABELS) == 1


def test_list_of_dicts_raises():
    with pytest.raises(ValueError, match=r"list of dicts. Make a data frame"):
        CART().fit(pd.DataFrame(COLUMNS).to_dict("records"), LABELS)


@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, KNNClassifier, CART])
@pytest.mark.parametrize("later", [7.5, "text", DAYS[0], None])
@pytest.mark.parametrize("missing", [np.nan, None, ""])
def test_column_that_was_empty_has_no_effect(estimator_class, missing, later):
    frame = pd.DataFrame(COLUMNS | {"spare": [missing] * ROW_COUNT})
    model = create_seeded(estimator_class).fit(frame, LABELS)
    filled = frame.assign(spare=later)
    assert_array_equal(model.predict_proba(filled), model.predict_proba(frame))
    assert_array_equal(*(model.predict_or_abstain(rows).mask for rows in (filled, frame)))


@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, KNNClassifier])
@pytest.mark.parametrize("scaling", ["auto", None, "unit"])
def test_array_column_that_was_empty_has_no_effect(estimator_class, scaling):
    X = np.column_stack([COLUMNS["age"], COLUMNS["income"], np.full(ROW_COUNT, np.nan)])
    model = create_seeded(estimator_class, scaling=scaling).fit(X, LABELS)
    assert_array_equal(model.typicality(np.nan_to_num(X, nan=1e4)), model.typicality(X))
