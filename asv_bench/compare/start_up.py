"""Start-up latency of a new process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from timeit import timeit

from ..benchmarks.inputs import FIRST_CALL_SCRIPT, START_UP_SCRIPT
from ..measurement import measure_time
from .harness import ResultRow, print_markdown_table


def _run_script(code, cache_directory):
    subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        check=True,
    )


def start_up(_):
    """Time import, a default IOLVQ fit and predict, against `import numba, sklearn.neighbors`."""
    with tempfile.TemporaryDirectory() as cache_directory:
        peer_seconds, _ = measure_time(
            lambda: _run_script("import numba, sklearn.neighbors", cache_directory), 8
        )
        yield ResultRow(
            "warm",
            "cached kernels",
            measure_time(lambda: _run_script(START_UP_SCRIPT, cache_directory), 8)[0],
            peer_seconds,
        )
        cold_seconds, _ = measure_time(
            lambda: _run_script(START_UP_SCRIPT, tempfile.mkdtemp(dir=cache_directory)), 15
        )
        yield ResultRow("cold", "empty cache", cold_seconds, peer_seconds)


def first_call(_):
    """Print the seconds of a new process that fits 1,000 rows and predicts, with an empty cache."""
    rows = []
    for name in ("IOLVQ", "CART", "SoftLVQ"):
        with tempfile.TemporaryDirectory() as cache_directory:
            run = partial(_run_script, FIRST_CALL_SCRIPT.format(name), cache_directory)
            rows.append([name, *(f"{timeit(run, number=1):.1f}" for _ in range(2))])
    print_markdown_table(["model", "not yet compiled, s", "cached, s"], rows)


TABLES = [start_up, first_call]
