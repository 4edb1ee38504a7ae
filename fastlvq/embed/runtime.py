"""Write the C runtime, and the bytes from which it loads a model."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fastlvq.embed import fortran, source
from fastlvq.embed.checkpoints import append_checksum
from fastlvq.embed.constants import assign_names, make_status_section
from fastlvq.embed.fields import embed_model
from fastlvq.io.atomic import write_text_files

_SIGNATURE = int.from_bytes(b"FASTLVQ1", "little")
_ALIGNMENT = 64  # of each array, so that no tile spans two cache lines if the bytes are aligned
_MODEL_WORDS = 128  # `c/load.c` checks that a model fits
_DTYPES = {"float": "f4", "double": "f8", "int8_t": "i1", "int32_t": "i4", "int64_t": "i8"}


def dump_model(
    model: Any, *, capacity: int | None = None, insertion_typicality: float | None = None
) -> bytes:
    """Serialise a model for ``fastlvq_load`` in the C runtime that `export_runtime` writes.

    The bytes are for this release's runtime, on a machine of the same byte order. To keep a model,
    use `fastlvq.save`.

    Parameters
    ----------
    model : estimator
        Any that `fastlvq.export_c` takes.
    capacity, insertion_typicality : optional
        As in ``kernel_state``, for a classifier that has ``partial_fit``.

    Returns
    -------
    bytes
    """
    fields = embed_model(
        model, "dump_model", capacity=capacity, insertion_typicality=insertion_typicality
    ).fields
    integers = [_SIGNATURE, *map(fields.get, source.list_fields("FASTLVQ_INTEGERS"))]
    reals = list(map(fields.get, source.list_fields("FASTLVQ_REALS")))
    data = bytearray(np.array(integers, np.int64).tobytes() + np.array(reals, float).tobytes())
    for name, c_type in source.list_fields("FASTLVQ_ARRAYS").items():
        array = np.asarray(fields[name], _DTYPES.get(c_type))
        data += np.int64(array.nbytes).tobytes()
        data += bytes(-len(data) % _ALIGNMENT) + array.tobytes() + bytes(-array.nbytes % 8)
    return append_checksum(bytes(data))


def export_runtime(directory: str | os.PathLike[str]) -> list[Path]:
    """Write dependency-free C99 that loads any model at run time, from the bytes of `dump_model`.

    Parameters
    ----------
    directory : str or path
        The output directory, which is created if it does not exist.

    Returns
    -------
    list of Path
        ``fastlvq_runtime.h``, ``fastlvq_runtime.c`` and ``fastlvq_runtime_module.f90``; see
        docs/embedding.md.
    """
    included: set[str] = set()
    header = source.amalgamate([source.HEADER], included)
    files = *source.PREDICTION_FILES, *source.LEARNING_FILES, "load.c"
    module = fortran.format_module(
        "The fastlvq runtime. Link with fastlvq_runtime.c.",
        "fastlvq_runtime_module",
        "fastlvq",
        assign_names([make_status_section(source.list_status_codes())], "fastlvq"),
        {"fastlvq_model": _MODEL_WORDS},
        list(source.list_functions().values()),
    )
    texts = {
        source.HEADER: header,
        "fastlvq_runtime.c": f'#include "{source.HEADER}"\n\n{source.amalgamate(files, included)}',
        "fastlvq_runtime_module.f90": module,
    }
    return write_text_files(directory, texts)
