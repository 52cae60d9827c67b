"""Columns of text. They are Arrow arrays, whose kernels are many times faster than pandas'."""

from functools import lru_cache
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array

Text: TypeAlias = pa.Array | pa.ChunkedArray
# This many cells are tried first, since a column of another type usually fails at once.
PROBE_CELLS = 20
# The layout of a file is inferred from this many rows.
SAMPLE_ROWS = 200

# "NA" and "None" mean missing among numbers, but can be names among words.
MISSING_ANYWHERE = ("", "?", "n/a", "#n/a", "#nv", "\\n", "nan", "null", "nat")
MISSING_NUMBER = (
    *MISSING_ANYWHERE,
    "na",
    "n.a.",
    "n/e",
    "none",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
)


def as_text(values: pd.Series) -> Text:
    """Converts values to trimmed strings, with null where they are missing."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object).astype("string[pyarrow]")
    return pc.utf8_trim_whitespace(pa.array(values))


def flags(mask: Any) -> Array:
    """Converts an Arrow mask to NumPy, with null as False."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def matching(text: Text, pattern: str) -> Array:
    """Returns a mask of the cells that match the pattern in full."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def without_missing(text: Text, words: tuple[str, ...]) -> Text:
    # Lengths are quick to find, and rule out most columns of dates and of measurements.
    shortest = pc.min(pc.binary_length(text)).as_py()
    if shortest is None or shortest > _longest(words):
        return text
    is_missing = pc.is_in(pc.ascii_lower(text), options=_lookup(words, text.type))
    return pc.if_else(is_missing, None, text) if flags(is_missing).any() else text


def first_cells(text: Text, missing: tuple[str, ...]) -> Text:
    """The first few that are not missing. The rest of the column is searched only if need be."""
    start = text[:PROBE_CELLS]
    if any(cell is None or cell.lower() in missing for cell in start.to_pylist()):
        return present(without_missing(text, missing))[:PROBE_CELLS]
    return start


@lru_cache
def _longest(words: tuple[str, ...]) -> int:
    return max(len(word.encode()) for word in words)


@lru_cache
def _lookup(words: tuple[str, ...], kind: pa.DataType) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(words, kind))


def present(text: Text) -> Text:
    return text.drop_null() if text.null_count else text


def cast_if_possible(text: Text, kind: pa.DataType) -> Array | None:
    try:
        text[:PROBE_CELLS].cast(kind)  # Arrow is slow for each cell that fails
        return text.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
