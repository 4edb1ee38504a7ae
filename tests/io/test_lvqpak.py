import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastlvq import LVQ1
from fastlvq.io import read_lvqpak, write_lvqpak
from tests.data import get_data_path, make_blobs


def read_text(directory, text, **options):
    (directory / "file.dat").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_lvqpak(directory / "file.dat", **options)


@pytest.mark.parametrize(
    "text",
    [
        "2\n1.5 -2 A\nx 3e2 #\n",
        "# a comment\n2 lvq\n#\n1.5 -2 A weight=2\n\nx x B\nx 3e2 fixed=1,2 #",
        "\ufeff2 HEXA 1 2 bubble\r\n 1.5\t-2\tA \r\nX\t3E2\t#\r\n",
        "Vowels, 2 speakers\n\n2\n1.5 -2 A\nx 300 #\n",
        "2 data\n1.5 -2 A\nx 300 #\n",
        "2 # dimension\n1.5 -2 A\nx 300 #\n",
        "2,,\n1.5,-2,A\n,,\nx,300,#\n",
        "2\n1.5, -2, A\nx, 300, #\n",
        '"2";"";""\n"1.5";"-2";"A"\n"x";"300";"#"\n',
    ],
)
def test_syntax_variants_parse_to_same_rows(text, tmp_path):
    X, y = read_text(tmp_path, text)
    assert_array_equal(X, [[1.5, -2], [np.nan, 300]])
    assert y.tolist() == ["A", "#"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line with the number"),
        ("1 2 A\n3 4 B\n", "line 1: expected the number of values"),
        ("2\n", "no rows"),
        ("3\n1 2 3 A\n\n1 2\n", "line 4: 2 fields, but the header declares 3"),
        ("3\n1 2 A\n", "line 2: 'A' is not a number"),
        ("2\n1,5 2,5 A\n", "line 2: '1,5' is not a number.*decimal point"),
        ("2\n1 2 3 A\n", "line 2: '3' may be a label"),
        ("2\n1 2 7\n1 7\n", "line 3: .*label or a value is missing"),
        ("999999999\n1 2\n", "line 2: 2 fields"),
        ("2\n1 2 é\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_give_line_and_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINE_CHARACTERS"])
def test_size_limits_are_enforced(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(f"fastlvq.io.text.{limit}", 5)
    with pytest.raises(ValueError, match="above the limit of 5"):
        read_text(tmp_path, "2\n1 2 label\n")


@given(text=st.text('12.e-xA#,;" \t\r\n\0', max_size=30))
def test_arbitrary_text_parses_or_raises_with_path(text, tmp_path_factory):
    try:
        X, y = read_text(tmp_path_factory.mktemp("text"), "2\n" + text)
    except ValueError as error:
        assert "file.dat" in str(error)  # noqa: PT017
    else:
        assert X.shape == (len(y), 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [1, 3])
def test_round_trip_preserves_values_and_labels(dtype, p, intervals, tmp_path):
    X, y = make_blobs(20, p, intervals=intervals, dtype=dtype)
    labels = np.array(["a,b;", "#", "ñ"])[y]
    write_lvqpak(tmp_path / "out", X, labels, codebook=True)
    values, names = read_lvqpak(tmp_path / "out")
    assert_array_equal(values, X.reshape(20, -1))
    assert_array_equal(names, labels)


def test_missing_values_and_labels_are_written(tmp_path):
    write_lvqpak(tmp_path / "out", [[1, np.nan]])
    assert (tmp_path / "out").read_text() == "2\n1.0 x\n"
    assert read_lvqpak(tmp_path / "out")[1].tolist() == [None]


@pytest.mark.parametrize("label", ["two words", "a\n1 b", "", "weight=2", "\ud800"])
def test_failed_write_preserves_existing_file(label, tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(ValueError, match=r"cannot be stored|surrogates"):
        write_lvqpak(tmp_path / "out", [[1.0], [2.0]], ["fine", label])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_multiple_labels_are_joined_unless_first_is_requested(tmp_path):
    text = "1\n1 New York\n2 New\tDelhi weight=2\n3 Paris\n"
    assert read_text(tmp_path, text)[1].tolist() == ["New York", "New Delhi", "Paris"]
    assert read_text(tmp_path, text, labels="first")[1].tolist() == ["New", "New", "Paris"]
    with pytest.raises(ValueError, match="labels must be 'join', 'first'"):
        read_text(tmp_path, text, labels="last")


@pytest.mark.parametrize("grid", ["hexa", "rect"])
def test_som_units_allow_any_number_of_numeric_labels(grid, tmp_path):
    X, y = read_text(tmp_path, f"2 {grid} 3 1 bubble\n1 2 7\n3 4\n5 6 8 9\n")
    assert X.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert y.tolist() == ["7", None, "8 9"]


def test_row_above_lvqpak_line_limit_is_rejected(tmp_path):
    X = np.random.default_rng(0).random((2, 4000))
    X[0] = 1
    with pytest.raises(ValueError, match=r"Row 1 of X needs a line of 7\d,\d+ characters"):
        write_lvqpak(tmp_path / "out", X)
    assert not list(tmp_path.iterdir())
    write_lvqpak(tmp_path / "out", X.round(6))  # the remedy that the message gives
    assert_array_equal(read_lvqpak(tmp_path / "out")[0], X.round(6))


def test_lvqpak_codebook_reproduces_reference_accuracy():
    codebook = read_lvqpak(get_data_path("formats/made_lvqpak_ex1o.cod"))
    model = LVQ1(init=codebook, n_steps=0).fit(*codebook)
    assert (
        round(100 * model.score(*read_lvqpak(get_data_path("formats/lvqpak_ex2.dat"))), 2) == 90.11
    )


@pytest.mark.parametrize(
    ("irregular", "row", "label"),
    [
        ("x 2 B", [np.nan, 2], "B"),
        ("1 2 weight=3", [1, 2], None),
        ("# 1 2\n\nnan nan C\n1 2 D E", [1, 2], "D E"),
    ],
)
def test_irregular_line_falls_back_from_fast_path(irregular, row, label, tmp_path):
    regular = "".join(f"{i} -0.5 A\n" for i in range(12_000))
    X, y = read_text(tmp_path, f"2\n{regular}{irregular}\n{regular}")
    expected = np.column_stack([np.arange(12_000), np.full(12_000, -0.5)])
    assert_array_equal(X, np.vstack([expected, row, expected]))
    assert y.tolist() == ["A"] * 12_000 + [label] + ["A"] * 12_000
    with pytest.raises(ValueError, match="line 12003: 'two' is not a number"):
        read_text(tmp_path, f"2\n\n{regular}1 two A\n{regular}")
