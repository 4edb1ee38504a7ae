"""Build exported C as a standalone program, so that it can run under sanitizers."""

import subprocess
from typing import NamedTuple

import numpy as np

import fastlvq

WARNING_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZER_FLAGS = [
    "-std=c99",
    *WARNING_FLAGS,
    "-O1",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]
NATIVE_FLAGS = ["-O3", "-march=native"]  # where the compiler would fuse operations if it could
THRESHOLDS = 0.7, 0.2

# Writes for each row: predict, predict_or_abstain, the typicality and the probabilities.
PREDICTION_HOST = r"""
#include <stdio.h>
#include "m.h"
int main(void) {
    double x[M_N_VALUES], out[3 + M_N_CLASSES] = {0};
    int index;
    while (fread(x, sizeof x, 1, stdin)) {
        out[0] = m_predict(x);
        if (m_predict_batch(x, 1, &index) != (out[0] < 0) || index != out[0]) return 1;
        if (m_predict_proba(x, out + 3) != index) return 2;
        out[1] = m_predict_or_abstain(x, 0.7, 0.2);
        if (m_predict_or_abstain(x, 80, 0) != M_BAD_THRESHOLD) return 3;
#ifdef TYPICALITY
        out[2] = m_typicality(x);
#endif
#ifdef FLOATS
        float floats[M_N_VALUES];
        for (int j = 0; j < M_N_VALUES; j++) floats[j] = (float)x[j];
        if (m_predict_float(floats) != index) return 4;
#endif
        fwrite(out, sizeof out, 1, stdout);
    }
    for (index = 0; m_label(index); index++) fprintf(stderr, "%s%c", m_label(index), 0);
    return 0;
}
"""


class HostOutput(NamedTuple):
    indices: np.ndarray
    labels: list
    abstention_indices: np.ndarray
    typicality: np.ndarray
    probabilities: np.ndarray


def run_host(source, directory, compiler, flags, data=b""):
    """Compile `source` with the exported ``m.c`` in `directory`, and run it with stdin `data`."""
    (directory / "host.c").write_text(source)
    subprocess.run([compiler, *flags, "host.c", "m.c", "-o", "host"], cwd=directory, check=True)
    process = subprocess.run(directory / "host", input=data, capture_output=True, cwd=directory)
    assert process.returncode == 0, (process.returncode, process.stderr)
    return process


def run_exported_model(model, X, directory, compiler, flags=SANITIZER_FLAGS):
    header = fastlvq.export_c(model, directory, name="m")[0].read_text("utf-8")
    optional_functions = {"-DTYPICALITY": "m_typicality(", "-DFLOATS": "m_predict_float("}
    flags = [*flags, *(flag for flag, function in optional_functions.items() if function in header)]
    process = run_host(PREDICTION_HOST, directory, compiler, flags, X.astype(float).tobytes())
    out = np.frombuffer(process.stdout).reshape(len(X), -1)
    labels = process.stderr.decode().split("\0")
    return HostOutput(
        out[:, 0].astype(int), labels[:-1], out[:, 1].astype(int), out[:, 2], out[:, 3:]
    )


def append_boundary_rows(model, X):
    """Append to `X` pairs of rows that straddle a decision boundary, found by bisection."""
    near, far = X[:150].copy(), X[::-1][:150].copy()
    for _ in range(60):
        middle = (near + far) / 2
        same = model.predict(middle) == model.predict(near)
        near[same], far[~same] = middle[same], middle[~same]
    return np.concatenate([X, near, far])


def compute_expected_abstentions(model, X):
    """Return the expected indices at `THRESHOLDS`, and a mask of those robust to rounding."""
    predictions = model.predict_or_abstain(X, *THRESHOLDS)
    indices = np.searchsorted(model.classes_, predictions.data)
    is_robust = abs(model.predict_proba(X).max(axis=1) - THRESHOLDS[0]) > 1e-4
    return np.where(predictions.mask, fastlvq.kernels.ABSTAINED, indices), is_robust
