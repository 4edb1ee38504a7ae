"""Exported SoftLVQ against boosted trees that are compiled to C and C++."""

import ctypes
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
lazy import lightgbm
lazy import m2cgen

import fastlvq

from ..measurement import measure_time
from .harness import MissingRequirementError, call_peer, read_points

DATASET_NAMES = "banana", "phoneme", "satimage", "optdigits", "shuttle"
MAX_ROWS = 6000
# Rounds of boosting. CatBoost's default of 1,000 takes minutes to compile for many classes.
LIGHTGBM_ROUNDS, CATBOOST_ROUNDS = 100, 300

# Each peer gets the `model_predict_batch` that fastlvq exports.
_BATCH_TEMPLATE = """
#include <stddef.h>
#ifdef __cplusplus
extern "C"
#endif
size_t model_predict_batch(double *x, size_t n, int *classes) {
    %(setup)s
    for (size_t i = 0; i < n; i++, x += %(n_coordinates)d) {
        %(score)s
        classes[i] = 0;
        for (int k = 1; k < %(n_scores)d; k++)
            if (scores[k] > scores[classes[i]]) classes[i] = k;
        if (%(n_scores)d == 1) classes[i] = scores[0] > 0;
    }
    return 0;
}
"""


def _export_softlvq(X, y, X_test, directory):
    model = fastlvq.SoftLVQ(random_state=0).fit(X, y)
    return model.predict(X_test), fastlvq.export_c(model, directory)[1]


def _export_lightgbm(X, y, X_test, directory):
    model = lightgbm.LGBMClassifier(n_estimators=LIGHTGBM_ROUNDS, verbose=-1)
    # Without a penalty, its leaves diverge on classes of a few rows.
    model.set_params(reg_lambda=1.0).fit(X, y)
    sys.setrecursionlimit(10_000)  # m2cgen nests one sum for each tree
    n_scores = len(model.classes_)
    score_source = f"double scores[{n_scores}]; score(x, scores);"
    batch_source = _BATCH_TEMPLATE % {
        "setup": "",
        "n_coordinates": X.shape[1],
        "score": score_source,
        "n_scores": n_scores,
    }
    source = m2cgen.export_to_c(model)  # it calls exp, and can omit <math.h>
    (directory / "model.c").write_text(f"#include <math.h>\n{source}{batch_source}")
    return model.predict(X_test), directory / "model.c"


def _export_catboost(X, y, X_test, directory):
    path, n_coordinates, class_count = directory / "model.cpp", X.shape[1], len(np.unique(y))
    predictions = call_peer("catboost", "export_cpp", X, y, X_test, CATBOOST_ROUNDS, path)
    batch_source = _BATCH_TEMPLATE % {
        "setup": f"std::vector<float> row({n_coordinates});",
        "n_coordinates": n_coordinates,
        "score": f"row.assign(x, x + {n_coordinates}); auto scores = ApplyCatboostModelMulti(row);",
        "n_scores": class_count if class_count > 2 else 1,
    }
    path.write_text(path.read_text() + batch_source)
    return predictions, path


def _measure_compiled_model(source, X):
    """Compile `source`; return seconds per row of `X`, code and data bytes, and class indices."""
    compiler, library = "g++" if source.suffix == ".cpp" else "gcc", source.with_suffix(".so")
    if not shutil.which(compiler):
        raise MissingRequirementError(compiler)
    object_path = source.with_suffix(".o")
    subprocess.run(
        [compiler, "-O2", "-march=native", "-fPIC", "-c", source, "-o", object_path], check=True
    )
    subprocess.run([compiler, "-shared", object_path, "-lm", "-o", library], check=True)
    n_bytes = int(subprocess.check_output(["size", object_path]).splitlines()[1].split()[3])
    predict_batch = ctypes.CDLL(library).model_predict_batch
    class_indices = np.empty(len(X), np.intc)
    seconds, _ = measure_time(
        lambda: predict_batch(X.ctypes, ctypes.c_size_t(len(X)), class_indices.ctypes), 0.3
    )
    return seconds / len(X), n_bytes, class_indices


def exported(data_directory):
    """Compare SoftLVQ, LightGBM via m2cgen and CatBoost's C++, built by `gcc -O2 -march=native`.

    Each is fitted on 70% of at most 6,000 rows and predicts the rest. Bytes are code and data.
    """
    print("| table | model | ns per row | bytes | error, % | equal to Python, % |")
    print("|---|---|---|---|---|---|")
    for name in DATASET_NAMES:
        X, y = read_points(data_directory, name)
        row_indices = np.random.default_rng(0).permutation(len(X))[:MAX_ROWS]
        X, X_test, y, y_test = train_test_split(
            X[row_indices], y[row_indices], test_size=0.3, random_state=0
        )
        for title, export in {
            "SoftLVQ": _export_softlvq,
            "LightGBM": _export_lightgbm,
            "CatBoost": _export_catboost,
        }.items():
            with tempfile.TemporaryDirectory() as directory:
                predictions, source = export(X, y, X_test, Path(directory))
                seconds, n_bytes, class_indices = _measure_compiled_model(source, X_test)
            labels = np.unique(y)[class_indices]
            error = np.mean(labels != y_test)
            equal_fraction = np.mean(labels == predictions)
            costs = f"{1e9 * seconds:,.0f} | {n_bytes:,}"
            rates = f"{100 * error:.1f} | {100 * equal_fraction:.1f}"
            print(f"| {name} | {title} | {costs} | {rates} |", flush=True)


TABLES = [exported]
