"""Large inputs: time, and peak extra memory relative to the input size."""

import ctypes
import re
from pathlib import Path

import fastlvq

from .inputs import make_clusters, make_manifold, make_sparse_rows

DTYPES = ["float32", "float64"]


def _read_status_bytes(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def measure_extra_memory(call, n_bytes):
    """Return the peak RSS increase during `call`, divided by `n_bytes`. Requires glibc on Linux."""
    ctypes.CDLL(None).malloc_trim(0)  # otherwise reuse of freed memory would not be counted
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    initial_bytes = _read_status_bytes("VmRSS")
    call()
    return (_read_status_bytes("VmHWM") - initial_bytes) / n_bytes


class TenMillionPredictions:
    params, param_names = (DTYPES,), ("dtype",)

    def setup(self, dtype):
        self.X, y = make_clusters(10_000_000, 16, dtype)
        self.model = fastlvq.OLVQ1(n_prototypes=100, random_state=0).fit(self.X[:9000], y[:9000])
        self.model.predict(self.X[:9000])

    def time_predict(self, _):
        self.model.predict(self.X)

    def track_extra_memory(self, _):
        return measure_extra_memory(lambda: self.model.predict(self.X), self.X.nbytes)

    track_extra_memory.unit = "inputs"


class MillionRowEditing:
    params = ["WilsonEditing", "TomekLinks", "HartCondensing", "Multiedit"], DTYPES
    param_names = "editor", "dtype"
    number = repeat = rounds = 1
    warmup_time = 0

    def setup(self, name, dtype):
        self.X, self.y = make_clusters(1_000_000, 8, dtype)
        self.editor = getattr(fastlvq, name)(scaling=None)
        self.editor.fit(self.X[:30_000], self.y[:30_000])

    def time_edit(self, *_):
        self.editor.fit_resample(self.X, self.y)

    def track_extra_memory(self, *_):
        return measure_extra_memory(lambda: self.editor.fit_resample(self.X, self.y), self.X.nbytes)

    track_extra_memory.unit = "inputs"


class MillionSteps:
    params, param_names = (["OLVQ1", "IOLVQ"], [1, 2]), ("estimator", "n_jobs")

    def setup(self, name, n_jobs):
        self.X, self.y = make_manifold(20_000, 32)
        self.model = getattr(fastlvq, name)(
            init=(self.X[:300], self.y[:300]), n_steps=10**6, early_stopping=False, n_jobs=n_jobs
        )
        self.model.set_params(random_state=0).fit(self.X, self.y)

    def time_fit(self, *_):
        self.model.fit(self.X, self.y)


class WideRows:
    params, param_names = (["IOLVQ", "KMeansClassifier", "VectorQuantizer"],), ("estimator",)
    number = repeat = rounds = 1
    timeout = 300

    def setup(self, name):
        X, self.y = make_manifold(20_000, 512)
        size = {"KMeansClassifier": [50], "VectorQuantizer": [500]}.get(name, [])
        self.X, self.model = X.astype("float32"), getattr(fastlvq, name)(*size, random_state=0)
        self.model.fit(self.X, self.y)

    def time_fit(self, _):
        self.model.fit(self.X, self.y)

    def track_extra_memory(self, _):
        return measure_extra_memory(lambda: self.model.fit(self.X, self.y), self.X.nbytes)

    track_extra_memory.unit = "inputs"


class SparseTree:
    def setup(self):
        self.X, self.y = make_sparse_rows(3500, 57)
        self.model = fastlvq.CART(selection=None, n_jobs=1).fit(self.X, self.y)

    def time_fit(self):
        self.model.fit(self.X, self.y)
