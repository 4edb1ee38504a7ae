"""The container of a model file: an .npz of arrays, and a JSON header of tagged values."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from fastlvq.io.atomic import open_atomic
from fastlvq.io.migrations import VERSION, describe_newer_version
from fastlvq.kernels.runtime.jit import Array

FORMAT = "fastlvq model"
MAX_BYTES = 2**34
_MAX_MEMBERS = 1000
_NPY_HEADER_BYTES = 256  # an upper bound on the .npy header of any array of a model
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


def to_json(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """Encode `value` as JSON, moving arrays into `arrays` and tagging other objects by type.

    `name` is the dotted path of `value`, which is the key of an array and appears in errors.
    """

    def encode_items(values: Any) -> list[Any]:
        return [to_json(item, f"{name}.{index}", arrays) for index, item in enumerate(values)]

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": encode_items(value.tolist())}
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.Generator):
        return {"generator": to_json(value.bit_generator.state, name, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": to_json(value.get_state(), name, arrays)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key.isidentifier() for key in value):
            fields = {key: to_json(item, f"{name}.{key}", arrays) for key, item in value.items()}
            return {"record": fields}
        return {"mapping": encode_items(value.items())}
    for cls in (list, tuple, set, frozenset):
        if isinstance(value, cls):
            return {cls.__name__: encode_items(value)}
    raise ValueError(
        f"Cannot save {name}: it holds a {type(value).__name__}. "
        "Use text, numbers or booleans as labels."
    )


def from_json(value: Any, arrays: Mapping[str, Array]) -> Any:
    """Decode a `value` that `to_json` returned."""
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return arrays[content]
    if tag == "record":
        return {key: from_json(item, arrays) for key, item in content.items()}
    if tag == "generator":
        state = from_json(content, arrays)
        bit_generator = _BIT_GENERATORS[state["bit_generator"]]()
        bit_generator.state = state
        return np.random.Generator(bit_generator)
    if tag == "random_state":
        random_state = np.random.RandomState()
        random_state.set_state(from_json(content, arrays))
        return random_state
    items = [from_json(item, arrays) for item in content]
    if tag == "objects":
        return np.fromiter(items, object, len(items))
    constructors = {
        "mapping": dict,
        "list": list,
        "tuple": tuple,
        "set": set,
        "frozenset": frozenset,
    }
    return constructors[tag](items)


class _UnsupportedArchiveError(Exception):
    """An intact archive that must not be loaded. The message is appended to the file name."""


def write_archive(path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    """Write `contents` to `path` atomically."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT}
    header |= {name: to_json(value, name, arrays) for name, value in contents.items()}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    if sum(array.nbytes + _NPY_HEADER_BYTES for array in arrays.values()) > MAX_BYTES:
        raise ValueError(f"The model is above the limit of {MAX_BYTES:,} bytes for a file.")
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """Read `member` in native byte order, validating its declared size before allocating."""
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not match the size in its header")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), order="C", copy=False)


def read_archive(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the contents that `write_archive` wrote to `path`.

    Raise a ValueError that names `path` and the cause if the file is invalid, or if its format
    version is newer than this release's.
    """
    with open(path, "rb") as file:
        if not file.seekable():
            raise ValueError(f"{path} is a pipe, which is not seekable. Copy it to a file.")
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a fastlvq model file: it is not an .npz archive.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_contents(archive)
        except _UnsupportedArchiveError as error:
            raise ValueError(f"{path} {error}") from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            TokenError,
            EOFError,
            OSError,
            RuntimeError,
        ) as error:
            raise ValueError(f"{path} is truncated or corrupt: {error}.") from error
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"{path} is inconsistent: {error!r}.") from error


def _read_contents(archive: zipfile.ZipFile) -> dict[str, Any]:
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    n_bytes = sum(member.file_size for member in members.values())
    if len(members) > _MAX_MEMBERS or n_bytes > MAX_BYTES:
        limits = f"{MAX_BYTES:,} bytes and {_MAX_MEMBERS} arrays"
        raise _UnsupportedArchiveError(f"is oversized: the limits are {limits}.")
    # NumPy parses the header of an array before the checksum of its member is known.
    if corrupt_name := archive.testzip():
        raise zipfile.BadZipFile(f"{corrupt_name} does not match its checksum")
    header = {}
    if "header" in members:
        header = json.loads(_read_array(archive, members.pop("header")).tobytes())
    if header.pop("format", None) != FORMAT:
        raise _UnsupportedArchiveError("is not a fastlvq model file: it has no fastlvq header.")
    if header["version"] > VERSION:  # checked first: a newer file may have unknown type tags
        raise _UnsupportedArchiveError(describe_newer_version(header["version"]))
    arrays = {name: _read_array(archive, member) for name, member in members.items()}
    return {name: from_json(value, arrays) for name, value in header.items()}
