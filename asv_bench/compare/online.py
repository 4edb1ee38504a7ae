"""Online training against R's `class` and against a plain Numba loop."""

from functools import partial
from timeit import repeat
from unittest import mock

import numpy as np
from numba import njit

import fastlvq
from fastlvq.lvq import snapshot_schedule

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import (
    IMAGE_COUNT,
    ResultRow,
    format_agreement,
    format_max_difference,
    measure_time_in_r,
    read_datasets,
    read_fashion,
    read_points,
)

SHAPES = [(135, 32), (520, 16), (200, 256)]
N_ROWS = 2000
R_WINDOW = 0.3
WINDOW = (1 - np.sqrt(1 - R_WINDOW**2)) / R_WINDOW  # the same window, on unsquared distances


def _time_lvq_in_r(function, X, y, n_prototypes, n_steps):
    codebook = f"list(x = X[1:{n_prototypes}, ], cl = y[1:{n_prototypes}])"
    return measure_time_in_r(f"{function}(X, y, {codebook}, niter = {n_steps})$x", X=X, y=y)


def online(_):
    """Time `fit` against R's `class`, on one thread. Results: prototypes, given R's row order."""
    models = {
        "olvq1": fastlvq.OLVQ1(),
        "lvq1": fastlvq.LVQ1(),
        "lvq2": fastlvq.LVQ21(window=WINDOW),
        "lvq3": fastlvq.LVQ3(window=WINDOW),
    }
    for n_prototypes, n_coordinates in [(28, 4), *SHAPES]:
        X, y = make_clusters(N_ROWS, n_coordinates)
        n_steps = max(1_000_000_000 // (n_prototypes * n_coordinates + 400), 30_000)
        order = measure_time_in_r(f"sample({N_ROWS}, 20000, TRUE)")[1].astype(int) - 1
        for function, model in models.items():
            model = type(model)(**model.get_params()).set_params(
                init=(X[:n_prototypes], y[:n_prototypes]), scaling=None, n_jobs=1
            )
            model.set_params(n_steps=len(order), stabilize=False).partial_fit(X[order], y[order])
            comparison = format_max_difference(
                model.prototypes_, _time_lvq_in_r(function, X, y, n_prototypes, len(order))[1]
            )
            peer_seconds, _ = _time_lvq_in_r(function, X, y, n_prototypes, n_steps)
            model.set_params(n_steps=n_steps, stabilize=True, random_state=0)
            for dtype in ("float64", "float32"):
                our_seconds, _ = measure_time(partial(model.fit, X.astype(dtype), y))
                group = f"{dtype}, small" if n_prototypes == 28 else dtype
                yield ResultRow(
                    group,
                    f"{function} {n_prototypes}×{n_coordinates}",
                    our_seconds,
                    peer_seconds,
                    comparison,
                )
                comparison = ""


@njit(error_model="numpy")
def _fit_reference_iolvq(X, y, order, prototypes, labels):
    """Run the online block as the thesis specifies it, updating `prototypes` in place."""
    n_prototypes, n_features, n_bounds = prototypes.shape
    relevances = np.ones((n_prototypes, n_features))
    variances = np.zeros((n_prototypes, n_features))
    net_updates = np.zeros(n_prototypes)
    for row in order:
        winner, min_distance = 0, np.inf
        for m in range(n_prototypes):
            distance = 0.0
            for j in range(n_features):
                distance += relevances[m, j] * (
                    (X[row, j, 0] - prototypes[m, j, 0]) ** 2
                    + (X[row, j, 1] - prototypes[m, j, 1]) ** 2
                )
            if distance < min_distance:
                winner, min_distance = m, distance
        sign, rate = (1 if labels[winner] == y[row] else -1), 1 / (1 / 0.3 + net_updates[winner])
        if net_updates[winner] + sign < 0:
            continue
        net_updates[winner] += sign
        for j in range(n_features):
            for bound in range(n_bounds):
                difference = X[row, j, bound] - prototypes[winner, j, bound]
                if sign == 1:
                    variances[winner, j] = (1 - rate if bound == 0 else 1) * variances[
                        winner, j
                    ] + rate * difference * difference
                prototypes[winner, j, bound] += sign * rate * difference
            if prototypes[winner, j, 0] > prototypes[winner, j, 1]:
                prototypes[winner, j, 0] = prototypes[winner, j, 1] = (
                    prototypes[winner, j, 0] + prototypes[winner, j, 1]
                ) / 2
        regularization = 0.03 * variances[winner].mean()
        if sign == 1 and regularization > 0:
            log_sum = 0.0
            for j in range(n_features):
                log_sum += np.log(variances[winner, j] + regularization)
            geometric_mean = np.exp(log_sum / n_features)
            for j in range(n_features):
                relevances[winner, j] = geometric_mean / (variances[winner, j] + regularization)
    return prototypes


def iolvq(_):
    """Time a case-4 `fit` on intervals, on one thread, against as many steps of each peer.

    Results: the prototypes after 20,000 online steps in the same row order.
    """
    for n_prototypes, n_coordinates in SHAPES:
        X, y = make_clusters(N_ROWS, n_coordinates, intervals=True)
        init = X[:n_prototypes], y[:n_prototypes]
        model = fastlvq.IOLVQ(
            init=init, scaling=None, n_steps=n_prototypes * N_ROWS, early_stopping=False, n_jobs=1
        )
        order = np.random.default_rng(0).integers(N_ROWS, size=model.n_steps)
        short_order = order[:20_000]
        streamed = (
            fastlvq.IOLVQ(init=init, scaling=None)
            .partial_fit(X[short_order], y[short_order])
            .prototypes_
        )
        comparison = format_max_difference(
            streamed, _fit_reference_iolvq(X, y, short_order, init[0].copy(), init[1])
        )
        # One block removes no prototype until its end, so both sides do the same work.
        our_seconds, _ = measure_time(partial(model.fit, X, y))
        reference_seconds, _ = measure_time(
            lambda X=X, y=y, order=order, prototypes=init[0]: _fit_reference_iolvq(
                X, y, order, prototypes.copy(), y
            )
        )
        yield ResultRow(
            "plain Numba",
            f"{n_prototypes}×{n_coordinates}",
            our_seconds,
            reference_seconds,
            comparison,
        )
        r_seconds, _ = _time_lvq_in_r(
            "olvq1", X.reshape(N_ROWS, -1), y, n_prototypes, model.n_steps
        )
        yield ResultRow("R olvq1", f"{n_prototypes}×{n_coordinates}", our_seconds, r_seconds)


def _iterate_real_sets(data_directory):
    _, X, y = next(read_datasets(data_directory, "climates.csv"))
    yield "climates", fastlvq.IntervalScaler().fit_transform(X), y, 135
    for name, prototype_count in ("letter", 516), ("satimage", 196), ("optdigits", 150):
        yield name, *read_points(data_directory, name), prototype_count
    yield "images", *(array[:IMAGE_COUNT] for array in read_fashion("train")), 297


def pruned_steps(data_directory):
    """Time a fit of a million steps against the same fit by the sweep alone."""
    for name, X, y, prototype_count in _iterate_real_sets(data_directory):
        rows = np.random.default_rng(0).choice(len(y), prototype_count, replace=False)
        for model in fastlvq.OLVQ1(), fastlvq.IOLVQ(early_stopping=False):
            model.set_params(init=(X[rows], y[rows]), scaling=None, n_steps=10**6, random_state=0)
            for n_jobs in (1, 2):
                fit = partial(model.set_params(n_jobs=n_jobs).fit, X, y)
                our_seconds, prototypes = measure_time(fit, 1)[0], model.prototypes_
                with mock.patch.object(snapshot_schedule, "_MIN_RUN_COST", np.inf):
                    sweep_seconds = min(repeat(fit, number=1, repeat=1 if name == "images" else 2))
                yield ResultRow(
                    f"{type(model).__name__}, n_jobs={n_jobs}",
                    name,
                    our_seconds,
                    sweep_seconds,
                    format_agreement(prototypes, model.prototypes_),
                )


TABLES = [online, iolvq, pruned_steps]
