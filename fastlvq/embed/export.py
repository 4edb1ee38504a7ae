"""Write a model as C source, with a Fortran interface: the runtime, specialised by constants."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastlvq.embed import checkpoints, constants, fortran, functions, literals, source
from fastlvq.embed.constants import Constant
from fastlvq.embed.fields import LOCAL_MIXTURE, REGRESSION, EmbeddedModel, Fields, embed_model
from fastlvq.io.atomic import write_text_files
from fastlvq.kernels.one_row.regression_states import count_regressor_stack_bytes
from fastlvq.kernels.one_row.states import count_stack_bytes
from fastlvq.kernels.runtime.jit import Array

# The stack bytes of optimised code besides its workspace: frames, alignment and a few vectors.
_FRAME_BYTES = 2048
# The runtime's prefix, and the system headers that the code needs and that `name.h` would hide.
_RESERVED_NAMES = "fastlvq", "features", "float", "limits", "math", "stddef", "stdint"

_HEADER = """\
/* {title} The functions are re-entrant. */
#ifndef FASTLVQ_EXPORT_{guard}_H
#define FASTLVQ_EXPORT_{guard}_H

#include <stddef.h>
#include <stdint.h>

{constants}
{state}#ifdef __cplusplus
extern "C" {{
#endif

{prototypes}
#ifdef __cplusplus
}}
#endif
#endif
"""


def _validate_name(name: Any) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name)):
        raise ValueError(
            f"name must be a letter, then up to 39 letters, digits or underscores; got {name!r}."
        )
    if name.lower() in _RESERVED_NAMES:
        raise ValueError(
            f"name must not be one of {', '.join(_RESERVED_NAMES)}, which the exported code needs "
            f"for its own names and for system headers; got {name!r}."
        )


def _make_tables(fields: Fields) -> dict[str, Array]:
    """Return each array of `fields`, in the smallest type that the C code accepts for it."""
    tables = {
        name: literals.to_storage_dtype(fields[name], c_type)
        for name, c_type in source.list_fields("FASTLVQ_ARRAYS").items()
    }
    for name in ("validation_novelty", "recent_novelty"):
        with np.errstate(over="ignore"):
            narrow = tables[name].astype(np.float32)
        tables[name] = narrow if np.array_equal(narrow, tables[name]) else tables[name]
    return tables


def _format_data(fields: Fields, tables: dict[str, Array], name: str) -> str:
    """Format the definitions that specialise the runtime to one model."""
    lines = [
        "/* The model's data; see model.h below. */",
        "#define FASTLVQ_EXPORTED",
        f"typedef {'float' if fields['raw_bytes'] == 4 else 'double'} raw;",
        f"typedef {'float' if fields['real_bytes'] == 4 else 'double'} real;",
        *[f"typedef {name}_state fastlvq_state;"] * bool(fields["capacity"]),
    ]
    lines += [
        f"#define FIELD_{key} {literals.format_number(value)}"
        for key, value in fields.items()
        if key not in tables
    ]
    lines += [literals.format_table(f"FIELD_{key}", table) for key, table in tables.items()]
    return "\n".join(lines) + "\n"


def _make_size_constants(model: EmbeddedModel, tables: dict[str, Array]) -> list[Constant]:
    state, _, fields = model
    is_regressor = fields["task"] == REGRESSION
    stack_bytes = (count_regressor_stack_bytes if is_regressor else count_stack_bytes)(state)
    # Unlike the kernels, C always copies the raw row, and a strided call copies it once more.
    n_values, n_outputs = fields["n_values"], fields["n_outputs"]
    n_results = n_outputs * (1 + n_values * (fields["method"] == LOCAL_MIXTURE))
    stack_bytes += state.is_identity * fields["raw_bytes"] * n_values + 8 * (n_values + n_results)
    flash_bytes = sum(table.nbytes for table in tables.values())
    sizes = [
        Constant("N_VALUES", n_values),
        Constant("N_OUTPUTS" if is_regressor else "N_CLASSES", n_outputs)
        if n_outputs
        else Constant("N_CLUSTERS", fields["n_prototypes"]),
        Constant("FLASH_BYTES", flash_bytes, "constant data; the code adds a few kilobytes"),
        Constant("STACK_BYTES", stack_bytes + _FRAME_BYTES, "at most, in an optimised build"),
    ]
    if capacity := fields["capacity"]:
        size = checkpoints.make_state_dtype(state, capacity).itemsize
        sizes += [
            Constant("CAPACITY", capacity, "the most prototypes that a state holds"),
            Constant("STATE_BYTES", size),
            Constant("CHECKPOINT_BYTES", size + checkpoints.CHECKSUM_BYTES, "with a checksum"),
        ]
    return sizes


def _format_state(dtype: np.dtype[Any], name: str) -> str:
    members = "".join(
        f"    {literals.get_c_type(dtype[member].base)} {member}[{dtype[member].shape[0]}];\n"
        for member in dtype.names or ()
    )
    comment = "The mutable model state. It holds no pointer, and may be too large for a stack."
    return f"/* {comment} */\ntypedef struct {{\n{members}}} {name}_state;\n\n"


def export_c(
    model: Any,
    directory: str | os.PathLike[str],
    name: str = "model",
    *,
    capacity: int | None = None,
    insertion_typicality: float | None = None,
) -> list[Path]:
    """Write a model as dependency-free, re-entrant C99 that gives the same predictions.

    Parameters
    ----------
    model : estimator
        A fitted prototype classifier, `KNNClassifier`, tree, regressor or clusterer. A classifier
        with ``partial_fit`` can learn in C too.
    directory : str or path
        The output directory, which is created if it does not exist.
    name : str, default="model"
        The stem of the files and the prefix of the functions: a letter, then up to 39 letters,
        digits or underscores.
    capacity, insertion_typicality : optional
        As in ``kernel_state``, for a classifier that has ``partial_fit``.

    Returns
    -------
    list of Path
        ``name.h``, ``name.c`` and the Fortran module ``name_module.f90``; see docs/embedding.md.
    """
    _validate_name(name)
    embedded = embed_model(
        model, "export_c", capacity=capacity, insertion_typicality=insertion_typicality
    )
    state, labels, fields = embedded
    tables, wrappers = _make_tables(fields), functions.list_wrappers(fields, name)
    sections = constants.make_sections(
        model._model.preprocessor.schema,
        labels,
        _make_size_constants(embedded, tables),
        state.allows_missing,
        is_regressor=fields["task"] == REGRESSION,
    )
    sections = constants.assign_names(sections, name)
    state_types = {}
    if fields["capacity"]:
        state_types[name] = checkpoints.make_state_dtype(state, fields["capacity"])
    estimator_name = re.sub(r"\W", "_", type(model).__name__, flags=re.ASCII)
    title = f"A fitted {estimator_name}, written by fastlvq.export_c."
    header = _HEADER.format(
        title=title,
        guard=name.upper(),
        constants="\n".join(map(constants.format_c_section, sections)),
        state="".join(_format_state(dtype, name) for dtype in state_types.values()),
        prototypes="\n".join(
            functions.format_prototype(function, name) for function, _ in wrappers
        ),
    )
    included: set[str] = set()
    files = source.PREDICTION_FILES + source.LEARNING_FILES * bool(state_types)
    code = [
        f'/* {title} */\n#include "{name}.h"\n',
        source.amalgamate(["arithmetic.h"], included),
        _format_data(fields, tables, name),
        source.amalgamate(files, included),
        "static const fastlvq_model fitted_model = {NULL};\n",
        *(functions.format_definition(wrapper, name) for wrapper in wrappers),
    ]
    module = fortran.format_module(
        f"{title} Link with {name}.c.",
        f"{name}_module",
        name,
        sections,
        {f"{name}_state": dtype.itemsize // 8 for dtype in state_types.values()},
        [function for function, _ in wrappers],
    )
    texts = {f"{name}.h": header, f"{name}.c": "\n".join(code), f"{name}_module.f90": module}
    return write_text_files(directory, texts)
