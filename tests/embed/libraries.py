"""Call an exported model, or the runtime, through ctypes."""

import ctypes
import subprocess

import numpy as np

import fastlvq
from fastlvq.embed import dump_model, export_runtime, source
from tests.embed.hosts import WARNING_FLAGS

_SCALARS = {"int": ctypes.c_int, "size_t": ctypes.c_size_t, "double": ctypes.c_double}
_RESULTS = _SCALARS | {"void": None, "const char *": ctypes.c_char_p}


def compile_library(path, compiler):
    flags = ["-std=c99", "-O2", "-march=native", "-shared", "-fPIC", *WARNING_FLAGS]
    subprocess.run([compiler, *flags, path, "-o", path.with_suffix(".so")], check=True)
    return ctypes.CDLL(path.with_suffix(".so"))


def compile_runtime(directory, compiler):
    return compile_library(export_runtime(directory)[1], compiler)


def _call_function(function, name, arguments):
    """Call `function` with the types of the runtime's `name`. Arrays are passed as pointers."""
    declaration = source.list_functions()[name]
    function.restype = _RESULTS[declaration.return_type]
    parameters = declaration.parameters[len(declaration.parameters) - len(arguments) :]
    return function(
        *(
            value.ctypes if isinstance(value, np.ndarray) else _SCALARS[parameter.split()[0]](value)
            for parameter, value in zip(parameters, arguments, strict=True)
        )
    )


class RuntimeModel:
    """A model in the runtime. A model that learns has its state in `memory`."""

    def __init__(self, library, model, **options):
        self.library, self.struct = library, np.zeros(128, np.int64)
        self.data = np.frombuffer(dump_model(model, **options), np.uint8).copy()
        assert self.call("load", self.data, self.data.size) == 0
        self.memory = np.zeros(self.call("count_state_bytes") // 8, np.int64)
        if self.memory.size:
            assert self.call("start", self.memory, self.memory.nbytes) == 0

    def call(self, name, *arguments):
        function = getattr(self.library, f"fastlvq_{name}")
        return _call_function(function, name, (self.struct, *arguments))


class ExportedModel:
    """An exported model, with the interface of `RuntimeModel`."""

    def __init__(self, directory, compiler, model, **options):
        header, path, _ = fastlvq.export_c(model, directory, name="m", **options)
        self.library = compile_library(path, compiler)
        size = header.read_text("utf-8").partition("M_STATE_BYTES ")[2].split()[:1] or [0]
        self.memory = np.zeros(int(size[0]) // 8, np.int64)
        if self.memory.size:
            self.library.m_start(self.memory.ctypes)

    def call(self, name, *arguments):
        exported_name = name.replace("_values", "")
        if self.memory.size and hasattr(self.library, f"m_own_{name}"):
            exported_name, arguments = f"own_{name}", (self.memory, *arguments)
        elif name in ("learn", "save", "restore", "merge_states"):
            arguments = self.memory, *arguments
        return _call_function(getattr(self.library, f"m_{exported_name}"), name, arguments)


def save_checkpoint(model):
    buffer = np.empty(model.memory.nbytes + 4, np.uint8)
    model.call("save", buffer)
    return buffer.tobytes()


def restore_checkpoint(model, checkpoint):
    return model.call("restore", np.frombuffer(checkpoint, np.uint8), len(checkpoint))
