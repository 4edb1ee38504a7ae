import pytest

from tests.test_examples import parse_percentages, run_example

pytestmark = pytest.mark.integration


def test_clinical_example_prints_importances_and_saves_plots(tmp_path):
    accuracy, _, importances, _ = run_example("clinical_table.py", tmp_path).split("\n\n")
    assert parse_percentages(accuracy)[0] > 75
    assert all(name in importances for name in ("ALT", "albumin", "platelets"))
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_interval_study_example_prints_ranking_and_saves_plots(tmp_path):
    assert "Friedman" in run_example("interval_study.py", tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 2
