"""The examples and the docstrings all run, and show what they claim."""

import doctest
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import fastlvq
from tests.data import ROOT, get_data_path

pytestmark = pytest.mark.integration

EXAMPLES = ROOT / "examples"


def run_example(script, *arguments):
    process = subprocess.run(
        [sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_commands(directory, environment):
    """Run the commands that end the docstring of `export_model.py`, and return their output."""
    commands = (directory / "export_model.py").read_text().split('"""')[1].split("\n\n")[-1]
    return "".join(
        subprocess.check_output(
            [sys.executable if word == "python" else word for word in line.split()],
            cwd=directory,
            env=environment,
            text=True,
        )
        for line in commands.splitlines()
    )


def parse_percentages(text):
    return [float(number) for number in re.findall(r"([\d.]+)%", text)]


def test_adaptive_cases_have_less_error_than_case_1(tmp_path):
    errors = parse_percentages(run_example("four_cases.py", tmp_path / "picture.png"))
    assert max(errors[1:]) < errors[0]
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_the_thesis_is_reproduced():
    output = run_example(
        "reproduce_thesis.py",
        "--replications",
        "10",
        "--climates",
        get_data_path("interval/climates.csv"),
    )
    rows = [re.findall(r"\| (\d+\.\d)", line) for line in output.splitlines()]
    errors = np.array([row for row in rows if len(row) == 8], float)
    excess = errors[:, :4] - errors[:, 4:]
    assert len(excess) == 13
    assert excess[:12].sum() < 0
    assert excess[12].max() < 1
    assert sum(len(row) == 4 for row in rows) == 5  # the balanced errors


def test_reactor_surrogate_saves_solver_calls_and_follows_the_trajectory():
    solver_calls, mean_error, max_error = parse_percentages(run_example("reactor_surrogate.py"))
    assert 0 < solver_calls < 25
    assert mean_error < 0.1
    assert max_error < 3


def test_readings_example_fits_and_saves_a_figure(tmp_path):
    output = run_example("from_readings_to_figure.py", tmp_path / "picture.png")
    assert float(re.search(r"^SoftLVQ +([\d.]+)", output, re.MULTILINE)[1]) < 0.15
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_dsm_beats_lvq1_on_separable_classes():
    rows = [line.split() for line in run_example("dsm_against_lvq1.py").splitlines()[2:]]
    assert [float(dsm) < float(lvq1) for _, lvq1, dsm in rows] == [True] * 5


def test_editing_before_condensing_raises_accuracy():
    everything, hart, edited, condensed, learnt = parse_percentages(
        run_example("edit_condense_learn.py")
    )
    assert hart < everything < min(edited, condensed, learnt)


def test_learning_lowers_the_simulation_error():
    frozen, learning = parse_percentages(run_example("particle_simulation.py"))
    assert learning < frozen / 3


def test_the_hosts_build_and_run(tmp_path, need):
    need("cmake")
    need("gfortran")
    flags = dict.fromkeys(("CFLAGS", "FFLAGS"), "-Wall -Wextra -Werror")
    output = run_commands(
        shutil.copytree(EXAMPLES / "hosts", tmp_path / "hosts"), os.environ | flags
    )
    assert output.split()[-6:] == ["laminar", "turbulent"] * 3


def test_compiling_ahead_leaves_nothing_to_compile():
    subprocess.run([sys.executable, "-m", "fastlvq.embed"], check=True)
    code = """if True:
        import numpy as np, fastlvq
        from numba.core.event import install_recorder
        with install_recorder("numba:compile") as compilations:
            X, y = fastlvq.datasets.make_thesis_intervals(2)
            state = fastlvq.IOLVQ().fit(X, y).kernel_state()
            fastlvq.kernels.predict_one(state, X[0].ravel())
        print(len(compilations.buffer))
    """
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"0"


def test_docstring_examples():
    public = {name: getattr(fastlvq, name) for name in fastlvq.__all__}
    runner = doctest.DocTestRunner()
    for name, value in public.items():
        runner.run(doctest.DocTestParser().get_doctest(value.__doc__, public, name, None, None))
    failed, attempted = runner.summarize()
    assert attempted > 5
    assert not failed
