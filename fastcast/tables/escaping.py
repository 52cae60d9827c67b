"""Keeps a spreadsheet from running a CSV file's text as a formula, in a way that can be undone."""

import re
from typing import Any

import pyarrow.compute as pc

from fastcast.tables.cells import Text, flags

# Text that only looks escaped is escaped too, so that it also reads back as it was.
_FORMULA = r"'* *[=+@\t\r-]"
_is_risky = re.compile(_FORMULA).match


def escaped(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and _is_risky(cell) else cell


def unescaped(text: Text) -> Text:
    if not flags(pc.starts_with(text, "'")).any():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
