"""Add navigation and rewrite links for Sphinx, so that the pages can stay plain Markdown."""

import re
from pathlib import Path

# The order of the pages. Unlisted pages are appended to "Topics".
SECTIONS = {
    "Start here": [
        "tutorial",
        "choosing",
        "interface",
        "tables",
        "fitting",
        "generated/gallery/index",
    ],
    "Methods": ["softlvq", "iolvq", "classical", "neighbors", "cart", "regression"],
    "Topics": [
        *("confidence", "reading", "analysis", "symbolic", "streams"),
        *("files", "embedding", "distributed"),
    ],
    "Look up": ["generated/reference/index", "thesis", "performance", "development"],
}


def make_table_of_contents(pages: set[str]) -> str:
    """Return one toctree directive for each section, listing its members that are in `pages`."""
    listed = {"index"}.union(*SECTIONS.values())
    unlisted = sorted(page for page in pages - listed if "/" not in page)
    text = ""
    for caption, names in (SECTIONS | {"Topics": SECTIONS["Topics"] + unlisted}).items():
        entries = "\n".join(name for name in names if name in pages)
        text += f"\n```{{toctree}}\n:caption: {caption}\n:maxdepth: 1\n\n{entries}\n```\n"
    return text


def _rewrite_link(link: re.Match[str]) -> str:
    """Redirect a `link` into examples/ to the gallery; reduce other links out of docs/ to text."""
    link_text, target = link[1], Path(link[2])
    if target.parts[0] != "examples":
        return link_text
    page = Path(target.parts[1]).stem if target.parts[1:] else "index"
    return f"[{link_text}](generated/gallery/{page}.md)"


def _preprocess_page(app, name: str, source: list[str]) -> None:
    if "/" not in name:
        source[0] = re.sub(r"\[([^\[\]]+)\]\(\.\./([^)#]+)[^)]*\)", _rewrite_link, source[0])
    if name == "index":
        source[0] += make_table_of_contents(app.env.found_docs)


def setup(app) -> None:
    """Register the extension with Sphinx."""
    app.connect("source-read", _preprocess_page)
