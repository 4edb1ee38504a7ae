"""The benchmark command writes the figures of the manual."""

import pytest

from asv_bench.compare import manual
from asv_bench.compare.harness import ResultRow

PAGE = """| a | 0 <!-- speed: small, one --> | 7 <!-- other: small --> |
<!-- table: speed -->
old
<!-- end -->
"""


def test_only_the_figures_of_one_table_are_replaced(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    rows = [ResultRow("small, one", "", 1, 2), ResultRow("small, one", "", 1, 8000)]
    for _ in range(2):
        manual.write_figures("speed", "| new |\n", [*rows, ResultRow("small", "", 1, 1)], [page])
        expected = PAGE.replace("| 0 ", "| 130 (2 to 8,000) ").replace("old", "\n| new |\n")
        assert page.read_text() == expected
    assert manual.list_marked_tables([page]) == {"speed", "other"}


@pytest.mark.parametrize("name", sorted(manual.list_marked_tables()))
def test_each_marker_names_a_table(name):
    sources = (manual.ROOT / "asv_bench/compare").glob("*.py")
    assert any(f"\ndef {name}(" in path.read_text("utf-8") for path in sources)
