"""SODAS files, in the XML format or in the older .sds text format."""

import os
from typing import Any

from fastlvq.extras import import_optional
from fastlvq.io.bounds import IntervalBuilder, InversionPolicy
from fastlvq.io.sodas.table import SodasTable
from fastlvq.io.sodas.text_form import read_text_form
from fastlvq.io.sodas.xml_form import read_xml_form
from fastlvq.io.text import check_size, decode_lines

# Bytes that may precede the first character: white space, byte order marks and UTF-16 padding.
_LEADING_BYTES = b" \t\r\n\xef\xbb\xbf\xfe\xff\0"


def read_sodas(path: str | os.PathLike[str], *, inverted: InversionPolicy = "warn") -> Any:
    """Read a symbolic table from a SODAS file. Its rules and hierarchies are ignored.

    Parameters
    ----------
    path : str or path
        A file of at most 4 GiB: XML without a document type declaration, or .sds text in UTF-8.
        The format is detected from the content, not from the file name.
    inverted : {"warn", "swap", "raise"}, default="warn"
        Where a lower bound is above its upper: swap them with a warning or silently, or raise.

    Returns
    -------
    data frame
        Numbers, ``pandas.Interval`` columns, text, frozensets, and dicts from category to weight,
        indexed by the labels of the individuals. NA and NU are missing values.
    """
    pandas = import_optional("pandas", "pandas")
    interval_builder, table = IntervalBuilder(path, inverted), SodasTable()
    check_size(path)
    with open(path, "rb") as file:
        if file.peek().lstrip(_LEADING_BYTES).startswith(b"<"):
            read_xml_form(file, path, table)
        else:
            read_text_form(decode_lines(file, path), path, table)
    columns = table.build_columns(path, interval_builder)
    interval_builder.report_inversions()
    return pandas.DataFrame(columns, index=table.row_names)
