"""Write a page for each entry of examples/, with its summary, code, output and figures."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

from sphinx.util import logging

# Too slow to run in every build. Directories are not run either, since they need a compiler.
_SLOW_EXAMPLES = {"reproduce_thesis.py"}
_LANGUAGES = {".py": "python", ".c": "c", ".h": "c", ".txt": "cmake", ".f90": "fortran"}


def _format_code_block(text: str, language: str) -> str:
    return f"````{language}\n{text.rstrip()}\n````\n\n"


def _format_listings(files: list[Path]) -> str:
    return "".join(
        f"## {file.name}\n\n" + _format_code_block(file.read_text("utf-8"), _LANGUAGES[file.suffix])
        for file in files
    )


def _run_example(script: Path, output_directory: Path) -> str:
    """Run `script` in the new `output_directory`; return its figures and stdout as Markdown."""
    output_directory.mkdir()
    process = subprocess.run(
        [sys.executable, script],
        cwd=output_directory,
        env=os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    if process.returncode:
        logging.getLogger(__name__).warning("%s failed:\n%s", script, process.stderr)
    images = "".join(
        f"![Figure from {script.name}]({image.relative_to(output_directory.parent).as_posix()})\n\n"
        for image in sorted(output_directory.rglob("*.png"))
    )
    return images + (_format_code_block(process.stdout, "text") if process.stdout else "")


def _write_gallery(app) -> None:
    output_directory = Path(app.srcdir) / "generated" / "gallery"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    rows, pages = "", ""
    for example in sorted((Path(app.srcdir).parent / "examples").iterdir()):
        files = sorted(example.iterdir()) if example.is_dir() else [example]
        files = [file for file in files if file.suffix in _LANGUAGES]
        if not (scripts := [file for file in files if file.suffix == ".py"]):
            continue
        docstring = ast.get_docstring(ast.parse(scripts[0].read_text("utf-8"))) or ""
        summary = " ".join(docstring.partition("\n\n")[0].split())
        page = f"# {example.stem.replace('_', ' ').capitalize()}\n\n{summary}\n\n"
        if app.config.run_examples and example.is_file() and example.name not in _SLOW_EXAMPLES:
            page += _run_example(example, output_directory / example.stem)
        (output_directory / f"{example.stem}.md").write_text(
            page + _format_listings(files), "utf-8"
        )
        rows += f"| [{example.name}]({example.stem}.md) | {summary} |\n"
        pages += f"{example.stem}\n"
    (output_directory / "index.md").write_text(
        "# Examples\n\nEach of these is in the directory `examples` of the repository.\n\n"
        f"| example | shows |\n|---|---|\n{rows}\n```{{toctree}}\n:hidden:\n\n{pages}```\n",
        "utf-8",
    )


def setup(app) -> None:
    """Register the extension with Sphinx. ``-D run_examples=0`` skips running the examples."""
    app.add_config_value("run_examples", True, "env", bool)
    app.connect("builder-inited", _write_gallery)
