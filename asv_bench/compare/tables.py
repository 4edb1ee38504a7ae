"""Aggregation and file reading against pandas, at two sizes."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastlvq

from ..benchmarks.scale import measure_extra_memory
from .harness import ResultRow

_SODAS_CELL_TEMPLATE = (
    "<valmat><val_interv><pmin>0.125</pmin><pmax>{}.5</pmax></val_interv></valmat>\n"
)


def _compare_calls(group, case, n_bytes, our_call, peer_call):
    """Run each call once, measuring its time and its extra memory together."""
    times, memory_ratios = [], []
    for call in (our_call, peer_call):
        start = time.perf_counter()
        memory_ratios.append(measure_extra_memory(call, n_bytes))
        times.append(time.perf_counter() - start)
    return ResultRow(group, case, *times, "memory {:.1f} and {:.1f} inputs".format(*memory_ratios))


def _aggregate_with_pandas(table):
    grouped = table.groupby("key")
    return (
        grouped[["a", "b"]].agg(["min", "max"]),
        grouped["kind"].value_counts(normalize=True),
        grouped.size(),
    )


def _make_file_contents(n_bytes):
    """Yield each format's name, a text with five intervals per row, and a pandas parser for it."""
    row = "name" + ";$I;0.125;12.5" * 5 + "\n"
    header = ";".join(f"$I;v{j};v{j}" for j in range(5))
    yield "rsda", f"{header}\n{row * (n_bytes // len(row))}", partial(pd.read_csv, sep=";")
    row = "0.125 12.5 " * 5 + "label\n"
    yield "lvqpak", f"10\n{row * (n_bytes // len(row))}", partial(pd.read_csv, sep=" ", skiprows=1)
    row = f"<ligmat>{_SODAS_CELL_TEMPLATE.format(12) * 5}</ligmat>"
    name = "<stindiv><label>name</label></stindiv>"
    n_rows = n_bytes // len(row + name)
    features = "".join(
        f"<stvar><ident><label>v{j}</label></ident><inter-cont/></stvar>" for j in range(5)
    )
    text = f"<assofile>{name * n_rows}<variables>{features}</variables>{row * n_rows}</assofile>"
    yield (
        "sodas",
        text,
        partial(pd.read_xml, parser="etree", iterparse={"val_interv": ["pmin", "pmax"]}),
    )


def tables(_):
    """Time `aggregate` against an equivalent group-by, and the readers against pandas' parsers."""
    rng = np.random.default_rng(0)
    fastlvq.aggregate(pd.DataFrame({"key": [0], "a": [1]}), "key")  # imports
    for n_rows in (1_000_000, 10_000_000):
        categories = pd.Categorical.from_codes(rng.integers(5, size=n_rows), list("vwxyz"))
        table = pd.DataFrame(rng.random((n_rows, 2)), columns=["a", "b"])
        table = table.assign(key=rng.integers(n_rows // 1000, size=n_rows), kind=categories)
        calls = (
            partial(fastlvq.aggregate, table, "key", size="size"),
            partial(_aggregate_with_pandas, table),
        )
        yield _compare_calls("aggregate", f"{n_rows:,} rows", table.memory_usage().sum(), *calls)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "file"
        for megabytes in (10, 100):
            for name, text, peer_call in _make_file_contents(megabytes * 10**6):
                path.write_text(text)
                calls = partial(getattr(fastlvq.io, f"read_{name}"), path), partial(peer_call, path)
                yield _compare_calls(f"read_{name}", f"{megabytes} MB", len(text), *calls)


TABLES = [tables]
