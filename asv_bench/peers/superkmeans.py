"""SuperKMeans, which runs in an environment of its own."""

from superkmeans import SuperKMeans

from ..measurement import measure_time


def time_training(X, cluster_count, iteration_count):
    """Return the time of `iteration_count` iterations on all rows, and the centres."""
    options = {"iters": iteration_count, "sampling_fraction": 1.0, "hierarchical": False}
    return measure_time(lambda: SuperKMeans(cluster_count, X.shape[1], **options).train(X), 3)
