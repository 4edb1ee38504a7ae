"""Format numbers, arrays and labels as C source."""

import re
import textwrap
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array

_VALUES_PER_LINE = 4
_ALIGNED_BYTES = 256  # a table of this size starts at a cache line


def get_c_type(dtype: np.dtype[Any]) -> str:
    """Return the C type of a numeric `dtype`."""
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"{dtype.name}_t")


def format_number(value: Any) -> str:
    """Return a C literal that represents `value` exactly, in its type."""
    if not isinstance(value, float | np.floating):
        return str(int(value))
    if np.isinf(value):
        return "INFINITE" if value > 0 else "-INFINITE"
    return f"{value!s}f" if isinstance(value, np.float32) else repr(float(value))


def to_storage_dtype(array: Array, c_type: str) -> Array:
    """Flatten `array`, and narrow integers to the smallest type that holds them.

    C has no empty arrays, so an empty `array` becomes one unused 0 that stands in for `c_type`.
    """
    if not array.size:
        return np.zeros(1, {"float": "f4", "double": "f8"}.get(c_type, "i1"))
    if array.dtype.kind == "f":
        return array.ravel()
    magnitude = max(int(array.max()), -1 - int(array.min()))
    return array.ravel().astype(np.min_scalar_type(-1 - magnitude))


def format_table(name: str, values: Array) -> str:
    """Format the vector `values` as a constant C array."""
    literals, starts = list(map(format_number, values)), range(0, len(values), _VALUES_PER_LINE)
    lines = ",\n".join(", ".join(literals[start : start + _VALUES_PER_LINE]) for start in starts)
    is_aligned = values.dtype.kind == "f" and values.nbytes >= _ALIGNED_BYTES
    attribute = "ALIGNED MAY_BE_UNUSED" if is_aligned else "MAY_BE_UNUSED"
    body = lines if len(starts) == 1 else f"\n{textwrap.indent(lines, '    ')}\n"
    return f"static const {get_c_type(values.dtype)} {name}[] {attribute} = {{{body}}};"


def encode_label(label: object) -> bytes:
    """Return the text of `label` in UTF-8."""
    return label if isinstance(label, bytes) else str(label).encode(errors="backslashreplace")


def quote_label(label: object) -> str:
    """Quote `label` for a one-line comment, escaping comment delimiters and trigraphs."""
    text = repr(encode_label(label).decode(errors="backslashreplace"))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", text)
