"""Prediction, neighbour search and editing, on all cores."""

from functools import partial

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

import fastlvq

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import ResultRow, call_peer, format_agreement, measure_time_in_r, read_points

REAL_DATASETS = ["satimage", "letter", "shuttle", "skin"]
SYNTHETIC_SHAPES = [(1_000, 16), (1_000_000, 4), (10_000, 256)]


def _find_fastest(calls):
    """Return the time, result and name of the fastest of `calls`."""
    return min(
        ((*measure_time(call), name) for name, call in calls.items()), key=lambda run: run[0]
    )


def _iterate_datasets(data_directory):
    for name in REAL_DATASETS:
        yield "real", name, *read_points(data_directory, name)
    for n_rows, n_coordinates in SYNTHETIC_SHAPES:
        yield "synthetic", f"{n_rows:,}×{n_coordinates}", *make_clusters(n_rows, n_coordinates)


def predict(_):
    """Time `predict` against the faster of `faiss.knn` (float32 only) and scikit-learn's 1-NN."""
    for dtype in ("float32", "float64"):
        for n_prototypes, n_coordinates in [(28, 4), (135, 32), (520, 16), (200, 256), (5000, 64)]:
            X, y = make_clusters(
                min(2_000_000, 4_000_000_000 // (n_prototypes * n_coordinates)) + n_prototypes,
                n_coordinates,
                dtype,
            )
            vectors, labels, X = X[:n_prototypes], y[:n_prototypes], X[n_prototypes:]
            model = fastlvq.LVQ1(init=(vectors, labels), n_steps=0, scaling=None).fit(
                vectors, labels
            )
            search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(vectors)
            peers = {"scikit-learn": partial(search.kneighbors, X)}
            if dtype == "float32":
                peers["faiss"] = partial(faiss.knn, X, vectors, 1)
            our_seconds, predictions = measure_time(partial(model.predict, X))
            peer_seconds, (_, winners), name = _find_fastest(peers)
            yield ResultRow(
                dtype,
                f"{n_prototypes}×{n_coordinates}, {name}",
                our_seconds,
                peer_seconds,
                format_agreement(predictions, labels[winners[:, 0]]),
            )


def _make_knn_peers(X, k):
    """Return the competitive peers: brute force is slow on many rows, and trees on many columns."""
    X_float32, peers = X.astype(np.float32), {}
    if len(X) < 100_000:
        peers["faiss"] = lambda: np.sqrt(faiss.knn(X_float32, X_float32, k)[0].clip(0))
        peers["scikit-learn"] = lambda: NearestNeighbors(n_jobs=-1).fit(X).kneighbors(X, k)[0]
    if X.shape[1] < 100:
        peers["pykdtree"] = lambda: KDTree(X_float32).query(X_float32, k)[0]
        peers["cKDTree"] = lambda: cKDTree(X).query(X, k, workers=-1)[0]
    return peers


def all_rows_knn(data_directory):
    """Time 3 neighbours of every row, index construction included, against the fastest peer.

    fastlvq, faiss and pykdtree get float32. Results: distances, to a relative tolerance of 0.001.
    """
    for group, name, X, y in _iterate_datasets(data_directory):
        model, X_float32 = fastlvq.KNNClassifier(3, scaling=None), X.astype(np.float32)
        our_seconds, (distances, _) = measure_time(
            lambda model=model, X=X_float32, y=y: model.fit(X, y).kneighbors()
        )
        peer_seconds, peer_distances, peer_name = _find_fastest(_make_knn_peers(X, 4))
        comparison = format_agreement(np.isclose(distances, peer_distances[:, 1:], rtol=1e-3), True)
        yield ResultRow(group, f"{name}, {peer_name}", our_seconds, peer_seconds, comparison)


def editing(data_directory):
    """Time against the same rule in imbalanced-learn. Results: rows kept; they differ on ties."""
    rules = {
        "Wilson": (fastlvq.WilsonEditing, "EditedNearestNeighbours", {"kind_sel": "mode"}),
        "Tomek": (fastlvq.TomekLinks, "TomekLinks", {}),
    }
    for group, name, X, y in _iterate_datasets(data_directory):
        for rule, (editor_class, *sampler) in rules.items():
            editor = editor_class(scaling=None)
            our_seconds = measure_time(partial(editor.fit_resample, X, y))[0]
            peer_seconds, peer_indices = call_peer(
                "imbalanced-learn", "time_sampler", *sampler, X, y
            )
            masks = (np.isin(np.arange(len(y)), i) for i in (editor.sample_indices_, peer_indices))
            yield ResultRow(
                f"{rule}, {group}", name, our_seconds, peer_seconds, format_agreement(*masks)
            )


def condensing(data_directory):
    """Time against R's randomized `multiedit` and `condense` on satimage. Results: subset sizes."""
    X, y = read_points(data_directory, "satimage")
    for function, editor in [
        ("multiedit", fastlvq.Multiedit),
        ("condense", fastlvq.HartCondensing),
    ]:
        our_seconds, (_, kept_labels) = measure_time(
            partial(editor(random_state=0, scaling=None).fit_resample, X, y)
        )
        peer_seconds, peer_indices = measure_time_in_r(
            f"{function}(X, y, trace = FALSE)", 1, X=X, y=y
        )
        yield ResultRow(
            function,
            "satimage",
            our_seconds,
            peer_seconds,
            f"keep {len(kept_labels):,} and {len(peer_indices):,}",
        )


TABLES = [predict, all_rows_knn, editing, condensing]
