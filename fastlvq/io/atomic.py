"""Atomic file replacement."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only if the ``with`` block succeeds.

    A pipe or a device has no content to preserve and must not be replaced, so it is written
    directly.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: the directory {target.parent} does not exist."
        )
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_files(directory: str | os.PathLike[str], texts: dict[str, str]) -> list[Path]:
    """Write `texts` by file name, and return their paths. A failed write replaces no old file."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    paths = [Path(directory, name) for name in texts]
    with contextlib.ExitStack() as stack:
        for path, text in zip(paths, texts.values(), strict=True):
            file = stack.enter_context(open_atomic(path))
            file.write(text.encode())
            file.flush()  # a full disk must fail here, before the first file is replaced
            if os.path.isfile(file.name):
                os.fsync(file.fileno())
    return paths
