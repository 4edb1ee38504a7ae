"""Read the lines of a text file, with limits on file size and line length."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO

MAX_FILE_BYTES = 2**32
MAX_LINE_CHARACTERS = 2**24


class UnreadableTextError(ValueError):
    """A file that cannot be split into lines. The message includes its path."""


def check_size(path: str | os.PathLike[str]) -> None:
    """Raise a ValueError if the file at `path` exceeds `MAX_FILE_BYTES`, without reading it."""
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is above the limit of {MAX_FILE_BYTES:,} bytes. Split it.")


def read_lines(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield each line of the UTF-8 file at `path`."""
    check_size(path)
    with open(path, "rb") as file:
        yield from decode_lines(file, path)


def decode_lines(file: BinaryIO, path: object) -> Iterator[str]:
    """Yield each line of the UTF-8 `file`; `path` is only for error messages.

    It takes a file object, because a pipe cannot be opened twice.
    """
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        try:
            for line_number, line in enumerate(
                iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1
            ):
                if len(line) == MAX_LINE_CHARACTERS:
                    limit = f"{MAX_LINE_CHARACTERS:,} characters"
                    raise UnreadableTextError(
                        f"{path}, line {line_number}: above the limit of {limit}."
                    )
                yield line
        except UnicodeDecodeError as error:
            raise UnreadableTextError(
                f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8."
            ) from error
