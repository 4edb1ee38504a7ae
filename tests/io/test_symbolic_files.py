import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlvq.io import read_rsda, read_sodas
from tests.data import get_data_path

RSDA = """$C;x;$I;span;span;$S;tags;a;b;$M;mix;u;v
first;$C;1.5;$I;1;2;$S;2;1;0;$M;2;0.25;0.75
second;$C;NA;$I;-3;4e1;$S;2;1;1;$M;2;1;0
"""
CATEGORIES_XML = "<nominal-desc><list-nom><num>1</num><label>{}</label></list-nom><list-nom><num>2</num><label>{}</label></list-nom></nominal-desc>"  # noqa: E501
SODAS = f"""<?xml version="1.0" encoding="Iso_8859-1"?>
<assofile><!-- é -->
<individus><stindiv><label>first</label></stindiv><stindiv><label>second</label></stindiv></individus>
<variables>
<stvar><ident><label>x</label></ident><continue/></stvar>
<stvar><ident><label>span</label></ident><inter-cont/></stvar>
<stvar><ident><label>tags</label></ident><mult_nominal>{CATEGORIES_XML.format(*"ab")}</mult_nominal></stvar>
<stvar><ident><label>mix</label></ident><mult_nominal_Modif>{CATEGORIES_XML.format(*"uv")}</mult_nominal_Modif></stvar>
</variables><indiv_mat><ligmat>
<valmat><val_conti>1.5</val_conti></valmat>
<valmat><val_interv><pmin>1</pmin><pmax>2</pmax></val_interv></valmat>
<valmat><val_modal>1</val_modal></valmat>
<valmat><val_list_modal><no_moda>1</no_moda><frequency>0.25</frequency></val_list_modal>
<val_list_modal><no_moda>2</no_moda><frequency>0.75</frequency></val_list_modal></valmat>
</ligmat><ligmat>
<valmat><NA>NA</NA></valmat>
<valmat><val_interv><pmin>-3</pmin><pmax>4e1</pmax></val_interv></valmat>
<valmat><val_modal>1</val_modal><val_modal>2</val_modal></valmat>
<valmat><val_list_modal><no_moda>1</no_moda><frequency>1</frequency></val_list_modal>
<val_list_modal><no_moda>2</no_moda><frequency>0</frequency></val_list_modal></valmat>
</ligmat></indiv_mat></assofile>
"""
SDS = """SODAS = (
CONTAINS = (FILES, HEADER, INDIVIDUALS, VARIABLES, RECTANGLE_MATRIX),
HEADER = (title = "A \\"table\\" :-)" , indiv_nb = 2),
INDIVIDUALS = ((1, "AA00", "first" ), (2, "AA01", "second" )),
VARIABLES = (
 (1 ,continue ,"" ,"AB00" ,"x" ,1, 0, 1.5, 1.5),
 (2 ,inter_cont ,"" ,"AC00" ,"span" ,0, 0, -3, 40),
 (3,mult_nominal,"","AD00","tags",0, 0 ,2, ((1,"AD01","a",0), (2,"AD02","b",0))),
 (4,mult_nominal_Modif,"","AE00","mix",0, 0 ,2, ((1,"AE01","u",0), (2,"AE02","v",0)))
),
RECTANGLE_MATRIX = (
 (1.5, ( 1 : 2 ), (1), (1(0.25
),2(0.75))),
 (NA, (-3:4e1), (1, 2), (1(1), 2(0)))
),
RULES = (([1] > 2 => NA))
) END
"""
EXPECTED = pd.DataFrame(
    {
        "x": [1.5, np.nan],
        "span": [pd.Interval(1.0, 2.0, "both"), pd.Interval(-3.0, 40.0, "both")],
        "tags": [frozenset("a"), frozenset("ab")],
        "mix": [{"u": 0.25, "v": 0.75}, {"u": 1.0, "v": 0.0}],
    },
    index=["first", "second"],
)


def read_text(reader, text, directory, **options):
    (directory / "file").write_bytes(text.encode("latin-1" if reader is read_sodas else "utf-8"))
    return reader(directory / "file", **options)


@pytest.mark.parametrize(
    "text",
    [
        RSDA,
        ";" + RSDA,
        RSDA.replace("$I", "$I.1", 1),
        RSDA.replace(";", ",").replace("$I", "$i"),
        RSDA.replace(";", "\t").replace("\n", "\t\r\n"),
        "\ufeffMy table;;\n\n" + RSDA.replace("\n", "\n;;;\n"),
        "\n".join(
            ";".join(f'"{field}"' for field in line.split(";")) for line in RSDA.splitlines()
        ),
    ],
)
def test_rsda_syntax_variants_parse_to_same_table(text, tmp_path):
    pd.testing.assert_frame_equal(read_text(read_rsda, text, tmp_path), EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        SDS,
        "\ufeff\n" + SDS.replace("\n", "\r\n"),
        SDS.replace("\n", ""),
        SDS.replace("continue", "continu").replace("inter_cont", "inter_continue"),
        SDS.replace("NA,", "NU,").replace(" (1),", " 1,"),
    ],
)
def test_sds_syntax_variants_parse_to_same_table(text, tmp_path):
    (tmp_path / "file").write_bytes(text.encode())
    pd.testing.assert_frame_equal(read_sodas(tmp_path / "file"), EXPECTED)


def test_sds_parses_categories_and_missing_values_of_every_kind(tmp_path):
    text = SDS.replace("3,mult_nominal", "3,nominal").replace(" (1),", " 02,")
    text = text.replace('"b"', r'"5\" (wide), flat"')
    table = read_text(
        read_sodas, text.replace("(-3:4e1), (1, 2), (1(1), 2(0))", "NU, NA, NU"), tmp_path
    )
    assert table.loc["first", "tags"] == '5" (wide), flat'
    assert table.loc["second"].isna().all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SODAS", "SOUP", "line 1: not a SODAS file: it starts with neither XML nor"),
        (
            "(1.5, (",
            "(1,5, (",
            "line 12: 'span' needs .lower : upper.; the decimal mark is a point",
        ),
        ("( 1 : 2 )", "(1, 2)", "line 12: 'span' needs"),
        ("( 1 : 2 )", "(3 : 2)", "line 12: the bounds of 'span' are inverted"),
        ("2(0.75)", "2(0,75)", "line 13: 'mix' needs .number.weight."),
        ("(1, 2)", "(1, 3)", "line 14: 'tags' has no category number 3"),
        (", (1(1), 2(0))", "", "line 14: a row has 3 values for 4"),
        ("2(0))", "2(0)), 7", "line 14: a row has more values"),
        ("continue", "text", "line 6: the column 'x' has none of the kinds"),
        ('"span"', '"x"', "line 7: the column 'x' occurs twice"),
        ('"second"', '"second', "line 4: a quoted string is not closed"),
        (") END", "", "line 17: the file ends before"),
        ("[1]", "(" * 200, "nested above the limit"),
        ("first", "é", "file is not UTF-8"),
    ],
)
def test_sds_errors_give_line_and_cause(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(read_sodas, SDS.replace(old, new), tmp_path, inverted="raise")


def test_real_sds_file_has_expected_contents():
    table = read_sodas(get_data_path("formats/sodas_hani3101.sds"))
    assert table.index.tolist() == [str(year) for year in range(1971, 2003)]
    assert table.columns.tolist() == ["R3101", "RNINO12", "RNINO3", "RNINO4", "RNINO34", "RSOI"]
    assert table.loc["1971", "RSOI"] == {"2": 0.75, "3": 0.25}
    np.testing.assert_allclose(table.map(lambda cell: sum(cell.values())), 1, atol=1e-5)


def test_bins_without_names_are_numbered(tmp_path):
    text = "$H;h;[ : ];NA;NA\n$H;3;0.1;0.7;0.2\n"
    assert read_text(read_rsda, text, tmp_path)["h"][0] == {"1": 0.1, "2": 0.7, "3": 0.2}
    with pytest.raises(ValueError, match="occurs twice"):
        read_text(read_rsda, text.replace("NA", "low"), tmp_path)


def test_inverted_bounds_are_swapped_with_a_warning(tmp_path):
    with pytest.warns(
        UserWarning, match="line 3: the bounds of 'span' are inverted, the first of 1"
    ):
        pd.testing.assert_frame_equal(
            read_text(read_rsda, RSDA.replace("-3;4e1", "4e1;-3"), tmp_path), EXPECTED
        )


def test_rsda_with_options_and_sodas_xml_parse_to_same_table(tmp_path):
    text = RSDA.replace(".", ",").replace("1;2;$S", "2;1;$S")
    pd.testing.assert_frame_equal(
        read_text(read_rsda, text, tmp_path, decimal=",", inverted="swap"), EXPECTED
    )
    pd.testing.assert_frame_equal(read_text(read_sodas, SODAS, tmp_path), EXPECTED)


@pytest.mark.parametrize(
    ("reader", "old", "new", "message"),
    [
        (read_rsda, "$", "", "no header with a marker"),
        (read_rsda, "span;span", "span", "line 1: .I is followed by 1 names"),
        (read_rsda, "1.5", "1,5", "line 2: '1,5' in 'x' is not a number; for decimal commas"),
        (read_rsda, "-3;4e1", "5;4", "line 3: the bounds of 'span' are inverted"),
        (read_rsda, "NA;$I", "NA;$C", "line 3: expected .I for 'span'"),
        (read_rsda, "first;", "a note\nfirst;", "line 2: expected .C, but found no marker"),
        (read_rsda, "2;1;1", "2;1;7", "line 3: 'tags' needs 0 or 1"),
        (read_rsda, "2;1;0\n", "2;1\n", "line 3: the header declares 14 fields"),
        (read_sodas, "assofile", "html", "line 2: the root is not"),
        (read_sodas, "1.5", "one", "line 10: 'one' is not a number"),
        (read_sodas, "<pmin>1<", "<pmin>9<", "line 11: the bounds of 'span' are inverted"),
        (read_sodas, "<val_modal>2", "<val_modal>3", "line 18: 'tags' has no category number 3"),
        (read_sodas, "</assofile>", "", "line 22: no element found"),
        (
            read_sodas,
            "<assofile>",
            '<!DOCTYPE a [<!ENTITY b "bb">]><assofile>',
            "entities could expand",
        ),
        (read_sodas, "<variables>", "<a>" * 200, "nested above the limit"),
        (read_sodas, "<stindiv><label>first</label></stindiv>", "", "names 1 individuals"),
    ],
)
def test_rsda_and_xml_errors_give_line_and_cause(reader, old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(
            reader,
            (RSDA if reader is read_rsda else SODAS).replace(old, new),
            tmp_path,
            inverted="raise",
        )


@settings(max_examples=500)
@given(data=st.data())
@pytest.mark.parametrize(
    ("reader", "text"),
    [(read_rsda, RSDA), (read_sodas, SODAS), (read_sodas, SDS)],
    ids=["rsda", "xml", "sds"],
)
def test_mutated_file_parses_or_raises_with_path(reader, text, data, tmp_path_factory):
    start, source = (data.draw(st.integers(0, len(text))) for _ in range(2))
    inserted = data.draw(
        st.just(text[source : source + 30]) | st.text(';,"$IS<>():/\n\0 19-e', max_size=3)
    )
    edited = text[:start] + inserted + text[start + data.draw(st.integers(0, 40)) :]
    directory = tmp_path_factory.mktemp("edit")
    try:
        is_handled = len(read_text(reader, edited, directory, inverted="raise")) > 0
    except ValueError as error:
        is_handled = str(directory) in str(error)
    assert is_handled


@pytest.mark.parametrize(
    ("name", "n_rows", "n_intervals"),
    [
        ("rsda_tsym1_modal.csv", 7, 3),
        ("rsda_tsym1_hist.csv", 7, 3),
        ("rsda_unnamed_bins.csv", 7, 3),
        ("rsda_abalone.csv", 24, 7),
        ("rsda_cardiological_norownames.csv", 44, 5),
        ("rsda_mushroom_quoted.csv", 23, 3),
        ("sodas_abalone.xml", 24, 7),
        ("sodas_samochody.xml", 33, 8),
        ("sodas_wine.xml", 23, 21),
    ],
)
@pytest.mark.filterwarnings("ignore:.*were swapped")
def test_real_files_have_expected_interval_shape(name, n_rows, n_intervals):
    table = (read_rsda if name.startswith("rsda") else read_sodas)(get_data_path(f"formats/{name}"))
    assert table.select_dtypes("interval").shape == (n_rows, n_intervals)
