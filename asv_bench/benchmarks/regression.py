"""The regressors, on a noisy and on a smooth function."""

import numpy as np

import fastlvq


class Regression:
    params = ["SoftLVQRegressor", "CARTRegressor", "KNNRegressor"], [0.0, 0.3]
    param_names = "estimator", "noise"
    timeout = 300

    def setup(self, name, noise):
        rng = np.random.default_rng(0)
        X = rng.uniform(-1, 1, (24_000, 4))
        y = np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 + rng.normal(0, noise, len(X))
        self.training, (self.X, self.y) = (X[:4000], y[:4000]), (X[4000:], y[4000:])
        self.model = getattr(fastlvq, name)(
            **({} if name == "KNNRegressor" else {"random_state": 0})
        )
        self.model.fit(*self.training).predict_interval(self.X)

    def time_fit(self, *_):
        self.model.fit(*self.training)

    def time_predict(self, *_):
        self.model.predict(self.X)

    def time_predict_interval(self, *_):
        self.model.predict_interval(self.X)

    def track_rmse(self, *_):
        return float(np.sqrt(np.square(self.model.predict(self.X) - self.y).mean()))
