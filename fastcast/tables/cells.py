"""Columns of text. They are Arrow arrays, whose kernels are many times faster than pandas'."""

from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array

Text: TypeAlias = pa.Array | pa.ChunkedArray
# So many cells are tried first, since a column of another kind mostly fails at once.
GLANCE = 20
# So many rows settle the layout of a file.
SAMPLE_ROWS = 200

# "NA" and "None" mean missing among numbers, but can be names among words.
MISSING_ANYWHERE = ("", "?", "n/a", "#n/a", "#nv", "\\n", "nan", "null", "nat")
MISSING_NUMBER = (*MISSING_ANYWHERE, "na", "n.a.", "none", "-", "--", "\u2013", "\u2014", ".")


def as_text(values: pd.Series) -> Text:
    """Each value as Python would print it, less outer spaces; null where it is missing."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object).astype("string[pyarrow]")
    return pc.utf8_trim_whitespace(pa.array(values))


def flags(mask: Any) -> Array:
    """An Arrow mask in NumPy, with null as False."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def matching(text: Text, pattern: str) -> Array:
    """Which cells match as a whole."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def without_missing(text: Text, words: tuple[str, ...]) -> Text:
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array(words, text.type))
    return pc.if_else(is_missing, None, text) if flags(is_missing).any() else text


def present(text: Text) -> Text:
    return text.drop_null() if text.null_count else text


def cast_if_possible(text: Text, kind: pa.DataType) -> Array | None:
    try:
        text[:GLANCE].cast(kind)  # each cell that fails takes long
        return text.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
