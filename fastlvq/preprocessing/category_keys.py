"""The canonical key under which all spellings of a category match, and its hash."""

import hashlib
import math
import unicodedata
from typing import Any

import numpy as np

from fastlvq.preprocessing.parsing import parse_number

_BOOLEANS = {"false": 0, "true": 1}


def to_category(cell: Any) -> Any:
    """Return `cell` if a model file can store its type, and otherwise its string form."""
    if type(cell) is str:
        return cell
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    if cell is None or isinstance(cell, str | int | float):
        return cell
    if isinstance(getattr(cell, "left", None), float):
        # In a column with missing values, pandas converts the bin (1, 2] to (1.0, 2.0].
        bounds = (int(bound) if bound.is_integer() else bound for bound in (cell.left, cell.right))
        cell = type(cell)(*bounds, cell.closed)
    return str(cell)


def make_key(category: Any) -> Any:
    """Return the key of a result of `to_category`, or None if it is blank or NaN.

    Text is case-folded and its white space is normalized. A number, as text or not, is its value.
    """
    if isinstance(category, str):
        text = unicodedata.normalize("NFC", " ".join(category.split()).casefold())
        # A failed conversion is slow, and NaN is the only number of letters that matters here.
        number = None if text[:1].isalpha() and text != "nan" else parse_number(text)
        if number is None or math.isinf(number):
            return _BOOLEANS.get(text, text)
        category = int(text) if text.isdecimal() else number  # a float would round long integers
    if category is None or category != category:
        return None
    return int(category) if category % 1 == 0 else category


def hash_key(key: Any) -> int:
    """Return a 64-bit hash of `key` that is the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=8).digest(), "little")
