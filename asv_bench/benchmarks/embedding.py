"""Learning, abstaining and merging in a compiled loop, in exported C and in the C runtime."""

import ctypes
import shutil
import subprocess
import tempfile

import numpy as np
from numba import njit

import fastlvq
from fastlvq import embed
from fastlvq.kernels import ABSTAINED, learn_one, predict_or_abstain_one

from .inputs import make_manifold


@njit
def learn_each(state, X, y):
    for row in range(len(X)):
        learn_one(state, X[row], y[row])


@njit
def count_abstentions(state, X):
    count = 0
    for x in X:
        count += predict_or_abstain_one(state, x) == ABSTAINED
    return count


def compile_library(path):
    if not shutil.which("gcc"):
        raise NotImplementedError("gcc is not installed")  # asv then skips the benchmark
    library = path.with_suffix(".so")
    subprocess.run(
        ["gcc", "-O2", "-march=native", "-shared", "-fPIC", path, "-o", library], check=True
    )
    return ctypes.CDLL(library)


class CompiledLearning:
    params, param_names = (["OLVQ1", "IOLVQ"],), ("estimator",)

    def setup(self, name):
        self.X, self.y = make_manifold(10_000, 10)
        self.model = getattr(fastlvq, name)(n_prototypes=100, random_state=0).fit(self.X, self.y)
        self.states = [self.model.kernel_state() for _ in range(8)]
        for index, state in enumerate(self.states):
            learn_each(state, self.X[index::8].copy(), self.y[index::8].copy())
        self.time_predict_or_abstain_one(name)
        self.time_merge_states(name)

    def time_learn_one(self, _):
        learn_each(self.model.kernel_state(), self.X, self.y)

    def time_predict_or_abstain_one(self, _):
        count_abstentions(self.states[0], self.X)

    def time_merge_states(self, _):
        embed.merge_states(self.states)


class CompiledC:
    params, param_names = (["OLVQ1", "SoftLVQ", "CART"],), ("estimator",)

    def setup(self, name):
        X, y = make_manifold(10_000, 10)
        model = getattr(fastlvq, name)(random_state=0).fit(X, y)
        with tempfile.TemporaryDirectory() as directory:
            self.export = compile_library(fastlvq.export_c(model, directory)[1])
            self.runtime = compile_library(embed.export_runtime(directory)[1])
        self.dump, self.model = (
            np.frombuffer(embed.dump_model(model), np.uint8).copy(),
            np.zeros(128),
        )
        self.time_load(name)
        self.rows = np.ascontiguousarray(X, float).ctypes, ctypes.c_size_t(len(X))
        self.strides = ctypes.c_size_t(X.shape[1]), ctypes.c_size_t(1)
        self.classes = np.empty(len(X), np.intc).ctypes

    def time_exported_predict(self, _):
        self.export.model_predict_batch(*self.rows, self.classes)

    def time_exported_predict_or_abstain(self, _):
        thresholds = ctypes.c_double(0.8), ctypes.c_double(0.01)
        self.export.model_predict_or_abstain_strided(
            *self.rows, *self.strides, *thresholds, self.classes
        )

    def time_load(self, _):
        size = ctypes.c_size_t(self.dump.size)
        if status := self.runtime.fastlvq_load(self.model.ctypes, self.dump.ctypes, size):
            raise ValueError(f"fastlvq_load returned {status}.")

    def time_runtime_predict(self, _):
        self.runtime.fastlvq_predict_batch(self.model.ctypes, *self.rows, self.classes)
