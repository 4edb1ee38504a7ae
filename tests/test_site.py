"""The Sphinx site builds without a warning, and includes new names, pages and examples."""

import re
import shutil
import subprocess
import sys

import pytest

import fastlvq
from tests.data import ROOT

pytestmark = pytest.mark.integration

pytest.importorskip("sphinx")
EXAMPLE_SCRIPT = '''"""A line."""
import os
from matplotlib.figure import Figure
os.mkdir("figures")
Figure().savefig("line.png")
Figure().savefig("figures/in_a_directory.png")
print(6 * 7 * 101)
'''


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build the real pages. Only a new example runs, since other tests run the rest."""
    root = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "docs", root / "docs", ignore=shutil.ignore_patterns("generated"))
    shutil.copytree(ROOT / "examples", root / "examples")
    for script in (root / "examples").glob("*.py"):
        docstring, code = re.split(r'(?<=""")\n', script.read_text("utf-8"), maxsplit=1)
        script.write_text(f"{docstring}\nraise SystemExit\n{code}", "utf-8")
    (root / "examples/new_script.py").write_text(EXAMPLE_SCRIPT)
    (root / "docs/new_page.md").write_text("# Novelty\n\n[It](../examples/new_script.py)\n")
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "docs", "html"]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return root / "html"


@pytest.mark.parametrize("module", ["", "distributed", "embed", "io", "kernels", "plot", "study"])
def test_every_public_name_is_described(module, site):
    package = getattr(fastlvq, module) if module else fastlvq
    for name in package.__all__:
        if not isinstance(getattr(package, name), type(fastlvq)):
            page = site / f"generated/reference/{package.__name__}.{name}.html"
            assert f'id="{package.__name__}.{name}"' in page.read_text("utf-8")


def test_an_estimator_shows_what_it_inherits(site):
    page = (site / "generated/reference/fastlvq.LVQ3.html").read_text("utf-8")
    for expected in (
        'id="fastlvq.LVQ3.apply"',
        "<strong>scaling<",
        'id="fastlvq.LVQ3.categories_"',
    ):
        assert expected in page


def test_no_member_has_an_empty_entry(site):
    pages = sorted((site / "generated/reference").glob("*.html"))
    empty = re.compile(
        r'class="py (?:attribute|method|property)">(?:(?!</dt>).)*</dt>\s*<dd></dd>', re.S
    )
    assert pages
    assert [page.name for page in pages if empty.search(page.read_text("utf-8"))] == []


def test_a_new_page_and_a_new_example_appear(site):
    assert "Novelty" in (site / "index.html").read_text("utf-8")
    assert "gallery/new_script.html" in (site / "new_page.html").read_text("utf-8")
    page = (site / "generated/gallery/new_script.html").read_text("utf-8")
    assert "4242" in page
    assert "_images/line.png" in page
    assert "_images/in_a_directory.png" in page
