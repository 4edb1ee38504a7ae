"""Serialise the learnt part of a kernel state in the checkpoint format of the C runtime.

A checkpoint has the members that `c/model.h` lists, and their CRC-32. The *first format* has only a
fingerprint, the step count and the arrays of a codebook without spare capacity.
"""

import hashlib
import zlib
from collections.abc import Buffer
from typing import Any

import numpy as np

from fastlvq.embed import source
from fastlvq.kernels.one_row import states
from fastlvq.kernels.one_row.states import NearestState, State
from fastlvq.kernels.online.rules import NO_LEARNING
from fastlvq.kernels.preprocessing.transform import ENCODING
from fastlvq.kernels.runtime.jit import Array

CHECKSUM_BYTES = 4
MAX_COUNT = 2**53
_ANOTHER_MODEL = (
    "The checkpoint belongs to another model, or has a different byte order. Pass a new "
    "kernel_state() of the model that was exported."
)


def can_learn(state: State) -> bool:
    """Return whether `learn_one` accepts `state`."""
    return isinstance(state, NearestState) and state.kind != NO_LEARNING


def validate_learning_state(state: Any, name: str = "state") -> NearestState:
    """Return `state`, or raise an error that calls it `name` unless `learn_one` accepts it."""
    if not isinstance(state, tuple) or not hasattr(state, "counters"):
        raise TypeError(f"{name} must be a model's kernel_state(); got a {type(state).__name__}.")
    if not (isinstance(state, NearestState) and can_learn(state)):
        raise ValueError(f"The model of {name} does not learn online in compiled code.")
    return state


def append_checksum(data: bytes) -> bytes:
    """Return `data`, followed by its CRC-32."""
    return data + zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


def make_state_dtype(state: NearestState, capacity: int) -> np.dtype[Any]:
    """Return the dtype of the C state struct, which has no padding and no empty array."""
    row_counts = dict.fromkeys(("labels", "usage", "net_updates", "log_gamma"), capacity)
    row_counts |= dict.fromkeys(("tiles", "weights"), -(-capacity // state.tiles.shape[2]))
    row_counts["variances"] = state.n_classes if state.weights_by_class else capacity
    members = []
    for name in source.list_fields("FASTLVQ_STATE_ARRAYS"):
        array = getattr(state, name)
        size = array[0].size * row_counts[name] if name in row_counts else array.size
        members.append((name, array.dtype, (size or 8 // array.itemsize,)))
    return np.dtype(members)


def get_used_variances(state: NearestState) -> Array:
    """Return the rows of ``state.variances`` up to the last that a prototype uses."""
    labels = state.labels[: state.counters[states.N_PROTOTYPES]]
    return state.variances[: labels.max() + 1 if state.weights_by_class else len(labels)]


def _make_first_dtype(state: NearestState) -> np.dtype[Any]:
    n_tiles, real_dtype = states.count_used_tiles(state), state.tiles.dtype
    return np.dtype(
        [
            ("model", np.int64),
            ("time", np.int64),
            ("credit", np.float64, (int(state.counters[states.N_PROTOTYPES]),)),
            ("spreads", np.float64, (get_used_variances(state).size or 1,)),
            ("tiles", real_dtype, (state.tiles[:n_tiles].size,)),
            ("weights", real_dtype, (state.weights[:n_tiles].size or state.tiles.shape[2],)),
        ]
    )


def compute_first_fingerprint(state: NearestState) -> int:
    """Return the fingerprint that the first format gives a `state` that has not learnt yet."""
    description = f"({_make_first_dtype(state)!r}, {state.n_bounds})".replace("<i8", "<u8", 1)
    digest = hashlib.sha256(description.encode())
    for array in (
        state.sources[:, :ENCODING],
        state.transforms,
        state.labels[: state.counters[states.N_PROTOTYPES]],
        state.validation_novelty[: state.counters[states.N_NOVELTY_SCORES]],
    ):
        digest.update(array.astype("<f8").tobytes())
    return int.from_bytes(digest.digest()[:8], "little", signed=True)


def _copy_entries(target: Array, values: Array) -> None:
    """Copy as many leading entries of `values` to the contiguous `target` as both have."""
    count = min(target.size, values.size)
    target.reshape(-1)[:count] = values.reshape(-1)[:count]


def write_checkpoint(state: State) -> bytes:
    """Serialise what `state` has learnt, as ``NAME_save`` does in exported C.

    Parameters
    ----------
    state : named tuple
        The ``kernel_state()`` of a classifier that has ``partial_fit``.

    Returns
    -------
    bytes
        For `read_checkpoint`, or for ``NAME_restore`` in exported C.
    """
    state = validate_learning_state(state)
    record = np.zeros(1, make_state_dtype(state, len(state.labels)))
    for name in record.dtype.names or ():
        _copy_entries(record[name][0], getattr(state, name))
    return append_checksum(record.tobytes())


def _parse_first_format(state: NearestState, data: bytes) -> dict[str, Array]:
    dtype = _make_first_dtype(state)
    record = np.frombuffer(data, dtype)[0] if len(data) == dtype.itemsize else None
    if record is None or record["model"] != compute_first_fingerprint(state):
        raise ValueError(_ANOTHER_MODEL)
    counters = state.counters.copy()
    counters[states.STEP_COUNT] = record["time"]
    names = "net_updates", "variances", "tiles", "weights"
    return {"counters": counters} | dict(zip(names, list(record)[2:], strict=True))


def _parse_members(state: NearestState, data: bytes) -> dict[str, Array]:
    counters = np.frombuffer(data[: state.counters.nbytes].ljust(state.counters.nbytes), np.int64)
    if counters[states.FINGERPRINT] != state.counters[states.FINGERPRINT]:
        return _parse_first_format(state, data)
    capacity = int(counters[states.CAPACITY])
    # Each prototype takes several words, so this bounds the size of the dtype too.
    dtype = make_state_dtype(state, capacity) if 0 < capacity <= len(data) // 8 else None
    if dtype is None or dtype.itemsize != len(data):
        raise ValueError(_ANOTHER_MODEL)
    return dict(zip(dtype.names or (), np.frombuffer(data, dtype)[0], strict=True))


def _check_members(state: NearestState, members: dict[str, Array]) -> None:
    """Raise a ValueError unless the kernels can safely use the counts and indices in `members`."""
    counters, labels = members["counters"], members.get("labels", state.labels)
    count = int(counters[states.N_PROTOTYPES])
    usage = members.get("usage", state.usage).reshape(len(labels), -1)
    ranges = [
        (counters[states.N_PROTOTYPES], 1, len(labels)),
        (np.append(counters[states.STEP_COUNT], usage[:, states.LAST_WIN]), -MAX_COUNT, MAX_COUNT),
        (
            np.append(counters[states.STEP_COUNT + 1 :], usage[:, states.UNMERGED_WINS]),
            0,
            MAX_COUNT,
        ),
        (np.append(labels, members.get("recent_labels", 0)), 0, state.n_classes - 1),
    ]
    if not all(low <= values.min() and values.max() <= high for values, low, high in ranges):
        raise ValueError("The checkpoint is corrupt: a count or a class index is out of range.")
    if count > len(state.labels):
        raise ValueError(
            f"The checkpoint has {count:,} prototypes, but state has a capacity of "
            f"{len(state.labels):,}. Pass kernel_state(capacity={len(labels)})."
        )


def read_checkpoint(state: State, checkpoint: bytes) -> State:
    """Load `checkpoint` into `state` in place. An invalid checkpoint leaves `state` unchanged.

    Parameters
    ----------
    state : named tuple
        The ``kernel_state()`` of the model that was exported, or that wrote the checkpoint, with
        the capacity for its prototypes.
    checkpoint : bytes-like
        From `write_checkpoint`, or from ``NAME_save`` in exported C.

    Returns
    -------
    named tuple
        The same `state`, which ``model.with_kernel_state`` turns into an estimator.
    """
    if not isinstance(checkpoint, Buffer):
        raise TypeError(
            f"checkpoint must be bytes; got a {type(checkpoint).__name__}. Read a file first."
        )
    state, buffer = validate_learning_state(state), bytes(memoryview(checkpoint))
    if append_checksum(buffer[:-CHECKSUM_BYTES]) != buffer:
        raise ValueError("The checkpoint is corrupt or truncated: its checksum does not match.")
    members = _parse_members(state, buffer[:-CHECKSUM_BYTES])
    _check_members(state, members)
    for name, values in members.items():
        _copy_entries(getattr(state, name), values)
    # Whole tiles are searched, so no unused lane may win.
    count, label_lanes = state.counters[states.N_PROTOTYPES], state.label_tiles.reshape(-1)
    label_lanes[:count], label_lanes[count:] = state.labels[:count], -1
    is_unused = state.label_tiles < 0
    np.copyto(state.tiles, np.inf, where=is_unused)
    np.copyto(state.weights, 1, where=is_unused)
    state.scores.fill(np.inf)
    state.usage[count:], state.counters[states.CAPACITY] = 0, len(state.labels)
    return state
