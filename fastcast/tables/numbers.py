"""Numbers written as text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.checks import Array, one_of
from fastcast.tables.cells import (
    GLANCE,
    MISSING_NUMBER,
    Text,
    cast_if_possible,
    flags,
    matching,
    present,
    without_missing,
)

_MINUS = "\u2212"
_SPACERS = " '\u00a0\u202f\u2019"
_GROUPING = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}{_SPACERS}]\d{{3}})+)"
    return rf"[+{_MINUS}-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


def looks_numeric(text: Text) -> Array:
    return matching(text, "|".join(map(_pattern, _GROUPING)))


def parse_numbers(
    columns: Sequence[tuple[object, Text]], decimal: str | None = None, keep_codes: bool = True
) -> list[Array | None]:
    """For each (name, text), its numbers, or None if it holds something else.

    "1,234" can be read in two ways. Another value in its column or its table usually settles it.
    """
    one_of(decimal, "decimal", (None, ".", ","))
    readings = [_readings(text, decimal or ".,") for _, text in columns]
    evidence = {mark for each in readings if len(each) == 1 for mark in each}
    parsed = []
    for (name, text), ways in zip(columns, readings, strict=True):
        if len(ways) == 2 and len(evidence) == 1:
            ways = {mark: ways[mark] for mark in evidence}
        elif len(ways) == 2 and (commas := flags(pc.match_substring(text, ","))).any():
            raise ValueError(
                f"Column {name!r} has numbers such as {text[np.argmax(commas)].as_py()!r}, whose "
                "comma could mark decimals or thousands. Pass decimal=',' (--decimal ,) or "
                "decimal='.'."
            )
        numbers = next(iter(ways.values()), None)
        is_code = keep_codes and numbers is not None and _is_code(text, numbers)
        parsed.append(None if is_code else numbers)
    return parsed


def require_numbers(name: object, text: Text) -> Array:
    """As float64, with NaN where missing."""
    cells = with_truth_as_numbers(text)
    (numbers,) = parse_numbers([(name, cells)], keep_codes=False)
    if numbers is not None:
        return numbers.astype(np.float64)
    cells = without_missing(cells, MISSING_NUMBER)
    problem = "mixes ways of writing them"
    if len(odd := np.flatnonzero(flags(cells.is_valid()) & ~looks_numeric(cells))):
        problem = f"has {text[odd[0]].as_py()!r} in row {odd[0] + 1}"
    raise ValueError(f"Column {name!r} must hold numbers, but {problem}. Correct such cells.")


def with_truth_as_numbers(text: Text) -> Text:
    digit = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return pc.coalesce(digit.cast(text.type), text)


def _readings(text: Text, marks: str) -> dict[str, Array]:
    """The numbers under each decimal mark that every cell allows."""
    start = present(without_missing(text[:GLANCE], MISSING_NUMBER))
    possible = [mark for mark in marks if matching(start, _pattern(mark)).all()]
    if not possible:
        return {}
    text = without_missing(text, MISSING_NUMBER)
    bare, readings = _bare_numbers(text), {}
    for mark in possible:
        if bare is not None and (mark == "." or bare.dtype.kind == "i"):
            readings[mark] = bare
        elif matching(present(text), _pattern(mark)).all():
            cleaned = pc.replace_substring_regex(text, f"^[+]|[{_GROUPING[mark]}{_SPACERS}]", "")
            cleaned = pc.replace_substring(pc.replace_substring(cleaned, mark, "."), _MINUS, "-")
            readings[mark] = _whole_if_so(cleaned, cast_if_possible(cleaned, pa.float64()))
    return readings


def _bare_numbers(text: Text) -> Array | None:
    """If they are as programs write them, which needs no pattern to check."""
    floats = cast_if_possible(text, pa.float64())
    if floats is None or np.isfinite(floats).sum() < len(text) - text.null_count:
        return None
    return _whole_if_so(text, floats)


def _whole_if_so(text: Text, floats: Array | None) -> Array:
    assert floats is not None
    if text.null_count or (floats != np.rint(floats)).any():
        return floats
    whole = cast_if_possible(pc.ascii_ltrim(text, "+"), pa.int64())
    return floats if whole is None else whole


def _is_code(text: Text, numbers: Array) -> bool:
    """Whether the cells are labels that would lose their zeros, digits or differences: 007 or,
    each many times over, 1.1 and 1.10."""
    is_known = ~np.isnan(numbers)
    if not is_known.all():
        text, numbers = text.filter(is_known), numbers[is_known]
    if flags(pc.ascii_is_decimal(text)).all():
        length = pc.binary_length(text).to_numpy()
        return bool((length >= 16).any() or (flags(pc.starts_with(text, "0")) & (length > 1)).any())
    if len(text[:1000].unique()) >= 200:
        return False
    counts = text.value_counts().field("counts").to_numpy()
    return counts.min() >= 5 and len(pc.unique(numbers)) < len(counts)
