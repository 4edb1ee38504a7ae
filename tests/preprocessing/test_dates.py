"""The trend, the calendar cycles and the time zone of dates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import CART, GLVQ, IOLVQ, OLVQ1, KNNClassifier, SoftLVQ, SymbolicKNN
from fastlvq.kernels.preprocessing.encodings import PHASE, WAVE, encode_value
from fastlvq.preprocessing.encodings import DAILY, WEEKLY, YEARLY
from tests.catalogue import create_seeded
from tests.embed.test_export import assert_compiled_code_matches

ZONE = "America/New_York"
parametrize_family = pytest.mark.parametrize(
    "estimator_class", [IOLVQ, OLVQ1, SoftLVQ, GLVQ, KNNClassifier, CART]
)
RULES = {
    "hour": lambda times: times.hour.between(8, 19),
    "weekend": lambda times: times.day_of_week >= 5,
    "season": lambda times: times.month.between(4, 9),
}


def make_year_table(year, seed, n_rows=2000):
    """Return three normal columns, and timestamps from one year."""
    rng = np.random.default_rng([year, seed])
    offsets = pd.to_timedelta(rng.integers(365 * 86_400, size=n_rows), unit="s")
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return frame.assign(time=(pd.Timestamp(year, 1, 1, tz="UTC") + offsets).tz_convert(ZONE))


def add_labels(frame, rule="hour"):
    return frame, RULES[rule](frame["time"].dt).to_numpy()


@pytest.mark.parametrize("zone", [ZONE, "Australia/Lord_Howe", "Asia/Kolkata", "-03:30", "naive"])
def test_phases_match_pandas(zone):
    seconds = np.random.default_rng(0).integers(4 * 10**9, size=2000)
    seconds[:4] = 1710053999, 1710054000, 1730613599, 1730613600  # New York's changes in 2024
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(
        None if zone == "naive" else zone
    )

    def encode(encoding):
        kind, table = encoding.kind, encoding.table
        return [encode_value(float(x), kind, table, 0, len(table)) for x in seconds]

    time_of_day = np.array(times.hour * 3600 + times.minute * 60 + times.second)
    assert_array_equal(encode(DAILY.make_encoding(PHASE, zone)), time_of_day)
    assert_array_equal(
        encode(WEEKLY.make_encoding(PHASE, zone)), times.day_of_week * 86_400 + time_of_day
    )
    for cycle, turns in [(DAILY, time_of_day / 86_400), (YEARLY, times.day_of_year / 365.25)]:
        sine, cosine = map(encode, cycle.make_encodings(WAVE, zone))
        assert_allclose(sine, np.sin(2 * np.pi * turns), atol=0.1)
        assert_allclose(cosine, np.cos(2 * np.pi * turns), atol=0.1)


@pytest.mark.slow
@parametrize_family
@pytest.mark.parametrize("seed", range(3))
def test_irrelevant_date_does_not_affect_later_rows(estimator_class, seed):
    training, test = (make_year_table(year, seed) for year in (2023, 2024))
    y, y_test = (frame["a"] + frame["b"] / 3 > 0 for frame in (training, test))
    model = create_seeded(estimator_class).fit(training, y)
    baseline = create_seeded(estimator_class).fit(training[list("abc")], y)
    assert model.score(test, y_test) > baseline.score(test[list("abc")], y_test) - 0.015
    assert model.predict_or_abstain(test, 0).mask.mean() < 0.04


@pytest.mark.slow
@parametrize_family
@pytest.mark.parametrize("rule", RULES)
def test_calendar_cycle_predicts_the_next_year(estimator_class, rule):
    training = pd.concat([make_year_table(year, 0, 1500) for year in (2021, 2022)])
    model = create_seeded(estimator_class).fit(*add_labels(training, rule))
    assert model.score(*add_labels(make_year_table(2023, 0), rule)) > 0.95
    if estimator_class is not KNNClassifier:
        assert len(model.feature_importances_) == 4
        assert model.feature_importances_[3] > 0.8


@parametrize_family
def test_trend_is_used_and_clamped(estimator_class):
    days = pd.DataFrame({"day": pd.date_range("2024-03-01", periods=200)})
    model = create_seeded(estimator_class).fit(days, np.arange(200) >= 120)
    later = days[-7:] + pd.Timedelta(weeks=5000)
    assert model.predict(later).all()
    assert not model.predict_or_abstain(later, 0, 0.005).mask.any()


def test_prototypes_and_trees_show_local_time():
    frame, y = add_labels(make_year_table(2023, 0))
    model = create_seeded(OLVQ1).fit(frame, y)
    table = model.prototype_table()
    assert str(table["time"].dt.tz) == ZONE
    positions = pd.to_datetime(model.prototypes_[:, 3], unit="s", utc=True).tz_convert(ZONE)
    assert_array_equal(add_labels(pd.DataFrame({"time": positions}))[1], model.prototype_labels_)
    row = frame[:1].assign(time=pd.to_datetime(["2023-07-01 12:30"]).tz_localize(ZONE))
    assert "time = 2023-07-01 12:30-04:00" in repr(model.explain(row))
    assert "time (time of day) < 08:0" in create_seeded(CART).fit(frame, y).to_text()
    times = pd.DataFrame({"time": pd.date_range("2024-01-01 01:00", periods=12, freq="h", tz=ZONE)})
    text = CART(selection=None).fit(times, np.arange(12) > 5).to_text()
    assert "time < 2024-01-01T06:30-05:00" in text


CONVERSIONS = {
    "pandas": lambda times: pd.DataFrame({"time": times}),
    "polars": lambda times: pl.DataFrame({"time": times.to_pydatetime().tolist()}),
    "objects": lambda times: pd.DataFrame({"time": times.astype(object)}, dtype=object),
    "text": lambda times: pd.DataFrame({"time": times.astype(str)}),
    "intervals": lambda times: pd.DataFrame(
        {"time": pd.arrays.IntervalArray.from_arrays(times, times)}
    ),
}


@pytest.mark.parametrize("estimator_class", [CART, SymbolicKNN])
@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_gaining_or_losing_a_time_zone_raises(estimator_class, convert):
    naive, y = pd.date_range("2024-01-01", periods=60, freq="h"), np.arange(60) > 30
    aware = naive.tz_localize(ZONE)
    model = create_seeded(estimator_class).fit(convert(aware), y)
    assert_array_equal(model.predict(convert(aware.tz_convert("Asia/Tokyo"))), y)
    with pytest.raises(
        ValueError, match=r"'time' holds dates such as .*2024.* without a time zone"
    ):
        model.predict(convert(naive))
    with pytest.raises(ValueError, match=r"'time' .* had no time zone in training"):
        create_seeded(estimator_class).fit(convert(naive), y).predict(convert(aware))


def test_times_with_and_without_zone_in_one_column_raise():
    frame = pd.DataFrame({"time": ["2024-01-01 09:00", "2024-01-01 10:00Z"] * 5})
    with pytest.raises(ValueError, match=r"'time' .* also '2024-01-01 09:00', which has none"):
        CART().fit(frame, [0, 1] * 5)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, KNNClassifier, CART])
def test_cycles_hold_in_files_and_compiled_code(estimator_class, tmp_path, need):
    model = create_seeded(estimator_class).fit(*add_labels(make_year_table(2023, 0, 800)))
    fastlvq.save(model, tmp_path / "model")
    loaded = fastlvq.load(tmp_path / "model")
    later = pd.concat([make_year_table(year, 0, 150) for year in (1960, 2030)])
    assert_array_equal(loaded.predict_proba(later), model.predict_proba(later))
    assert_compiled_code_matches(loaded, loaded.as_rows(later), tmp_path, need("gcc"))


@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, CART])
def test_interval_of_dates_has_the_cycles_of_its_start(estimator_class):
    def make_stays(year):
        frame, y = add_labels(make_year_table(year, 0))
        stays = pd.arrays.IntervalArray.from_arrays(
            frame["time"], frame["time"] + pd.Timedelta("9h")
        )
        return frame.assign(time=stays), y

    assert create_seeded(estimator_class).fit(*make_stays(2023)).score(*make_stays(2024)) > 0.95
