"""Methods other than ``fit`` and ``predict``, on arrays and on data frames with string labels."""

import copy

import numpy as np
import pandas as pd
from numba import njit

import fastlvq
from fastlvq.kernels import predict_one

from .inputs import make_clusters, make_manifold


@njit
def predict_each(state, X):
    total = 0
    for x in X:
        total += predict_one(state, x)
    return total


class Answers:
    params, param_names = (["float64", "float32", "frame"],), ("form",)

    def setup(self, input_format):
        X, y = make_manifold(50_000, 10)
        self.X, self.y = (
            (pd.DataFrame(X).add_prefix("v"), y.astype(str))
            if input_format == "frame"
            else (X.astype(input_format), y)
        )
        self.model = fastlvq.OLVQ1(n_prototypes=400, n_steps=20_000, random_state=0).fit(
            self.X, self.y
        )
        self.row = self.X[:1]
        self.time_predict_proba(input_format)
        self.time_transform(input_format)
        self.time_explain(input_format)

    def time_predict_proba(self, _):
        self.model.predict_proba(self.X)

    def time_transform(self, _):
        self.model.transform(self.X)

    def time_typicality(self, _):
        self.model.typicality(self.X)

    def time_explain(self, _):
        self.model.explain(self.X[:100])

    def time_partial_fit(self, _):
        copy.copy(self.model).partial_fit(self.X, self.y)

    def time_a_hundred_single_rows(self, _):
        for _ in range(100):
            self.model.predict(self.row)


class CompiledLoop:
    params, param_names = (["IOLVQ", "SoftLVQ", "CART"],), ("estimator",)

    def setup(self, name):
        self.X, y = make_manifold(10_000, 10)
        self.state = getattr(fastlvq, name)(random_state=0).fit(self.X, y).kernel_state()
        predict_each(self.state, self.X[:1])

    def time_predict_one(self, _):
        predict_each(self.state, self.X)


class AllNeighbors:
    params, param_names = ([4, 32, 256],), ("coordinates",)

    def setup(self, n_coordinates):
        self.X, self.y = make_clusters(8000, n_coordinates, np.float32)
        self.time_kneighbors(n_coordinates)

    def time_kneighbors(self, _):
        fastlvq.KNNClassifier(3, scaling=None).fit(self.X, self.y).kneighbors()


class WideNeighbors:
    params, param_names = (["euclidean", "cosine"],), ("metric",)

    def setup(self, metric):
        X, self.y = make_manifold(11_000, 384)
        self.X, self.queries = np.split(X.astype(np.float32), [10_000])
        self.time_kneighbors(metric)

    def time_kneighbors(self, metric):
        model = fastlvq.KNNClassifier(10, metric=metric, scaling=None).fit(
            self.X, self.y[: len(self.X)]
        )
        model.kneighbors(self.queries)


class MixedTable:
    params, param_names = (["OLVQ1", "SoftLVQ", "CART"],), ("estimator",)

    def setup(self, name):
        X, self.y = make_manifold(10_000, 10)
        self.X = pd.DataFrame(X).add_prefix("v")
        self.X["v0"] = self.X["v0"].round(1).map("level {}".format)
        self.X.loc[::10, "v1"] = np.nan
        self.model = getattr(fastlvq, name)(random_state=0).fit(self.X, self.y)
        self.time_predict(name)

    def time_fit(self, _):
        self.model.fit(self.X, self.y)

    def time_predict(self, _):
        self.model.predict(self.X)
