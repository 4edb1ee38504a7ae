"""Compare the error, log loss, AUC and fit time of every classifier between two commits."""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .report import format_comparison, read_results

ROOT = Path(__file__).resolve().parents[2]
RESULTS_DIRECTORY = ROOT / "asv_bench/results/quality"


def run_git(*arguments):
    """Return the standard output of a git command, as bytes."""
    return subprocess.check_output(["git", *arguments], cwd=ROOT)


def measure_source(source_directory, results_path, options):
    """Measure the package in `source_directory`, and return the runs that `options` selects."""
    patterns = options.datasets, options.classifiers
    # -P keeps the working directory, and so the working tree's package, off the import path.
    command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
    import_path = {"PYTHONPATH": f"{source_directory}{os.pathsep}{ROOT}"}
    subprocess.run(
        [*command, options.data, results_path, *patterns], env=os.environ | import_path, check=True
    )
    results = read_results(results_path)
    for level, pattern in enumerate(patterns):
        results = results[results.index.get_level_values(level).str.contains(pattern)]
    return results


def measure_commit(revision, options):
    """Return the results of a git `revision`. Its checkout, kernels and results are cached."""
    commit = run_git("rev-parse", "--verify", f"{revision}^{{commit}}").decode()[:12]
    source_directory = ROOT / "asv_bench/env/quality" / commit
    with tarfile.open(fileobj=io.BytesIO(run_git("archive", commit, "fastlvq"))) as archive:
        archive.extractall(source_directory)
    RESULTS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return measure_source(source_directory, RESULTS_DIRECTORY / f"{commit}.csv", options)


def measure_working_tree(options):
    """Return the results of the working tree, which are never cached."""
    with tempfile.TemporaryDirectory() as directory:
        return measure_source(ROOT, Path(directory) / "results.csv", options)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("old", help="a git revision")
parser.add_argument("new", nargs="?", help="another revision; by default the working tree")
parser.add_argument("--data", type=Path, required=True, help="holds tables/churn.csv.gz and so on")
parser.add_argument("--datasets", default="", help="a regular expression, such as ^risk/")
parser.add_argument("--classifiers", default="", help="a regular expression, such as GLVQ|CART")
options = parser.parse_args()
if (old := measure_commit(options.old, options)).empty:
    parser.error(f"no dataset in {options.data} and no classifier match the given patterns")
new = measure_commit(options.new, options) if options.new else measure_working_tree(options)
print(format_comparison(old, new))
