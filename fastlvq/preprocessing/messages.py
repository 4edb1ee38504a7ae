"""Warnings about the user's data, attributed to the user's own line of code."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parent.parent}{os.sep}"


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the innermost stack frame outside this package."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))
