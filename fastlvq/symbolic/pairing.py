"""Find pairs of columns whose names denote the lower and upper bound of one feature."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

_UPPER_BY_LOWER = {"min": "max", "lo": "hi", "low": "high", "lower": "upper", "lb": "ub", "l": "u"}
_BOUND_WORDS = [*_UPPER_BY_LOWER, *_UPPER_BY_LOWER.values()]
_BOUND_PAIRS = [*_UPPER_BY_LOWER.items(), ("1", "2"), ("0", "1")]
_ANY_BOUND_WORD = "|".join(_BOUND_WORDS)
_SEPARATED_NAME_PATTERNS = {
    "suffix": re.compile(rf"(?P<stem>.+?)[ _.-]+(?P<side>{_ANY_BOUND_WORD})", re.IGNORECASE),
    "prefix": re.compile(rf"(?P<side>{_ANY_BOUND_WORD})[ _.-]+(?P<stem>.+)", re.IGNORECASE),
    "numbered": re.compile(r"(?P<stem>.+)\.(?P<side>\d+)"),
}
_JOINED_NAME_PATTERN = re.compile(r"(?P<stem>.+)(?P<side>min|max)", re.IGNORECASE)


class _BoundName(NamedTuple):
    """A column name, parsed as one `side`, such as "min", of the feature `stem`.

    `style` is a key of `_SEPARATED_NAME_PATTERNS`. Only names of the same style can form a pair.
    """

    style: str
    stem: str
    side: str
    # Names such as "vitamin" and "volumeL" match by coincidence, so they are treated as bounds only
    # if the opposite bound exists too.
    is_ambiguous: bool = False


def _find_camel_case_breaks(text: str) -> list[int]:
    """Return the indices at which a capital starts a word, like M in rainMin, CO2MIN and TMin."""
    return [
        index
        for index in range(1, len(text))
        if text[index].isupper()
        and (not text[index - 1].isupper() or text[index + 1 : index + 2].islower())
    ]


def _parse_separated_name(text: str) -> _BoundName | None:
    for style, pattern in _SEPARATED_NAME_PATTERNS.items():
        if match := pattern.fullmatch(text):
            return _BoundName(style, match["stem"], match["side"].lower())
    return None


def _parse_unseparated_name(text: str) -> _BoundName | None:
    breaks = _find_camel_case_breaks(text)
    candidates = [_BoundName("suffix", text[:index], text[index:].lower()) for index in breaks[-1:]]
    candidates += [_BoundName("prefix", text[index:], text[:index].lower()) for index in breaks[:1]]
    candidates = [candidate for candidate in candidates if candidate.side in _BOUND_WORDS]
    for candidate in candidates:
        if len(candidate.side) > 1:  # the single letters "l" and "u" are ambiguous
            return candidate
    if match := _JOINED_NAME_PATTERN.fullmatch(text):
        return _BoundName("suffix", match["stem"], match["side"].lower(), is_ambiguous=True)
    return candidates[0]._replace(is_ambiguous=True) if candidates else None


def _group_by_stem(names: list[Any]) -> list[list[tuple[Any, _BoundName]]]:
    """Parse the `names` that resemble bounds, and return one list of them per feature."""
    texts = {name: str(name).strip() for name in names}
    separated = {name: _parse_separated_name(text) for name, text in texts.items()}
    numbered_stems = {
        bound.stem.lower(): bound.stem
        for bound in separated.values()
        if bound and bound.style == "numbered"
    }
    groups = defaultdict(list)
    for name, text in texts.items():
        bounds = [separated[name]]
        if text.lower() in numbered_stems:  # CSV readers rename a duplicate v to v.1
            bounds.append(_BoundName("numbered", numbered_stems[text.lower()], "0"))
        for bound in bounds if any(bounds) else [_parse_unseparated_name(text)]:
            if bound:
                groups[bound.style, bound.stem.lower()].append((name, bound))
    return list(groups.values())


def _match_bound_pair(group: list[tuple[Any, _BoundName]]) -> tuple[Any, Any] | None:
    """Return the two columns of `group`, if it is exactly a lower bound and its upper bound."""
    column_by_side = {bound.side: name for name, bound in group}
    for lower, upper in _BOUND_PAIRS:
        if len(group) == 2 and column_by_side.keys() == {lower, upper}:
            return column_by_side[lower], column_by_side[upper]
    return None


def find_bound_column_pairs(names: list[Any]) -> dict[Any, tuple[Any, Any]]:
    """Return the lower and upper column of each feature that has a pair of bounds in `names`."""
    pairs = {}
    for group in _group_by_stem(names):
        unambiguous = [(name, bound) for name, bound in group if not bound.is_ambiguous]
        pair = _match_bound_pair(group) or _match_bound_pair(unambiguous)
        if pair is None and not unambiguous:
            continue
        first_name, first_bound = (unambiguous or group)[0]
        if pair is None or first_bound.stem in pairs:
            raise ValueError(
                f"Column {first_name!r} is named like a bound, but has no unique opposite bound. "
                "Rename it, or pass pairs={feature: (lower, upper)}."
            )
        pairs[first_bound.stem] = pair
    return pairs
