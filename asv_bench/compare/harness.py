"""Shared benchmark code: running peers and R, reading datasets, and printing tables."""

import gzip
import os
import pickle
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

import fastlvq
from run import ROOT, prepare_environment

IMAGE_COUNT = 40_000  # the rows of Fashion-MNIST that the training benchmarks use


class MissingRequirementError(Exception):
    """A peer or a dataset that a table requires is not available."""


class ResultRow(NamedTuple):
    group: str
    case: str
    our_seconds: float
    peer_seconds: float
    comparison: str = ""


def call_peer(peer, function_name, *arguments):
    """Call a function of `asv_bench.peers` in the environment of `peer`, and return its result."""
    try:
        python = prepare_environment(peer)
    except FileNotFoundError as error:
        raise MissingRequirementError(error.filename) from None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "call.pickle"
        path.write_bytes(pickle.dumps((peer.replace("-", "_"), function_name, arguments)))
        subprocess.run([python, "-m", "asv_bench.peers", path], cwd=ROOT, check=True)
        return pickle.loads(path.read_bytes())


def measure_time_in_r(expression, n_repeats=3, **arrays):
    """Return the minimum time of the R `expression` with seed 1, and its result as a flat array.

    Each of `arrays` becomes an R matrix, except `y`, which becomes a factor.
    """
    if not shutil.which("Rscript"):
        raise MissingRequirementError("R")
    with tempfile.TemporaryDirectory() as directory_name:
        directory, lines = Path(directory_name), ["library(class)"]
        for name, array in arrays.items():
            array.astype(float).tofile(directory / name)
            values = f'readBin("{name}", "double", {array.size})'
            r_value = (
                f"factor({values})"
                if name == "y"
                else f"matrix({values}, {len(array)}, byrow = TRUE)"
            )
            lines.append(f"{name} <- {r_value}")
        lines += [
            "best <- Inf",
            f"for (i in 1:{n_repeats}) {{ set.seed(1); start <- Sys.time(); result <- {expression}",
            '  best <- min(best, as.double(Sys.time() - start, units = "secs")) }',
            'writeBin(c(best, as.double(t(result))), "result")',
        ]
        (directory / "script.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "script.R"], cwd=directory, check=True)
        output = np.fromfile(directory / "result")
    return output[0], output[1:]


def read_points(data_directory, name):
    if data_directory is None:
        raise MissingRequirementError("--data")
    frame = pd.read_csv(data_directory / "points" / f"{name}.csv.gz")
    return frame.iloc[:, :-1].to_numpy(float).copy(), pd.factorize(frame.iloc[:, -1], sort=True)[0]


def read_datasets(data_directory, pattern="*.csv*"):
    """Yield the name, rows and labels of each interval or point dataset."""
    if data_directory is None:
        raise MissingRequirementError("--data")
    for path in sorted((data_directory / "interval").glob(pattern)):
        if path.stem != "climates_raw":
            frame = pd.read_csv(path)
            X = fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$"), inverted="swap")
            yield path.name.split(".")[0], X, frame.iloc[:, -1].to_numpy()
    for path in sorted((data_directory / "points").glob("*.csv.gz")):
        name = path.name.split(".")[0]
        yield name, *read_points(data_directory, name)
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)


def read_mixed_tables(data_directory):
    """Yield the name, frame and labels of each dataset with text columns and missing values."""
    if data_directory is None:
        raise MissingRequirementError("--data")
    for path in sorted((data_directory / "tables").glob("*.csv.gz")):
        frame = pd.read_csv(path)
        yield (
            path.name.split(".")[0],
            frame.iloc[:, :-1],
            pd.factorize(frame.iloc[:, -1], sort=True)[0],
        )


def read_fashion(split):
    """Return the pixels and labels of the "train" or "t10k" `split` of Fashion-MNIST."""
    directory = Path(os.environ.get("FASTLVQ_FASHION", "/usr/share/datasets/fashion-mnist"))
    if not directory.is_dir():
        raise MissingRequirementError(
            "Debian's package dataset-fashion-mnist, or its directory in FASTLVQ_FASHION"
        )
    pixels, labels = (
        np.frombuffer(
            gzip.decompress((directory / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8
        )
        for name in ("images-idx3", "labels-idx1")
    )
    return pixels[16:].reshape(-1, 784).astype(np.float32), labels[8:]


def format_agreement(our_values, peer_values):
    return f"{100 * np.mean(our_values == peer_values):.5g}% equal"


def format_max_difference(our_values, peer_values):
    """Format the maximum difference relative to the largest of `peer_values`, which can diverge."""
    max_difference = np.abs(np.ravel(our_values) - np.ravel(peer_values)).max()
    return f"within {max_difference / np.abs(peer_values).max():.0e}"


def print_markdown_table(header, rows):
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for cells in rows:
        print("|", " | ".join(cells), "|")


def print_columns(columns):
    """Print a table from a series and a format specification for each column name."""
    index = next(iter(columns.values()))[0].index
    rows = (
        [
            str(key),
            *("–" if pd.isna(s[key]) else format(s[key], spec) for s, spec in columns.values()),
        ]
        for key in index
    )
    print_markdown_table([index.name, *columns], rows)


def print_table(rows):
    ratios = defaultdict(list)
    print("| | case | fastlvq, ms | peer, ms | ratio | results |\n|---|---|---|---|---|---|")
    for row in rows:
        ratio = row.peer_seconds / row.our_seconds
        ratios[row.group].append(ratio)
        cells = f"{1e3 * row.our_seconds:,.2f} | {1e3 * row.peer_seconds:,.2f} | {ratio:.2f}"
        print(f"| {row.group} | {row.case} | {cells} | {row.comparison} |", flush=True)
    means = [
        f"{group} {geometric_mean(values):.1f}"
        for group, values in ratios.items()
        if len(values) > 1
    ]
    if means:
        print(f"\nGeometric means: {'; '.join(means)}.")
