"""Every code block of the manual runs, and its links and the functions that it names exist."""

import importlib
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.data import ROOT, get_data_path

pytestmark = pytest.mark.integration

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Arguments that make a long command short, by how it starts.
SHORTENING_ARGUMENTS = {
    "python run.py test": "-n 0 -p no:cacheprovider tests/kernels/test_simd.py -k aligned",
    "python examples/reproduce_thesis.py": "--replications 1",
    "python -m asv_bench.survey": "--rows 100",
    "python -m asv_bench.quality": "--datasets interval/fish --classifiers KNNClassifier",
    "asv run": "--quick -b AllNeighbors",
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def mark_page(page):
    needs_peer = any("imblearn" in code for code in find_code_blocks(page, "python"))
    return pytest.param(page, id=page.name, marks=[pytest.mark.imbalanced_learn] * needs_peer)


@pytest.mark.parametrize("page", [mark_page(page) for page in PAGES])
def test_python_blocks_and_links(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    assert set(re.findall("```(.*)", text)[::2]) <= {"python", "sh", "c"}
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles
            ]
    monkeypatch.chdir(tmp_path)
    exec("\n".join(find_code_blocks(page, "python")), {})


@pytest.mark.parametrize("code", [code for page in PAGES for code in find_code_blocks(page, "c")])
def test_c_blocks(code, need):
    command = [need("gcc"), "-fsyntax-only", "-Wall", "-Werror", "-include", "stdint.h", "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)


@pytest.fixture
def clone(tmp_path):
    """Copy the project to a clone whose ``.venv`` stands for this environment."""
    skipped = shutil.ignore_patterns("__pycache__", "env", "html", "results")
    for name in ("asv_bench", "examples", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=skipped)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("run.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for extra in ("plot", "test"):
        project = (ROOT / "pyproject.toml").read_text("utf-8")
        (tmp_path / f".venv/installed-{extra}").write_text(f"{tmp_path}\n{project}", "utf-8")
    for name, arguments in {"python": "", "asv": "-m asv"}.items():
        (program := tmp_path / ".venv/bin" / name).write_text(
            f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n'
        )
        program.chmod(0o755)
    return tmp_path


@pytest.mark.parametrize(
    "script",
    [script for page in PAGES for script in find_code_blocks(page, "sh")],
    ids=lambda script: script[:30],
)
def test_shell_blocks(script, clone, need):
    lines = [line.partition("#")[0].strip() for line in script.splitlines()]
    for start, arguments in SHORTENING_ARGUMENTS.items():
        lines = [f"{line} {arguments}" if line.startswith(start) else line for line in lines]
    if "climates.csv" in script:
        shutil.copy(get_data_path("interval/climates.csv"), clone)
    if "asv_bench.quality" in script:
        shutil.copytree(ROOT / "fastlvq", clone / "fastlvq")
        (clone / "DATA").symlink_to(get_data_path(""))
    if "asv" in script:
        pytest.importorskip("asv")
        git = f"{need('git')} -c user.name=test -c user.email=test@example.org"
        lines = ["git init -q -b main", "git add .", f"{git} commit -q -m test", *lines]
    environment = {
        "PATH": f"{clone / '.venv/bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(clone),
    }
    process = subprocess.run(
        [need("sh"), "-e"],
        input="\n".join(lines),
        cwd=clone,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


def test_every_equation_of_the_thesis_has_its_function():
    text = (ROOT / "docs/thesis.md").read_text("utf-8")
    rows = re.findall(r"^\| ([\d., ]+) \|.*\| `([\w.]+)\.(\w+)` \|$", text, re.MULTILINE)
    listed = [number for numbers, *_ in rows for number in numbers.split(", ")]
    assert sorted(listed) == sorted(
        [f"4.{n}" for n in range(1, 17)] + [f"5.{n}" for n in range(1, 10)]
    )
    for module, name in re.findall(r"\| `([\w.]+)\.(\w+)` \|$", text, re.MULTILINE):
        assert callable(getattr(importlib.import_module(f"fastlvq.{module}"), name))
