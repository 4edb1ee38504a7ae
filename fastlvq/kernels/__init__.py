"""Compiled kernels. This package imports NumPy and Numba only.

The functions exported here process one row inside a user's compiled loop, and validate their input.
All other kernels skip bounds checks: their callers validate shapes and allocate every buffer.

Comments on tuning constants name tables of ``python -m asv_bench.compare``. To retune a constant,
run its table before and after changing it.
"""

lazy from fastlvq.kernels.one_row.calls import (
    ABSTAINED,
    BAD_CLASS,
    BAD_THRESHOLD,
    BAD_VALUE,
    CANNOT_LEARN,
    NO_TYPICALITY,
    UNSUPPORTED,
    WRONG_SHAPE,
    apply_one,
    learn_one,
    predict_one,
    predict_or_abstain_one,
    predict_proba_one,
    try_apply_one,
    try_learn_one,
    try_predict_one,
    try_predict_or_abstain_one,
    try_predict_proba_one,
)
lazy from fastlvq.kernels.one_row.regression import (
    predict_jacobian_one,
    predict_values_one,
    predict_values_or_abstain_one,
    try_predict_jacobian_one,
    try_predict_values_one,
    try_predict_values_or_abstain_one,
)
lazy from fastlvq.kernels.one_row.typicality import try_typicality_one, typicality_one

__all__ = [
    "ABSTAINED",
    "BAD_CLASS",
    "BAD_THRESHOLD",
    "BAD_VALUE",
    "CANNOT_LEARN",
    "NO_TYPICALITY",
    "UNSUPPORTED",
    "WRONG_SHAPE",
    "apply_one",
    "learn_one",
    "predict_jacobian_one",
    "predict_one",
    "predict_or_abstain_one",
    "predict_proba_one",
    "predict_values_one",
    "predict_values_or_abstain_one",
    "try_apply_one",
    "try_learn_one",
    "try_predict_jacobian_one",
    "try_predict_one",
    "try_predict_or_abstain_one",
    "try_predict_proba_one",
    "try_predict_values_one",
    "try_predict_values_or_abstain_one",
    "try_typicality_one",
    "typicality_one",
]
