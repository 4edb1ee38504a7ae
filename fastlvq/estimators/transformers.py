"""Transformers that scale and encode intervals and symbolic tables."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.mixins import SymbolicFeaturesMixin
from fastlvq.estimators.scaler_fitting import fit_encoder, fit_scaler
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.scalers import EncoderModel, ScalerModel
from fastlvq.preprocessing.constraints import allow_options
from fastlvq.preprocessing.frames import FrameAdapter, is_frame
from fastlvq.preprocessing.preprocessor import NUMBER
from fastlvq.preprocessing.table import Table
from fastlvq.preprocessing.validation import as_table, match_table
from fastlvq.symbolic.encoding import encode_table, infer_symbolic_features
from fastlvq.symbolic.pandas_frames import make_interval_frame


def _match_input_dtype(X: Any, table: Table) -> Table:
    """Return `table` with the dtype of `X` instead of that of the training data."""
    if is_frame(X):
        dtypes = enumerate(FrameAdapter(X).dtypes)
        numeric_dtypes = [
            dtype for index, dtype in dtypes if not table.schema.get_feature(index).has_codes
        ]
        is_float32 = any(dtype.is_float32 for dtype in numeric_dtypes) and all(
            dtype.fits_float32 for dtype in numeric_dtypes
        )
    else:
        is_float32 = table.values[:1].dtype.char == "f"
    dtype = np.dtype(np.float32 if is_float32 else np.float64)
    return replace(table, schema=replace(table.schema, dtype=dtype))


@estimator
class IntervalScaler(OneToOneFeatureMixin, TransformerMixin, Estimator[ScalerModel]):
    """Scale each feature, with one transform for both of its bounds. Points are accepted too.

    Scaling the bounds as separate columns would distort widths and could invert intervals.

    In a data frame, dates and durations are converted to seconds, and ordered categories to their
    indices. Any other categorical column is one-hot encoded, with a column for each frequent
    category; see `get_feature_names_out`. A missing value stays NaN.

    Examples
    --------
    >>> IntervalScaler().fit_transform([[[10, 20]], [[15, 30]]]).tolist()
    [[[0.0, 0.5]], [[0.25, 1.0]]]
    """

    method: Literal["minmax", "standard"] = parameter(
        allow_options("minmax", "standard"),
        """Scale the range of all bounds to [0, 1], as in the thesis cited under `IOLVQ`, or
        standardise them to mean 0 and standard deviation 1.""",
        default="minmax",
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the offset and the scale of each feature of `X`; `y` is ignored."""
        self._check_parameters()
        self._model = fit_scaler(as_table(X), use_standard_deviation=self.method == "standard")
        return self

    @property
    def offset_(self) -> Array:
        """The offset of each feature. The output is ``(X - offset_) / scale_``, up to rounding."""
        return self._model.offsets

    @property
    def scale_(self) -> Array:
        """The range or the standard deviation of each feature; 1 if it is constant."""
        return self._model.scales

    def transform(self, X: Any) -> Any:
        """Scale `X` to an array of shape (n, q) for points, or (n, q, 2) for intervals.

        With ``set_output(transform="pandas")``, intervals are returned as a frame of interval
        columns.
        """
        scaled = self._model.transform_table(self._validate_table(X))
        if scaled.ndim == 2 or (container := self._get_output_container()) == "default":
            return scaled
        if container != "pandas":
            raise ValueError(
                f"The output has intervals, which a {container} frame cannot store. Call "
                'set_output(transform="pandas") or set_output(transform="default").'
            )
        return make_interval_frame(scaled, self.get_feature_names_out().tolist(), like=X)

    def inverse_transform(self, X: Any) -> Array:
        """Invert the scaling of data that has no categories, or only ordered ones."""
        if not self._model.is_invertible:
            raise ValueError(
                "Categories, sets, modal values and histograms cannot be restored from their "
                "encoding. For the other columns, multiply by scale_ and add offset_."
            )
        # The output of `transform` is all numeric, and for points it has no column names.
        schema = self._model.preprocessor.schema
        columns = schema.columns if hasattr(X, "columns") else None
        schema = replace(schema, columns=columns, non_numeric_features={})
        return self._model.inverse_transform_table(
            _match_input_dtype(X, match_table(schema, type(self).__name__, X))
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the q output features: a column name, or ``name=category``."""
        names = super().get_feature_names_out(input_features)
        return np.array(self._model.get_output_names(names.tolist()), object)

    def _validate_table(self, X: Any) -> Table:
        return _match_input_dtype(X, super()._validate_table(X))

    def _get_output_container(self) -> str:
        """Return the container from `set_output` or the global configuration.

        scikit-learn has no public accessor for it.
        """
        output_config = getattr(self, "_sklearn_output_config", {})
        return str(output_config.get("transform", get_config()["transform_output"]))


@estimator
class SymbolicEncoder(SymbolicFeaturesMixin, IntervalScaler):
    """Encode a symbolic table as intervals, which every estimator accepts.

    Within the training range, each feature adds from 0 to 2 to the squared distance:

    - an interval, a number, a date or an ordered category: the squared differences of both bounds,
      divided by the squared range;
    - a modal value or a category: the sum of the squared differences of the probabilities;
    - a set: twice the fraction of the known categories that are in exactly one of the sets;
    - a histogram: twice the mean squared difference of the cumulative probabilities.

    Categories not seen in ``fit`` get no coordinate. A missing cell gives NaN in all of its
    coordinates. Data with only numbers, dates and intervals is scaled as by `IntervalScaler`.
    """

    method: Literal["minmax"] = parameter(
        allow_options("minmax"), "Numbers are always scaled by their range.", default="minmax"
    )

    @property
    def variables_(self) -> list[dict[str, Any]] | None:
        """The name, kind and domain of each column; None if none was symbolic."""
        return self._model.features if isinstance(self._model, EncoderModel) else None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the range or the categories of each column of `X`; `y` is ignored."""
        self._check_parameters()
        if (features := infer_symbolic_features(X)) is None:
            return super().fit(X)
        self._model = fit_encoder(features)
        return self

    def _validate_table(self, X: Any) -> Table:
        features, schema = self.variables_, self._model.preprocessor.schema
        return super()._validate_table(X) if features is None else encode_table(X, features, schema)


@estimator
class MidpointsAndWidths(TransformerMixin, Estimator[ScalerModel]):
    """Convert each interval to two columns, its midpoint and its width, in input units.

    Any classifier can follow it in a pipeline. All midpoints come first, and then the widths.
    Points are unchanged. Categories, dates and missing values are treated as by `IntervalScaler`.

    Examples
    --------
    >>> MidpointsAndWidths().fit_transform([[[10, 20], [0, 1]]]).tolist()
    [[15.0, 0.5, 10.0, 1.0]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns of `X` and their categories; `y` is ignored."""
        self._model = fit_scaler(as_table(X), use_standard_deviation=False)
        return self

    def transform(self, X: Any) -> Any:
        """Return the midpoints and the widths of `X`, as an array of shape (n, n_columns)."""
        table, preprocessor = self._validate_table(X), self._model.preprocessor
        is_numeric = self._get_numeric_mask()
        raw = table.read_rows()[0].reshape(len(table), -1, preprocessor.schema.n_bounds)
        bounds = raw[:, preprocessor.sources]
        if not is_numeric.all():
            encoded = np.asarray(self._model.transform_table(table)).reshape(bounds.shape)
            bounds[:, ~is_numeric] = encoded[:, ~is_numeric]
        if preprocessor.schema.n_bounds == 1:
            return bounds[..., 0]
        lower, upper = bounds.transpose(2, 0, 1)
        return np.hstack([(lower + upper) / 2, (upper - lower)[:, is_numeric]])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the output column names, such as ``price_midpoint`` and ``price_width``."""
        names_in = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = np.array(self._model.get_output_names(names_in.tolist()), object)
        if self.n_bounds_ == 1:
            return names
        is_numeric = self._get_numeric_mask()
        midpoints = np.where(is_numeric, names + "_midpoint", names)
        return np.append(midpoints, names[is_numeric] + "_width")

    def _get_numeric_mask(self) -> Array:
        """Return whether each transformed feature is numeric, as opposed to categorical."""
        preprocessor = self._model.preprocessor
        has_codes = np.array(
            [preprocessor.schema.get_feature(j).has_codes for j in preprocessor.sources.tolist()]
        )
        return (preprocessor.roles == NUMBER) & ~has_codes
