"""Prediction, fitting and editing on Dask, with the active scheduler."""

from fastlvq.distributed.editing import edit
from fastlvq.distributed.models import fit, partial_fit, predict

__all__ = ["edit", "fit", "partial_fit", "predict"]
