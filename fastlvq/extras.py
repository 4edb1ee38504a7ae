"""Optional dependencies."""

import importlib
from typing import Any


def import_optional(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"The optional dependency {module} is required. Install the extra fastlvq[{extra}]."
        ) from error
