"""k-means and fuzzy c-means, with the same initialization and number of iterations."""

from functools import partial

import faiss
import numpy as np
import skfuzzy
from sklearn.cluster import KMeans

import fastlvq

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import IMAGE_COUNT, ResultRow, call_peer, format_max_difference, read_fashion

N_ITERATIONS = 10


def _fit_kmeans_per_class(X, y, vectors, labels):
    class_inits = [vectors[labels == label] for label in np.unique(y)]
    models = [KMeans(len(init), init=init, max_iter=N_ITERATIONS, tol=0) for init in class_inits]
    return np.concatenate([model.fit(X[y == k]).cluster_centers_ for k, model in enumerate(models)])


def kmeans(_):
    """Time `KMeansClassifier.fit` against scikit-learn's `KMeans` on each of 10 classes."""
    for n_rows, n_coordinates, n_per_class in [
        (5_000, 8, 5),
        (20_000, 16, 10),
        (200_000, 32, 50),
        (1_000_000, 4, 20),
    ]:
        X, y = make_clusters(n_rows, n_coordinates)
        init = X[: 10 * n_per_class], y[: 10 * n_per_class]
        model = fastlvq.KMeansClassifier(init=init, max_iter=N_ITERATIONS, tol=0, scaling=None)
        our_seconds, _ = measure_time(partial(model.fit, X, y))
        peer_seconds, centres = measure_time(partial(_fit_kmeans_per_class, X, y, *init))
        case = f"{n_rows:,}×{n_coordinates}, {n_per_class} per class"
        yield ResultRow(
            "k-means",
            case,
            our_seconds,
            peer_seconds,
            format_max_difference(model.prototypes_, centres),
        )


def fuzzy(_):
    """Time `FuzzyCMeans.fit` against scikit-fuzzy's `cmeans`."""
    for n_rows, n_coordinates, n_clusters, fuzzifier in [
        (2_000, 4, 5, 2),
        (20_000, 16, 20, 2),
        (20_000, 16, 20, 1.5),
        (100_000, 64, 10, 2),
    ]:
        X, _ = make_clusters(n_rows, n_coordinates)
        init = X[:n_clusters] + 0.1
        memberships = ((X - init[:, None]) ** 2).sum(axis=2) ** (-1 / (fuzzifier - 1))
        model = fastlvq.FuzzyCMeans(
            init=init, fuzzifier=fuzzifier, max_iter=N_ITERATIONS, tol=0, scaling=None
        )
        our_seconds, _ = measure_time(partial(model.fit, X))
        call = partial(
            skfuzzy.cmeans,
            X.T,
            n_clusters,
            fuzzifier,
            0,
            N_ITERATIONS,
            init=memberships / memberships.sum(axis=0),
        )
        peer_seconds, (centres, *_) = measure_time(call)
        case = f"{n_rows:,}×{n_coordinates}, {n_clusters} clusters, fuzzifier {fuzzifier}"
        yield ResultRow(
            "fuzzy c-means",
            case,
            our_seconds,
            peer_seconds,
            format_max_difference(model.prototypes_, centres),
        )


def _train_faiss(X, cluster_count):
    model = faiss.Kmeans(
        X.shape[1], cluster_count, niter=N_ITERATIONS, max_points_per_centroid=len(X)
    )
    model.train(X)
    return model.centroids


def _compute_quantization_error(X, centres):
    return faiss.knn(X, np.asarray(centres, np.float32), 1)[0].sum(dtype=float)


def image_clustering(_):
    """Time a quantizer and per-class k-means on Fashion-MNIST, against ten iterations of a peer."""
    X, y = (array[:IMAGE_COUNT] for array in read_fashion("train"))
    our_seconds, model = measure_time(
        partial(fastlvq.VectorQuantizer(500, random_state=0).fit, X), 3
    )
    error = _compute_quantization_error(X, model.prototypes_)
    peer_calls = {
        "faiss": partial(measure_time, partial(_train_faiss, X, 500)),
        "SuperKMeans": partial(call_peer, "superkmeans", "time_training", X, 500, N_ITERATIONS),
    }
    classes = [X[y == label] for label in range(10)]
    model = fastlvq.KMeansClassifier(50, max_iter=N_ITERATIONS, random_state=0)
    class_seconds, _ = measure_time(partial(model.fit, X, y))
    peer_seconds, centres = measure_time(lambda: [_train_faiss(rows, 50) for rows in classes])
    our_error, peer_error = (
        sum(map(_compute_quantization_error, classes, class_centres, strict=True))
        for class_centres in (np.split(model.prototypes_, 10), centres)
    )
    comparison = f"error ratio {our_error / peer_error:.3f}"
    yield ResultRow("k-means per class", "faiss", class_seconds, peer_seconds, comparison)
    for peer, call in peer_calls.items():
        peer_seconds, centres = call()
        comparison = f"error ratio {error / _compute_quantization_error(X, centres):.3f}"
        yield ResultRow(f"quantizer, {peer}", "images", our_seconds, peer_seconds, comparison)


TABLES = [kmeans, fuzzy, image_clustering]
