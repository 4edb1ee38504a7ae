"""The experiments of the thesis, from its example script."""

import subprocess
import sys

from run import ROOT

from .harness import MissingRequirementError


def _run_experiments(data_directory, init):
    if data_directory is None:
        raise MissingRequirementError("--data")
    options = "--init", init, "--climates", data_directory / "interval/climates.csv"
    script = ROOT / "examples/reproduce_thesis.py"
    print(subprocess.check_output([sys.executable, script, *options], text=True))


def thesis(data_directory):
    """Print the errors of IOLVQ's four cases, with the default initialization."""
    _run_experiments(data_directory, "auto")


def thesis_random(data_directory):
    """Print the errors of IOLVQ's four cases, with the random initialization of the thesis."""
    _run_experiments(data_directory, "random")


TABLES = [thesis, thesis_random]
