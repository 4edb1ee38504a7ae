"""SoftLVQ's errors on synthetic data with categories, thresholds, NaNs and label noise."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import fastlvq


def make_mixed_table(n_rows, noise_fraction):
    """Return a frame, its true labels, and the labels with `noise_fraction` of them resampled."""
    rng = np.random.default_rng(0)
    numeric, categories = rng.lognormal(size=(n_rows, 8)), rng.integers(6, size=(n_rows, 3))
    scores = (
        2 * (numeric[:, 0] > 2)
        + np.log(numeric[:, 1]) * (categories[:, 0] < 3)
        + categories[:, 1] % 2
    )
    y = np.digitize(scores + rng.normal(0, 0.3, n_rows), [0.3, 1.3, 2.3])
    numeric[rng.random(numeric.shape) < 0.05] = np.nan
    frame = pd.DataFrame(numeric).add_prefix("x")
    frame[["a", "b", "c"]] = np.array(list("uvwxyz"))[categories]
    return frame, y, np.where(rng.random(n_rows) < noise_fraction, rng.integers(4, size=n_rows), y)


class SoftTables:
    param_names = ("rows", "wrong_labels")
    params = ([500, 5000], [0.0, 0.15])

    def setup(self, n_rows, noise_fraction):
        X, y, noisy_labels = make_mixed_table(n_rows + 10_000, noise_fraction)
        self.model = fastlvq.SoftLVQ(random_state=0).fit(X[:n_rows], noisy_labels[:n_rows])
        self.X, self.y = X[n_rows:], y[n_rows:]

    def track_test_error(self, *_):
        return 100 * (1 - self.model.score(self.X, self.y))

    track_test_error.unit = "%"

    def track_log_loss(self, *_):
        return log_loss(self.y, self.model.predict_proba(self.X))

    track_log_loss.unit = "nats"
