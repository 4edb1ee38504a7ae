"""Fit a preprocessor, selecting its scaling and the weights of dates by neighbour agreement."""

from dataclasses import dataclass, replace

import numpy as np

from fastlvq.kernels.preprocessing.encodings import CLAMP, WAVE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.agreement import AgreementSample
from fastlvq.neighbors.duplicates import order_by_content
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.preprocessor import DERIVED, Preprocessor
from fastlvq.preprocessing.scaling import MINMAX, RANK, STANDARD, UNSCALED, Scaling, fit_identity
from fastlvq.preprocessing.schema import FeatureKind

# The margin by which a scaling must raise the neighbour agreement to replace the input units is the
# larger of an absolute gain and a number of standard errors. Without `_has_common_unit`, the input
# units must win by that margin instead.
_MIN_GAIN, _MIN_GAIN_STANDARD_ERRORS = 0.01, 2.0
# Features have no common unit if the range of one exceeds this multiple of the median range.
_MAX_RANGE_RATIO = 20
# The indicator columns of categories and missing values are also tried at these relative scales.
_INDICATOR_SCALE_FACTORS = 0.5, 2.0
# The candidate weights of a date's trend and of each of its cycles, simplest first.
_COMPONENT_WEIGHTS = 0.0, 1.0, 4.0
# In a small sample no gain is significant, so a larger one than this counts regardless.
_MAX_IGNORED_GAIN = 0.03
_MIN_WEIGHING_ROWS = 30  # with fewer rows, a date has its trend at weight 1, and no cycles


@dataclass(frozen=True)
class PreprocessorFitter:
    """Fits a preprocessor with `scaling`, or with the best scaling if that is None.

    With `keeps_numeric_units`, a numeric table without missing values stays unscaled instead.
    Without `weighs_dates`, every cycle of a date is kept, for a model that learns its weight.
    With `sorts_rows`, the result does not depend on the order of the rows.
    """

    scaling: Scaling | None = None
    keeps_numeric_units: bool = False
    weighs_dates: bool = True
    sorts_rows: bool = False

    def fit(self, raw: RawRows, n_jobs: int | None) -> Preprocessor:
        """Return the preprocessor of the `raw` rows."""
        scaling = self.get_fixed_scaling(raw)
        if raw.target is None:
            return raw.fit_preprocessor(scaling or STANDARD)
        if self.sorts_rows and not (scaling is UNSCALED and raw.is_complete_numeric):
            raw = raw.select_rows(order_by_content(raw.to_dataset().X, raw.target.strata, None))
        has_dates = bool(raw.schema.find_features(FeatureKind.DATE))
        if scaling is not None and not (has_dates and self.weighs_dates):
            return raw.fit_preprocessor(scaling)
        if scaling is not None and scaling.fit is fit_identity:  # seconds would drown any cycle
            return replace(raw, target=None).fit_preprocessor(scaling)
        sample = AgreementSample.from_rows(raw, n_jobs)
        preprocessor = raw.fit_preprocessor(scaling or _select_scaling(sample))
        return _weigh_dates(preprocessor, sample) if has_dates else preprocessor

    def get_fixed_scaling(self, raw: RawRows) -> Scaling | None:
        """Return the scaling of `raw`, or None if it is to be selected."""
        return self.scaling or (
            UNSCALED if self.keeps_numeric_units and raw.is_complete_numeric else None
        )


def _select_scaling(sample: AgreementSample) -> Scaling:
    """Return the scaling that best separates the classes."""
    raw = replace(sample.raw, target=None)  # without a target, dates have no cycles

    def score_scalings(*scalings: Scaling) -> dict[Scaling, Array]:
        candidates = [raw.transform(raw.fit_preprocessor(scaling)) for scaling in scalings]
        return dict(zip(scalings, sample.score_candidates(candidates), strict=True))

    scores = score_scalings(STANDARD, MINMAX, RANK, UNSCALED)
    unscaled_scores = scores.pop(UNSCALED)
    best = max(scores, key=lambda scaling: sample.weights @ scores[scaling])
    if not raw.is_complete_numeric:
        scales = [best.indicator_scale * factor for factor in _INDICATOR_SCALE_FACTORS]
        scores |= score_scalings(*(best._replace(indicator_scale=scale) for scale in scales))
        best = max(scores, key=lambda scaling: sample.weights @ scores[scaling])
    if raw.schema.find_features(FeatureKind.DATE):
        return best
    gain, standard_error = sample.compute_gain(scores[best], unscaled_scores)
    margin = max(_MIN_GAIN, _MIN_GAIN_STANDARD_ERRORS * standard_error)
    return best if gain > (margin if _has_common_unit(raw) else -margin) else UNSCALED


def _has_common_unit(raw: RawRows) -> bool:
    """Return whether all features are numeric and of similar range, as if they had one unit."""
    low, high = raw.distribution.inlier_bounds
    ranges = (high - low)[high > low]
    has_similar_ranges = not len(ranges) or ranges.max() <= _MAX_RANGE_RATIO * np.median(ranges)
    kinds = {feature.kind for feature in raw.schema.non_numeric_features.values()}
    return has_similar_ranges and kinds <= {FeatureKind.EMPTY}


def _weigh_dates(preprocessor: Preprocessor, sample: AgreementSample) -> Preprocessor:
    """Give each trend and cycle the lowest weight that is not clearly worse than a higher one.

    A trend that predicts the class by itself keeps a weight, even if other features suffice.
    """
    rows, n_bounds = sample.raw.transform(preprocessor), preprocessor.schema.n_bounds
    factors, components = np.ones(len(preprocessor.sources)), []
    is_small = len(rows) < _MIN_WEIGHING_ROWS
    for index in preprocessor.schema.find_features(FeatureKind.DATE):
        for trend in preprocessor.find_encoded_outputs(index, CLAMP):
            factors[trend] = is_small or sample.is_predictive(rows[:, trend * n_bounds, None])
            components.append(([trend], factors[trend]))
        waves = preprocessor.find_encoded_outputs(index, WAVE)
        factors[waves] = 0
        components += [(waves[start : start + 2], 0) for start in range(0, len(waves), 2)]
    # The second pass removes a component that only stood in for a later one.
    for outputs, min_weight in [] if is_small else components * 2:
        weights = [weight for weight in _COMPONENT_WEIGHTS if weight >= min_weight]
        trials = np.tile(factors, (len(weights), 1))
        trials[:, outputs] = np.array(weights)[:, None]
        scores = sample.score_candidates([rows * trial.repeat(n_bounds) for trial in trials])
        best = max(scores, key=lambda candidate: sample.weights @ candidate)
        gains = (sample.compute_gain(best, candidate) for candidate in scores)
        factors = next(
            trial
            for trial, (gain, standard_error) in zip(trials, gains, strict=True)
            if gain <= min(_MIN_GAIN_STANDARD_ERRORS * standard_error, _MAX_IGNORED_GAIN)
        )
    is_kept = (factors > 0) | (preprocessor.roles != DERIVED)
    return preprocessor.scale_outputs(factors).select_outputs(is_kept)
