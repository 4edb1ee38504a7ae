"""The real classification datasets, as users would read them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastlvq

PATTERNS = (
    "interval/*.csv*",
    "points/*.csv.gz",
    "tables/*.csv.gz",
    "risk/*.csv.gz",
    "pbc_visits.csv",
)
EXCLUDED = {"interval/climates_raw"}  # the rows of climates, with inverted intervals


class Dataset(NamedTuple):
    """Features, class indices, and the group of each row where rows are not independent."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None


def find_datasets(data_directory):
    """Return the path of each dataset by a name such as ``tables/churn``."""
    paths = [path for pattern in PATTERNS for path in sorted(data_directory.glob(pattern))]
    names = [path.relative_to(data_directory).as_posix().partition(".")[0] for path in paths]
    return {name: path for name, path in zip(names, paths, strict=True) if name not in EXCLUDED}


def read_dataset(name, path):
    """Read a CSV file whose last column is the label."""
    frame = pd.read_csv(path)
    X, y, groups = frame.iloc[:, :-1], pd.factorize(frame.iloc[:, -1], sort=True)[0], None
    if name == "pbc_visits":
        X, groups = X.drop(columns="id"), X["id"].to_numpy()
    elif name == "interval/china_temp":
        groups = X["name"].str.rpartition("_")[0].to_numpy()  # the station, without the year
    if name.startswith("interval/"):
        X = fastlvq.as_intervals(X.filter(regex="_(lo|hi)$"), inverted="swap")
    return Dataset(X, y, groups)
