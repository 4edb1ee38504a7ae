"""Compile the kernels into the disk cache, once, before launching many processes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import fastlvq
from fastlvq import kernels
from fastlvq.embed.merging import merge_states
from fastlvq.kernels.runtime.jit import Array


def _call_one_row_kernels(model: Any, row: Array) -> None:
    state = model.kernel_state()
    if hasattr(model, "prototypes_"):
        kernels.apply_one(state, row)
    if hasattr(model, "predict_interval"):
        kernels.predict_values_one(state, row, np.empty(1))
        kernels.predict_values_or_abstain_one(state, row, np.empty(1), 1.0)
        if hasattr(model, "predict_jacobian"):
            kernels.predict_jacobian_one(state, row, np.empty(1), np.empty((1, len(row))))
        return
    kernels.predict_one(state, row)
    if not hasattr(model, "classes_"):
        return
    kernels.predict_proba_one(state, row, np.empty(len(model.classes_)))
    kernels.predict_or_abstain_one(state, row)
    kernels.predict_or_abstain_one(state, row, 0.8, 0.01)  # a separate specialisation
    if hasattr(model, "typicality"):
        kernels.typicality_one(state, row)
    if hasattr(model, "partial_fit"):
        kernels.learn_one(state, row, 0)
        merge_states([state, state])


def _compile_estimators(dtype: DTypeLike) -> None:
    X = np.random.default_rng(0).normal(size=(3000, 4)).astype(dtype)
    y = X[:, 0] * X[:, 1] > 0
    for name in fastlvq.__all__:
        if not isinstance(cls := getattr(fastlvq, name), type):
            continue
        model = cls().fit(X, X[:, 0] * X[:, 1] if hasattr(cls, "predict_interval") else y)
        for method in ("predict", "predict_proba", "transform", "explain"):
            if hasattr(model, method):
                getattr(model, method)(X)
        if hasattr(model, "kernel_state"):
            _call_one_row_kernels(model, X[0])
            _call_one_row_kernels(model, X[0].astype(np.float64))


if __name__ == "__main__":
    for dtype in ("float64", "float32"):
        _compile_estimators(dtype)
        print(f"Compiled for {dtype}.")
