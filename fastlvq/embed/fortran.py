"""Format a Fortran module with the constants and the interfaces of C functions."""

import re
import textwrap

from fastlvq.embed.constants import MAX_NAME_LENGTH, Section
from fastlvq.embed.source import Function

_MAX_LINE_BYTES = 132
_TYPES = {
    "int": "integer(c_int)",
    "size_t": "integer(c_size_t)",
    "float": "real(c_float)",
    "double": "real(c_double)",
    "void": "integer(c_int8_t)",
}
# It wraps the C function in one that returns a string.
_LABEL = """\
  ! The name of a class or an output; empty if there is no such index.
  function {name}({arguments}) result(text)
{declarations}
    character(len=:), allocatable :: text
    character(kind=c_char), pointer :: characters(:)
    type(c_ptr) :: address
    interface
      type(c_ptr) function get_address({arguments}) &
          bind(c, name="{name}")
        import
{inner_declarations}
      end function
      integer(c_size_t) function count_characters(text) bind(c, name="strlen")
        import
        type(c_ptr), value :: text
      end function
    end interface

    text = ""
    address = get_address({arguments})
    if (.not. c_associated(address)) return
    call c_f_pointer(address, characters, [count_characters(address)])
    if (size(characters) > 0) text = transfer(characters, repeat(" ", size(characters)))
  end function
"""


def _wrap_comment(comment: str) -> list[str]:
    width = 94 if comment.isascii() else 32  # a character takes up to four bytes
    return textwrap.wrap(comment, width, initial_indent="! ", subsequent_indent="! ")


def _format_section(section: Section) -> str:
    lines = _wrap_comment(section.comment)
    for name, value, comment in section.constants:
        line = f"integer, parameter, public :: {name.lower()} = {value + section.are_indices}"
        if len(f"  {line} ! {comment}".encode()) > _MAX_LINE_BYTES:
            lines += [*_wrap_comment(comment), line]
        else:
            lines.append(f"{line} ! {comment}" if comment else line)
    return textwrap.indent("\n".join(lines), "  ") + "\n"


def _declare_argument(parameter: str) -> tuple[str, str]:
    """Return the name and the Fortran declaration of a C `parameter`."""
    match = re.fullmatch(r"(const )?(\w+) (\*?)(\w+)(\[])?", parameter)
    assert match, parameter
    is_constant, c_type, is_pointer, name, is_array = match.groups()
    attribute = "intent(in)" if is_constant else "intent(inout)"
    if not (is_pointer or is_array):
        attribute = "value"
    elif name in ("bytes", "memory"):  # the model keeps their address
        attribute += ", target"
    extent = "(*)" if is_array or c_type == "void" else ""
    return name, f"{_TYPES.get(c_type, f'type({c_type})')}, {attribute} :: {name}{extent}"


def _format_interface(function: Function, name: str) -> str:
    arguments, declarations = zip(*map(_declare_argument, function.parameters), strict=True)
    if function.return_type == "void":
        kind = "pure subroutine"
    else:  # a pure function may not change its arguments
        is_pure = not any("inout" in line for line in declarations)
        kind = f"{'pure ' * is_pure}{_TYPES[function.return_type]} function"
    lines = [
        *_wrap_comment(function.comment),
        f"{kind} {name}( &",
        *(f"    {line} &" for line in textwrap.wrap(f"{', '.join(arguments)})", 88)),
        f'    bind(c, name="{name}")',
        *(f"  {line}" for line in ["import", *declarations]),
        f"end {kind.split()[-1]}",
    ]
    return textwrap.indent("\n".join(lines), "    ") + "\n"


def _format_label(function: Function, name: str) -> str:
    parameters = (parameter.replace("index", "position") for parameter in function.parameters)
    arguments, lines = zip(*map(_declare_argument, parameters), strict=True)
    declarations = "\n".join(lines)
    return _LABEL.format(
        name=name,
        arguments=", ".join(arguments),
        declarations=textwrap.indent(declarations, " " * 4),
        inner_declarations=textwrap.indent(declarations, " " * 8),
    )


def format_module(
    title: str,
    module_name: str,
    prefix: str,
    sections: list[Section],
    opaque_types: dict[str, int],
    functions: list[Function],
) -> str:
    """Format a module. `opaque_types` gives the size of each derived type, in words of 8 bytes.

    A function is left out if `prefix` makes its name too long for Fortran.
    """
    named = {f"{prefix}_{function.name}": function for function in functions}
    named = {name: function for name, function in named.items() if len(name) <= MAX_NAME_LENGTH}
    label = f"{prefix}_label"
    parts = [
        "\n".join([*_wrap_comment(title), f"module {module_name}"]),
        "  use, intrinsic :: iso_c_binding\n  implicit none\n  private",
        "".join(f"  public :: {name}\n" for name in named),
        *map(_format_section, sections),
        *(
            f"  type, bind(c), public :: {name}\n"
            f"    integer(c_int64_t), private :: words({n_words})\n  end type\n"
            for name, n_words in opaque_types.items()
        ),
        "  interface",
        *(_format_interface(function, name) for name, function in named.items() if name != label),
        "  end interface\n",
        *(["contains\n", _format_label(named[label], label)] if label in named else []),
        "end module\n",
    ]
    return "\n".join(parts)
