"""Write measured figures into the manual, at its markers.

``<!-- table: NAME -->`` starts the whole output of a table, and ``<!-- end -->`` ends it. A cell
that ends in ``<!-- NAME: GROUP -->`` holds the mean and the range of the ratios in one group.
"""

import datetime
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from fastlvq.parallel.thread_pool import resolve_thread_count
from run import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_CELL = re.compile(r"(?<=\| )[^|\n]*(<!-- (?!table:)(\w+): (.+?) -->)")
_PACKAGES = "numba", "numpy", "scikit-learn", "faiss-cpu", "lightgbm", "interpret-core"


def machine(_):
    """Print the date, the processor and the versions of this run."""
    cpu_info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.*)", cpu_info)
    extension = next((flag for flag in ("avx512f", "avx2") if flag in cpu_info), None)
    print(
        f"The run is of {datetime.date.today()}, on {resolve_thread_count(None)} cores of",
        f"{name[1] if name else platform.machine()}{f' ({extension})' if extension else ''},",
        f"with Python {platform.python_version()},",
    )
    print(", ".join(f"{package} {version(package)}" for package in _PACKAGES) + ".")


def list_marked_tables(pages=PAGES):
    """Return the names of the tables that `pages` have markers for."""
    text = "".join(page.read_text("utf-8") for page in pages)
    return {match[2] for pattern in (_BLOCK, _CELL) for match in pattern.finditer(text)}


def _format_ratio(ratio):
    return f"{float(f'{ratio:.2g}'):,g}"


def write_figures(name, output, rows, pages=PAGES):
    """Replace the figures of table `name`, given its printed `output` and its `rows`."""

    def format_block(match):
        return f"{match[1]}\n{output.strip()}\n\n{match[3]}" if match[2] == name else match[0]

    def format_cell(match):
        if match[2] != name:
            return match[0]
        ratios = [row.peer_seconds / row.our_seconds for row in rows if row.group == match[3]]
        mean, least, greatest = map(
            _format_ratio, (geometric_mean(ratios), min(ratios), max(ratios))
        )
        return (
            f"{mean} {match[1]}"
            if least == greatest
            else f"{mean} ({least} to {greatest}) {match[1]}"
        )

    for page in pages:
        text = _CELL.sub(format_cell, _BLOCK.sub(format_block, page.read_text("utf-8")))
        page.write_text(text, "utf-8")


TABLES = [machine]
