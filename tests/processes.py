"""Run Python and R in processes of their own."""

import os
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest


def start_python(code, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_output(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return output.strip()


def run_python(code, cwd=None, **environment):
    return wait_for_output(start_python(code, cwd, **environment))


def run_r(code, directory, **matrices):
    """Run `code` with the given matrices defined, and return its matrix `result`."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    lines = []
    for name, matrix in matrices.items():
        np.savetxt(directory / name, matrix, fmt="%.17g")
        lines.append(f'{name} <- as.matrix(read.table("{name}"))')
    lines += [textwrap.dedent(code), 'write(sprintf("%.17g", t(result)), "result", ncol(result))']
    (directory / "script.R").write_text("\n".join(lines))
    subprocess.run(["Rscript", "script.R"], cwd=directory, check=True)
    return np.loadtxt(directory / "result", ndmin=2)
