"""The named constants of an exported model, for its C header and its Fortran module."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fastlvq.embed.literals import encode_label, quote_label
from fastlvq.embed.source import list_status_codes
from fastlvq.preprocessing.schema import FeatureKind, Schema

MAX_NAME_LENGTH = 63  # Fortran's limit, and the number of significant characters in C
_SYMBOL_WORDS = {"+": "plus", "-": "minus", "*": "star", "<": "less", ">": "greater", "=": "equal"}
_EXPORTED_CODES = "BAD_VALUE", "BAD_CLASS", "ABSTAINED", "BAD_THRESHOLD", "BAD_CHECKPOINT"
_KIND_DESCRIPTIONS = {
    FeatureKind.NUMBER: "a number",
    FeatureKind.DATE: "seconds since 1970 in UTC",
    FeatureKind.DURATION: "seconds",
    FeatureKind.EMPTY: "ignored, since it was always missing in training",
    FeatureKind.CATEGORY: "the code of a category",
    FeatureKind.ORDERED: "the code of an ordered category",
}


class Constant(NamedTuple):
    """An integer constant, its name (without a prefix until `assign_names`), and a comment."""

    name: str
    value: int
    comment: str = ""


class Section(NamedTuple):
    """Constants under one comment. If `are_indices`, Fortran gets them as 1-based indices."""

    comment: str
    constants: list[Constant]
    are_indices: bool = False


def _make_identifier(label: Any, fallback: int) -> str:
    """Convert `label` to upper-case ASCII words, or return `fallback` if it has none.

    Its symbols become lower-case words, which `assign_names` keeps only to tell names apart.
    """
    text = unicodedata.normalize("NFKD", encode_label(label).decode(errors="ignore"))
    ascii_text = re.sub(r"^-(?=\d)", "minus ", text.encode("ascii", "ignore").decode())
    words = re.findall("[A-Z0-9]+|[-+*<>=]", ascii_text.upper())
    if not any(map(str.isalnum, words)):
        return str(fallback)
    return "_".join(_SYMBOL_WORDS.get(word, word) for word in words)


def _iterate_input_constants(schema: Schema, labels: list[Any]) -> Iterator[Constant]:
    bound_names = [""] if schema.n_bounds == 1 else ["lower", "upper"]
    for j, label in enumerate(labels):
        for bound, bound_name in enumerate(bound_names):
            name = f"INPUT_{_make_identifier(label, j)}_{bound_name.upper()}".rstrip("_")
            subject = (
                f"{quote_label(label)}, {bound_name} bound" if bound_name else quote_label(label)
            )
            comment = f"{subject}: {_KIND_DESCRIPTIONS[schema.get_feature(j).kind]}"
            yield Constant(name, j * schema.n_bounds + bound, comment)


def _make_index_constants(prefix: str, labels: list[Any]) -> list[Constant]:
    return [
        Constant(f"{prefix}_{_make_identifier(label, index)}", index, quote_label(label))
        for index, label in enumerate(labels)
    ]


def make_status_section(names: Iterable[str]) -> Section:
    """Return the status codes `names` of the runtime."""
    codes = list_status_codes()
    comment = "The status codes that the functions return instead of a result."
    return Section(comment, [Constant(name, *codes[name]) for name in names])


def make_sections(
    schema: Schema,
    classes: list[Any],
    sizes: list[Constant],
    allows_missing: bool,
    *,
    is_regressor: bool,
) -> list[Section]:
    """Return all constants of a model whose rows follow `schema`.

    A regressor's `classes` name its outputs.
    """
    labels = schema.columns or schema.get_display_names()
    results = Section("The class indices.", _make_index_constants("CLASS", classes))
    if is_regressor:
        results = Section(
            "The index of each output.", _make_index_constants("OUTPUT", classes), are_indices=True
        )
    row_comment = "The index of each input in a row. Values are in the units of the training data."
    if allows_missing:
        row_comment += " NaN is a missing value."
    else:
        row_comment += " NaN is invalid, since the training data had no missing values."
    category_sections = [
        Section(
            "The codes of one input's frequent categories. as_rows gives those of the others."
            if len(feature.hashes)
            else "The codes of one input's categories. Use -1 for any other.",
            _make_index_constants(f"CODE_{_make_identifier(labels[j], j)}", feature.categories),
        )
        for j, feature in sorted(schema.non_numeric_features.items())
        if feature.n_codes
    ]
    return [
        Section("The sizes of a row, of its results, and of the model.", sizes),
        Section(row_comment, list(_iterate_input_constants(schema, labels)), are_indices=True),
        *category_sections,
        *[results] * bool(classes),
        make_status_section(_EXPORTED_CODES),
    ]


def assign_names(sections: list[Section], prefix: str) -> list[Section]:
    """Return `sections` with each name prefixed, truncated to the limit and made unique.

    Equal names get the words for their symbols and, if need be, ``_AT_`` and their value.
    """
    constants = [constant for section in sections for constant in section.constants]

    def make_name(base_name: str, suffix: str = "") -> str:
        return f"{prefix}_{base_name}".upper()[: MAX_NAME_LENGTH - len(suffix)] + suffix

    names = [make_name(re.sub("_[a-z]+", "", constant.name)) for constant in constants]
    renamers: list[Callable[[int, Constant], str]] = [
        lambda _, constant: make_name(constant.name),
        lambda _, constant: make_name(constant.name, f"_AT_{constant.value}"),
        # Only the categories of columns with equal names are left.
        lambda index, constant: make_name(constant.name, f"_AT_{constant.value}_{index}"),
    ]
    for rename in renamers:
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else rename(index, constants[index])
            for index, name in enumerate(names)
        ]
    unique_names = iter(names)
    return [
        section._replace(
            constants=[old._replace(name=next(unique_names)) for old in section.constants]
        )
        for section in sections
    ]


def format_c_section(section: Section) -> str:
    """Format `section` as C macros."""
    lines = [f"/* {textwrap.fill(section.comment, 94, subsequent_indent='   ')} */"]
    for name, value, comment in section.constants:
        literal = f"({value})" if value < 0 else value
        lines.append(f"#define {name} {literal}" + (f" /* {comment} */" if comment else ""))
    return "\n".join(lines) + "\n"
