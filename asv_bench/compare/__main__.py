"""Time fastlvq and its peers on the same data and threads, and print the ratios."""

import argparse
import contextlib
import importlib
import inspect
import io
from pathlib import Path

from . import manual
from .harness import MissingRequirementError, print_table

MODULES = [
    importlib.import_module(f"{__package__}.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
]
TABLES = {table.__name__: table for module in MODULES for table in getattr(module, "TABLES", [])}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
parser.add_argument(
    "--data", type=Path, help="the data directory, with files such as points/satimage.csv.gz"
)
parser.add_argument(
    "--write", action="store_true", help="write the figures into the manual; by default all of them"
)
options = parser.parse_args()
if unknown := set(options.tables) - set(TABLES):
    parser.error(f"unknown table {unknown.pop()!r}")
for name in options.tables or (sorted(manual.list_marked_tables()) if options.write else TABLES):
    print(f"\n### {name}\n\n{inspect.getdoc(TABLES[name])}\n", flush=True)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if rows := list(TABLES[name](options.data) or ()):  # other tables print their own rows
                print_table(rows)
    except (MissingRequirementError, ModuleNotFoundError) as error:  # peers are imported lazily
        requirement = getattr(error, "name", error)
        if options.write:
            parser.exit(1, f"The table {name} needs {requirement}.\n")
        print(f"Skipped: needs {requirement}.")
        continue
    print(output.getvalue(), end="", flush=True)
    if options.write:
        manual.write_figures(name, output.getvalue(), rows)
