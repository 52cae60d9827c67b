"""Numbers written as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array, one_of
from fastcast.tables.cells import (
    GLANCE,
    MISSING_NUMBER,
    SAMPLE_ROWS,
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


@cache
def _pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}{_SPACERS}]\d{{3}})+)"
    return rf"[+{_MINUS}-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


_ANY_NUMBER = "|".join(map(_pattern, _GROUPING))
_is_number = re.compile(_ANY_NUMBER, re.ASCII).fullmatch
_with_unit = re.compile(rf"([$€£¥]?)\s?(?:{_ANY_NUMBER})\s?([^\d\s.,]\D*)?").fullmatch


def looks_like_number(cell: str) -> bool:
    return bool(_is_number(cell))


def looks_numeric(text: Text) -> Array:
    return matching(text, _ANY_NUMBER)


@dataclass(frozen=True)
class NumberFormat:
    """How a table writes its numbers. "1,234" and "1.234" can each be read in two ways, which
    another value in the column or the table usually settles.

    Attributes:
        marks: The decimal marks that are allowed.
        evidence: Those that some column is known to use.
        doubts_points: The table is of a kind that is written where points group thousands.
    """

    marks: str = ".,"
    evidence: frozenset[str] = frozenset()
    doubts_points: bool = False

    @classmethod
    def of(cls, columns: Sequence[Text], decimal: str | None, has_semicolons: bool) -> Self:
        marks = one_of(decimal, "decimal", (None, ".", ",")) or ".,"
        return cls(marks, frozenset(filter(None, map(_telling_mark, columns))), has_semicolons)

    def parse(self, name: object, text: Text, keep_codes: bool = True) -> Array | None:
        """None if the column holds something else."""
        ways = _readings(text, self.marks)
        if len(ways) == 2 and len(self.evidence) == 1:
            ways = {mark: ways[mark] for mark in self.evidence}
        elif len(ways) == 2 and ways["."] is not ways[","]:
            self._require_no_doubt(name, text)
        numbers = next(iter(ways.values()), None)
        return None if keep_codes and numbers is not None and _is_code(text, numbers) else numbers

    def require(self, name: object, text: Text) -> Array:
        """As float64, with NaN where missing."""
        numbers = self.parse(name, text, keep_codes=False)
        if numbers is None:
            cells = without_unit(with_truth_as_numbers(without_missing(text, MISSING_NUMBER)))
            numbers = self.parse(name, cells, keep_codes=False)
        if numbers is not None:
            return numbers.astype(np.float64, copy=False)
        problem = "mixes ways of writing them"
        if len(odd := np.flatnonzero(flags(cells.is_valid()) & ~looks_numeric(cells))):
            problem = f"has {text[odd[0]].as_py()!r} in row {odd[0] + 1}"
        raise ValueError(f"Column {name!r} must hold numbers, but {problem}. Correct such cells.")

    def _require_no_doubt(self, name: object, text: Text) -> None:
        doubtful, mark = flags(pc.match_substring(text, ",")), "comma"
        if not doubtful.any():
            doubtful, mark = matching(text, r".*\d\.\d{3}"), "point"
            # Whoever writes 987 without decimals would not write 1.200 with them.
            is_grouped = matching(text, r".*\.\d\d0").any() and matching(text, r"-?\d+").any()
            doubtful &= self.doubts_points or is_grouped
        if doubtful.any():
            raise ValueError(
                f"Column {name!r} has numbers such as {text[np.argmax(doubtful)].as_py()!r}, whose "
                f"{mark} could mark decimals or thousands. Pass decimal=',' (--decimal ,) or "
                "decimal='.'."
            )


def with_truth_as_numbers(text: Text) -> Text:
    digit = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return pc.coalesce(digit.cast(text.type), text)


def without_unit(text: Text) -> Text:
    """Less the first cell's currency sign or unit, as in "$3.20" or "-2.6 °C"."""
    first = _with_unit("".join(present(text)[:1].to_pylist()))
    for affix in filter(None, first.groups() if first else ()):
        text = pc.utf8_trim_whitespace(pc.replace_substring(text, affix, ""))
    return text


def _possible_marks(text: Text, marks: str) -> list[str]:
    """By the first cells."""
    start = [
        cell for cell in text[:GLANCE].to_pylist() if (cell or "").lower() not in MISSING_NUMBER
    ]
    return [
        mark
        for mark in marks
        if all(re.fullmatch(_pattern(mark), cell, re.ASCII) for cell in start)
    ]


def _telling_mark(text: Text) -> str | None:
    """The decimal mark, if the column's numbers allow just one."""
    marks = _possible_marks(text, ".,")
    if len(marks) == 2:
        marks = list(_readings(text, ".,"))
    elif marks and not _readings(text[:SAMPLE_ROWS], marks[0]):
        return None
    return marks[0] if len(marks) == 1 else None


def _readings(text: Text, marks: str) -> dict[str, Array]:
    """The numbers under each decimal mark that every cell allows."""
    if not (possible := _possible_marks(text, marks)):
        return {}
    text = without_missing(text, MISSING_NUMBER)
    bare, readings = _bare_numbers(text), {}
    for mark in possible:
        if bare is not None and (mark == "." or not flags(pc.match_substring(text, ".")).any()):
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
