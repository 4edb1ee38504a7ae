"""Build the same table in each data frame library."""

import pytest

LIBRARIES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
parametrize_library = pytest.mark.parametrize("library", LIBRARIES)


def make_frame(library, columns):
    return getattr(pytest.importorskip(library), LIBRARIES[library])(columns)
