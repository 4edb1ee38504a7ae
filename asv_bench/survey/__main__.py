"""Time every public call at several input sizes, to find the unoptimized ones.

Cells are in milliseconds; the last column is the extra memory at the largest size, in megabytes.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import fastlvq

from ..benchmarks.scale import measure_extra_memory
from .calls import INPUT_FORMATS, iterate_estimator_calls, iterate_function_calls

# Calls repeat until they have taken this long, so the first, which may compile, seldom counts.
_BUDGET_SECONDS = 0.1


def measure_call(call, is_warm):
    """Return the minimum time of `call` in seconds, and its extra memory in bytes."""
    if not is_warm:
        call()
    times = []

    def record_time():
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)

    n_bytes = measure_extra_memory(record_time, 1)
    while sum(times) < _BUDGET_SECONDS and len(times) < 20:
        record_time()
    return min(times), n_bytes


def print_rows(subject, iterate_calls, sizes, call_pattern):
    results = defaultdict(list)
    for n_rows in sizes:
        # A large call is too slow to repeat, so a preceding smaller one triggers compilation.
        is_warm = n_rows > max(10_000, sizes[0])
        with tempfile.TemporaryDirectory() as directory:
            for name, call in iterate_calls(n_rows, Path(directory)):
                if re.search(call_pattern, name):
                    results[name].append(measure_call(call, is_warm))
    for name, measurements in results.items():
        times = " | ".join(f"{1e3 * seconds:,.3f}" for seconds, _ in measurements)
        print(f"| {subject} | {name} | {times} | {measurements[-1][1] / 1e6:,.0f} |", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("subjects", nargs="?", default="", help="a regex, such as 'CART, frame'")
parser.add_argument("--calls", default="", help="a regex, such as 'predict$'")
parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 200_000])
options = parser.parse_args()
subjects = {
    f"{name}, {input_format}": partial(iterate_estimator_calls, name, input_format)
    for name in fastlvq.__all__
    if isinstance(getattr(fastlvq, name), type)
    for input_format in INPUT_FORMATS
} | {"functions": iterate_function_calls}
print("| | call |", " | ".join(f"{n_rows:,}" for n_rows in options.rows), "| MB |")
print("|---" * (len(options.rows) + 3) + "|")
for subject, iterate_calls in subjects.items():
    if re.search(options.subjects, subject):
        print_rows(subject, iterate_calls, options.rows, options.calls)
