"""Read the C runtime: its text, the fields that `model.h` lists, and its public functions."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

HEADER = "fastlvq_runtime.h"
PREDICTION_FILES = "predict.c", "batch.c"
LEARNING_FILES = "learn.c", "checkpoint.c", "merge.c"


class Function(NamedTuple):
    """A C prototype, without the prefix of its name. `parameters` are declarations."""

    return_type: str
    name: str
    parameters: tuple[str, ...]
    comment: str


@cache
def _read_file(name: str) -> str:
    return (files("fastlvq.embed") / "c" / name).read_text(encoding="utf-8")


def amalgamate(names: Iterable[str], included: set[str]) -> str:
    """Return the files `names` as one text, with each local ``#include`` replaced by its file.

    A file with an include guard is skipped if it is in `included`, and otherwise added to it.
    """

    def expand(name: str) -> str:
        if name in included:
            return ""
        text = _read_file(name)
        if re.search(r"^#ifndef FASTLVQ_\w+_H$", text, re.MULTILINE):
            included.add(name)
        return re.sub(r'(?m)^#include "(.+)"\n', lambda match: expand(match[1]), text) + "\n"

    return "".join(map(expand, names))


@cache
def list_fields(macro: str) -> dict[str, str]:
    """Return each name in the list `macro` of `model.h`, with its C type if it is an array."""
    text = _read_file("model.h").partition(f"#define {macro}(X)")[2].partition("\n\n")[0]
    return {name: c_type for c_type, name in re.findall(r"\bX\((?:(\w+), )?(\w+)", text)}


@cache
def list_functions() -> dict[str, Function]:
    """Return the functions that the runtime's header declares."""
    pattern = r"/\* ((?:(?!\*/).)*) \*/ FASTLVQ_API ([^(]+?) ?fastlvq_(\w+)\( ?([^)]*)\);"
    matches = re.findall(pattern, " ".join(_read_file(HEADER).split()))
    return {
        name: Function(return_type, name, tuple(parameters.split(", ")), comment)
        for comment, return_type, name, parameters in matches
    }


def list_status_codes() -> dict[str, tuple[int, str]]:
    """Return the value and the description of each status code in the runtime's header."""
    matches = re.findall(r"#define FASTLVQ_(\w+) \((-\d+)\) /\* (.*) \*/", _read_file(HEADER))
    return {name: (int(value), comment) for name, value, comment in matches}
