"""The preprocessor of a local linear mixture."""

from dataclasses import dataclass, replace

import numpy as np

from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.fitting import RawRows, fit_standardizer
from fastlvq.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True)
class Float64PreprocessorFitter(PreprocessorFitter):
    """Standardizes the scaled rows, in float64, and clips them far outside their training range."""

    weighs_dates: bool = False

    def fit(self, raw: RawRows, n_jobs: int | None) -> Preprocessor:
        """Return the preprocessor of the `raw` rows."""
        preprocessor = super().fit(raw, n_jobs)
        dataset = Dataset(raw.transform(preprocessor, n_jobs), raw.schema.n_bounds, None)
        standardizer = fit_standardizer(preprocessor, dataset, is_isotropic=False)
        return replace(preprocessor.compose_affine(standardizer), dtype=np.dtype(np.float64))
