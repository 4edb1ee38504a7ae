"""The settings of the Sphinx site, which ``python run.py docs`` builds without a network."""

import sys
from pathlib import Path

import fastlvq

sys.path.insert(0, str(Path(__file__).parent / "site"))

project = "fastlvq"
release = fastlvq.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "contents", "gallery", "reference"]

html_theme = "furo"
html_title = "fastlvq"
html_show_copyright = False

myst_heading_anchors = 4  # the anchors that plain Markdown has
default_role = "literal"  # docstrings put the names of arguments in single backticks
autodoc_typehints = "none"  # the docstrings give shapes, which say more
numpydoc_show_class_members = False
