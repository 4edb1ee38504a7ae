"""The functions of an exported model. Each calls one of the runtime's, on that model."""

import re
import textwrap
from typing import NamedTuple

from fastlvq.embed import source
from fastlvq.embed.fields import (
    CLASSIFICATION,
    LOCAL_MIXTURE,
    NEIGHBORS,
    REGRESSION,
    TREE,
    Fields,
)
from fastlvq.embed.source import Function


class Wrapper(NamedTuple):
    """An exported function, and the `callee` to which it passes the model and its arguments."""

    function: Function
    callee: str


def _list_predictors(fields: Fields) -> list[str]:
    """Return the runtime's functions of one row that the model supports."""
    task, method = fields["task"], fields["method"]
    is_supported = {
        "predict": task != REGRESSION,
        "predict_proba": task == CLASSIFICATION,
        "predict_or_abstain": task == CLASSIFICATION,
        "predict_values": task == REGRESSION,
        "predict_values_or_abstain": task == REGRESSION,
        "predict_jacobian": method == LOCAL_MIXTURE,
        "typicality": fields["has_typicality"],
        "apply": method not in (NEIGHBORS, TREE),
    }
    return [name for name, condition in is_supported.items() if condition]


def list_wrappers(fields: Fields, prefix: str) -> list[Wrapper]:
    """Return the functions that the model with these `fields` exports."""
    runtime, predictors = source.list_functions(), _list_predictors(fields)
    predictors += [f"{name}_strided" for name in predictors]
    names = [*predictors, f"{predictors[0]}_batch"]
    names += ["predict_float"] * (fields["raw_bytes"] == 4 and fields["task"] != REGRESSION)
    names += ["label"] * (fields["n_labels"] > 0)

    def wrap(name: str, exported_name: str, parameters: tuple[str, ...]) -> Wrapper:
        comment = f"As {name}, from a state." if "own_" in exported_name else runtime[name].comment
        function = Function(runtime[name].return_type, exported_name, parameters, comment)
        return Wrapper(function, f"fastlvq_{name}")

    wrappers = [
        wrap(name, name.replace("_values", ""), runtime[name].parameters[1:]) for name in names
    ]
    if not fields["capacity"]:
        return wrappers

    def list_state_parameters(name: str) -> tuple[str, ...]:
        text = ", ".join(runtime[name].parameters)
        text = text.replace("fastlvq_model *model", f"{prefix}_state *state")
        return tuple(text.replace("void *states", f"{prefix}_state states[]").split(", "))

    comment = "Initialises the state to the exported model. Until then, it cannot learn."
    start = Function("void", "start", (f"{prefix}_state *state",), comment)
    wrappers.append(Wrapper(start, "reset_to_fitted"))
    for name in ("learn", "save", "restore", "merge_states"):
        wrappers.append(wrap(name, name, list_state_parameters(name)))
    wrappers += [wrap(name, f"own_{name}", list_state_parameters(name)) for name in predictors]
    return wrappers


def _wrap_call(head: str, arguments: str, indent: str = "") -> str:
    """Format ``head(arguments)``, with the arguments on lines of their own if they are long."""
    if len(indent + head + arguments) <= 97:
        return f"{indent}{head}({arguments})"
    lines = textwrap.fill(re.sub(r"(?<!,) ", "\0", arguments), 94 - len(indent)).replace("\0", " ")
    return f"{indent}{head}(\n{textwrap.indent(lines, indent + '    ')})"


def _format_signature(function: Function, prefix: str) -> str:
    head = f"{function.return_type} {prefix}_{function.name}".replace("* ", "*")
    return _wrap_call(head, ", ".join(function.parameters))


def format_prototype(function: Function, prefix: str) -> str:
    """Format the C prototype of `function`, with its comment."""
    comment = textwrap.fill(function.comment, 94, subsequent_indent="   ")
    return f"/* {comment} */\n{_format_signature(function, prefix)};\n"


def format_definition(wrapper: Wrapper, prefix: str) -> str:
    """Format the C definition of `wrapper`."""
    function, lines, model = wrapper.function, [], "&fitted_model"
    arguments = [re.findall(r"\w+", parameter)[-1] for parameter in function.parameters]
    if arguments[0] == "state":
        overwrites_state = function.name in ("start", "restore", "merge_states")
        attach = "attach_memory" if overwrites_state else "attach_if_started"
        lines.append(f"    fastlvq_model model = {attach}(&fitted_model, state);")
        model, arguments = "&model", arguments[1:]
    head = wrapper.callee if function.return_type == "void" else f"return {wrapper.callee}"
    lines.append(_wrap_call(head, ", ".join([model, *arguments]), "    ") + ";")
    return "\n".join([_format_signature(function, prefix), "{", *lines, "}\n"])
