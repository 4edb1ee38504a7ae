"""Hypothesis strategies for the edge cases of exact search and of floating-point arithmetic."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st


@st.composite
def tie_prone_rows(draw, min_rows=8, max_rows=700):
    """Draw rows with ties, duplicates, outliers and large offsets, and a random generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([min_rows, 33, max_rows // 2, max_rows]))
    p, dtype = draw(st.sampled_from([1, 2, 3, 5, 12])), draw(st.sampled_from(["f4", "f8"]))
    shape = (n, p, 2) if draw(st.booleans()) else (n, p)
    X = {
        "lattice": lambda: rng.integers(0, 3, shape) * 1.0,
        "tenths": lambda: rng.integers(0, 12, shape) / 10,
        "smooth": lambda: rng.normal(size=shape),
        "heavy tails": lambda: rng.standard_cauchy(shape),
        "duplicates": lambda: rng.normal(size=shape)[rng.zipf(1.3, n) % n],
    }[draw(st.sampled_from(["lattice", "tenths", "smooth", "heavy tails", "duplicates"]))]()
    X = X + draw(st.sampled_from([0, 0, 1e3, 1e9 if dtype == "f8" else 1e5]))
    X = X * draw(st.sampled_from([1, 1, 1e-7, 1e3] if dtype == "f4" else [1, 1, 1e-100, 1e100]))
    return (np.sort(X, axis=2) if X.ndim == 3 else X).astype(dtype), rng


@st.composite
def tie_prone_datasets(draw, min_rows=12, max_rows=400):
    """Draw such rows, with labels that partly follow the first coordinate."""
    X, rng = draw(tie_prone_rows(min_rows, max_rows))
    n_classes, n = draw(st.integers(2, 4)), len(X)
    y = np.argsort(np.argsort(X.reshape(n, -1)[:, 0])) * n_classes // n
    y = np.where(rng.random(n) < 0.2, rng.integers(0, n_classes, n), y)
    y[:n_classes] = range(n_classes)
    return X, y


def _to_unaligned(X):
    unaligned = np.ndarray(X.shape, X.dtype, np.empty(X.nbytes + 1, np.uint8), 1)
    unaligned[:] = X
    return unaligned


def _to_frame(X):
    X = X.astype("f4" if X.dtype.char == "f" else "f8")
    columns = X.T if X.ndim == 2 else map(pd.arrays.IntervalArray.from_arrays, *X.T, strict=True)
    return pd.DataFrame(dict(enumerate(columns)))


# Containers and memory layouts of the same values.
CONTAINERS = {
    "plain": np.copy,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": _to_unaligned,
    "frame": _to_frame,
}


@st.composite
def extreme_rows(draw):
    """Draw valid rows of unusual shape and dtype, at the limits of the allowed magnitudes."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = (rng.choice(sizes) for sizes in ([2, 3, 7, 16, 41, 150], [1, 2, 3, 5, 17, 33]))
    shape = (n, p, 2)[: rng.choice([2, 3])]
    X = {
        "smooth": lambda: rng.uniform(-1, 1, shape),
        "all equal": lambda: np.full(shape, rng.choice([0, 1, 0.1])),
        "two rows": lambda: rng.uniform(-1, 1, shape)[rng.integers(2, size=n)],
        "corners": lambda: rng.choice([-1.0, 1.0], shape),
        "nearly equal": lambda: 1 - rng.integers(3, size=shape) * rng.choice([2.0**-24, 2.0**-53]),
        "one outlier": lambda: (rng.uniform(-1, 1, shape).T * np.r_[1, [1e-12] * (n - 1)]).T,
        "any scale by row": lambda: (rng.uniform(-1, 1, shape).T * _draw_scales(rng, n)).T,
        "any scale by feature": lambda: (
            (rng.uniform(-1, 1, shape).T * _draw_scales(rng, p)[:, None]).T
        ),
    }
    X = X[draw(st.sampled_from(list(X)))]()
    dtype = np.dtype(rng.choice(["f8"] * 4 + ["f4"] * 4 + ["f2", "g", "i1", "i8", "u8", "?"]))
    limit = {"d": 1e150, "g": 1e150, "f": 1e15, "l": 1e18, "L": 1e19}.get(dtype.char, 100)
    X = X * rng.choice([1, 0.999 * limit, 20 / limit] if dtype.kind == "f" else [limit])
    X = (np.abs(X) if dtype.kind == "u" else X).astype(dtype)
    return np.sort(X, axis=2) if X.ndim == 3 else X, rng


def _draw_scales(rng, count):
    return np.r_[1, 10.0 ** -rng.choice([0, 5, 20, 40, 160, 300], count - 1)]


def draw_extreme_weights(rng, n):
    """Return None, or weights with zeros among them or of any magnitude."""
    options = [
        None,
        rng.integers(3, size=n),
        rng.permutation(_draw_scales(rng, n)) * rng.choice([1e-20, 1e300]),
    ]
    return options[rng.choice([0, 0, 1, 2])]
