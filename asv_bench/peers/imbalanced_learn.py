"""imbalanced-learn's side of the comparisons."""

from functools import partial

from imblearn import under_sampling

from ..measurement import measure_time


def time_sampler(class_name, parameters, X, y):
    """Return the seconds that a sampler takes to edit all classes, and the indices it keeps."""
    sampler = getattr(under_sampling, class_name)(sampling_strategy="all", n_jobs=-1, **parameters)
    return measure_time(partial(sampler.fit_resample, X, y))[0], sampler.sample_indices_
