"""Set up a virtual environment, then run the demonstration or the tests, or build the manual."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent


class Environment(NamedTuple):
    """A virtual environment, the arguments of each `pip install` in it, and its interpreter."""

    directory: str
    installs: list[str]
    interpreter: str = sys.executable


ENVIRONMENTS = {
    "plot": Environment(".venv", ["-e .[plot]"]),
    "docs": Environment(".venv", ["-e .[docs]"]),
    "test": Environment(".venv", ["-e .[test]"]),
    # Its requirements exclude the latest scikit-learn, with which it does work.
    "imbalanced-learn": Environment(
        ".venv-imbalanced-learn", ["-e .[test]", "--no-deps --group imbalanced-learn"]
    ),
    # These have no build for Python 3.15.
    "catboost": Environment(".venv-catboost", ["--group catboost"], "python3.14"),
    "superkmeans": Environment(
        ".venv-superkmeans", ["--upgrade pip", "--group superkmeans"], "python3.13"
    ),
}
PYTEST = ["-m", "pytest", "-n", "auto", "--maxprocesses", "8"]
# The environment of each job, and its arguments to Python.
JOBS = {
    "demo": ("plot", ["examples/four_cases.py"]),
    "docs": ("docs", ["-m", "sphinx", "--fail-on-warning", "--fresh-env", "docs", "build/docs"]),
    "test": ("test", [*PYTEST, "-m", "not slow and not integration and not imbalanced_learn"]),
    "test-imbalanced-learn": ("imbalanced-learn", [*PYTEST, "-m", "imbalanced_learn"]),
}


def prepare_environment(name: str) -> Path:
    """Create or update the environment `name`, and return the path of its interpreter."""
    directory, installs, interpreter = ENVIRONMENTS[name]
    python = ROOT / directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = ROOT / directory / f"installed-{name}"
    # An editable install points to ROOT, so a moved clone needs a new one.
    expected = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text('utf-8')}"
    if not (stamp.exists() and stamp.read_text("utf-8") == expected):
        if not python.exists():
            subprocess.run([interpreter, "-m", "venv", ROOT / directory], check=True)
        for arguments in installs:
            command = [python, "-m", "pip", "install", "-q", *arguments.split()]
            subprocess.run(command, cwd=ROOT, check=True)
        stamp.write_text(expected, "utf-8")
    return python


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    options, extra_arguments = parser.parse_known_args()
    environment, arguments = JOBS[options.job]
    try:
        python = prepare_environment(environment)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # pip has printed the cause
    sys.exit(subprocess.call([python, *arguments, *extra_arguments], cwd=ROOT))
