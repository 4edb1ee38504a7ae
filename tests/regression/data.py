"""Tables with numeric targets."""

import numpy as np
import pandas as pd


def make_smooth(row_count, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (row_count, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, noise, row_count)
    return X * [1, 100, 0.01] + [0, 1e4, 0], 50 + 10 * y


def make_table(row_count, seed=0):
    """Return a frame with a category, a date and missing values, and a target that uses them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.lognormal(size=row_count),
            "age": rng.uniform(0, 80, row_count),
            "kind": rng.choice(["flat", "house", "farm"], row_count),
            "sold": pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 900, row_count), "D"),
        }
    )
    effects = X.kind.map({"flat": 0, "house": 3, "farm": 1}) + (X.sold.dt.year - 2020) / 2
    y = np.log(X["size"]) * (1 + X.age / 80) + effects + rng.normal(0, 0.2, row_count)
    return X.assign(age=X.age.mask(rng.random(row_count) < 0.1)), y.rename("price")


def make_interval_targets(row_count, seed=0):
    """Return interval features, and two interval outputs whose width reaches 0."""
    X, y = make_smooth(row_count, seed)
    half_widths = np.column_stack([X[:, 0].clip(0), 1 + X[:, 0] ** 2])
    midpoints = np.column_stack([y, X[:, 1]])
    return np.stack([X, X + np.abs(X) / 100], 2), np.stack(
        [midpoints - half_widths, midpoints + half_widths], 2
    )


def compute_rmse(model, X, y):
    return np.sqrt(np.mean(np.square(model.predict(X) - np.asarray(y))))
