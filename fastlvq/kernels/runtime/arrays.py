"""Convert arrays to one canonical type, so that each kernel compiles once per dtype."""

import numpy as np
from numpy.typing import DTypeLike

from fastlvq.kernels.runtime.jit import Array


def as_readonly_contiguous(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return a read-only, aligned, C-ordered view or copy of `array`, as kernels require."""
    view = np.ascontiguousarray(array, dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


def as_kernel_weights(weights: Array | None) -> Array:
    """Return `weights` as a kernel argument; None becomes an empty array, for uniform weights."""
    return as_readonly_contiguous(np.empty(0) if weights is None else weights)
