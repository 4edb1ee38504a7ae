"""Write a page for every name in the ``__all__`` of fastlvq and of its public modules."""

import inspect
import shutil
from pathlib import Path
from types import ModuleType

from docutils.utils import get_source_line

import fastlvq

# The methods inherited from scikit-learn whose docstrings are clear without its manual.
_DOCUMENTED_SKLEARN_METHODS = {"fit_predict", "fit_transform", "score"}


def get_public_names(module: ModuleType) -> list[str]:
    """Return the ``__all__`` of `module`, or else the names it defines without an underscore."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]


def _format_heading(text: str, underline: str) -> str:
    return f"{text}\n{underline * len(text)}\n\n"


def _format_page(module: ModuleType, name: str) -> str:
    value = getattr(module, name)
    if inspect.isclass(value):
        body = f".. autoclass:: {name}\n   :members:\n   :inherited-members: tuple\n"
    elif callable(value):
        body = f".. autofunction:: {name}\n"
    else:
        body = f".. py:data:: {name}\n   :value: {value!r}\n"
    return f"{_format_heading(name, '=')}.. currentmodule:: {module.__name__}\n\n{body}"


def _get_summary(value: object) -> str:
    if not callable(value):
        return f"The constant {value!r}."
    return " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())


def _write_module(module: ModuleType, output_directory: Path) -> str:
    """Write the pages of `module` and of its public modules, and return their part of the index."""
    rows, pages, submodules = "", "", ""
    for name in get_public_names(module):
        value, page = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            submodules += _write_module(value, output_directory)
            continue
        (output_directory / f"{page}.rst").write_text(_format_page(module, name), "utf-8")
        rows += f"   * - :doc:`{page}`\n     - {_get_summary(value)}\n"
        pages += f"   {page}\n"
    table = f".. list-table::\n\n{rows}\n.. toctree::\n   :hidden:\n\n{pages}\n"
    return _format_heading(module.__name__, "-") + table + submodules


def _write_reference(app) -> None:
    output_directory = Path(app.srcdir) / "generated" / "reference"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    index = _format_heading("Reference", "=") + _write_module(fastlvq, output_directory)
    (output_directory / "index.rst").write_text(index, "utf-8")


def _should_skip_member(
    app, object_type: str, name: str, member: object, skip: bool, options
) -> bool:
    is_from_sklearn = str(getattr(member, "__module__", "")).startswith("sklearn")
    # A parameter whose default is None can be mistaken for a member, and would get an empty entry.
    return skip or member is None or (is_from_sklearn and name not in _DOCUMENTED_SKLEARN_METHODS)


def _resolve_sklearn_link(app, environment, link, link_text):
    """Replace a `link` from scikit-learn's docstrings to its manual with `link_text`."""
    source, _ = get_source_line(link)
    return link_text if "docstring of sklearn." in (source or "") else None


def setup(app) -> None:
    """Register the extension with Sphinx."""
    app.connect("builder-inited", _write_reference)
    app.connect("autodoc-skip-member", _should_skip_member)
    app.connect("missing-reference", _resolve_sklearn_link)
