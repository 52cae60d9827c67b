"""Parses numbers from text, with either decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.tables.cells import (
    MISSING_NUMBER,
    PROBE_CELLS,
    SAMPLE_ROWS,
    Text,
    as_text,
    cast_if_possible,
    first_cells,
    flags,
    matching,
    present,
    without_missing,
)

_MINUS = "\u2212\u2010\u2011\u2012\u2013\uff0d-"
_SPACERS = " '\u00a0\u202f\u2019"
_SPACES = r"\s\pZ"
_GROUPING = {".": ",", ",": "."}
# A float holds 15 digits of a whole number, so a longer one is a code.
_FLOAT_DIGITS = 15
# Labels repeat, and measurements seldom do. A column is not one of labels if its first cells have
# this many different values, or if any value has fewer rows than these.
_LABEL_PROBE, _MANY_LABELS, _FEWEST_REPEATS = 1000, 200, 5


@cache
def _pattern(mark: str) -> str:
    """Accounts write -2.6 as 2.6- or (2.6). In a price such as 5,- the dash stands for no cents."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}{_SPACERS}]\d{{3}})+)"
    size = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return rf"(?:(?:[+{_MINUS}] ?)?{size}|{size} ?[{_MINUS}]|\({size}\))"


_ANY_NUMBER = "|".join(map(_pattern, _GROUPING))
_is_number = re.compile(_ANY_NUMBER, re.ASCII).fullmatch
# What may be a sign is no unit: a dash at either end, or the CR and DR of credits and debits.
_UNIT = rf"(?![CD][RrB]\b)(?<![{_MINUS}](?=\w))[^\d\s.,{_MINUS}]\D*(?<![{_MINUS}])"
_with_unit = re.compile(rf"[+{_MINUS}]?([$€£¥]?)\s?(?:{_ANY_NUMBER})\s?({_UNIT}|)").fullmatch
# The two ends of a cell such as "1.234 kW", whose one mark could be of decimals or of thousands.
_THOUSANDS, _REST = r"^(\D*[1-9]\d{0,2})", r"(\D*)$"
_in_brackets = re.compile(r"\((.*)\)").fullmatch


def looks_like_number(cell: str) -> bool:
    return bool(_is_number(cell))


def looks_numeric(text: Text) -> Array:
    return matching(text, _ANY_NUMBER)


class NumberFormat:
    """How a table writes its numbers. "1,234" and "1.234" can each be read in two ways, which
    another value in the column or the table usually settles.

    Args:
        columns: The table's columns, which are searched when one is ambiguous on its own.
        decimal: The decimal mark, if the user stated it.
        has_semicolons: Such files come from locales where a point may group thousands.
    """

    def __init__(
        self, columns: Sequence[Text] = (), decimal: str | None = None, has_semicolons: bool = False
    ) -> None:
        self._marks = decimal or ".,"
        self._columns, self._has_semicolons = {id(each): each for each in columns}, has_semicolons
        self._converted: dict[int, dict[str, Array]] = {}

    def parse(self, name: object, text: Text, keep_codes: bool = True) -> Array | None:
        """Returns None if the column does not hold numbers."""
        numbers = self._reading(name, text)[1]
        return (
            None
            if keep_codes and numbers is not None and _is_identifier(text, numbers)
            else numbers
        )

    def require(self, name: object, text: Text) -> Array:
        """Parses to float64 with NaN where missing, and raises if a cell is not a number."""
        numbers = self.parse(name, text, keep_codes=False)
        if numbers is None:
            cells = without_unit(with_truth_as_numbers(without_missing(text, MISSING_NUMBER)))
            numbers = self.parse(name, cells, keep_codes=False)
        if numbers is not None:
            return numbers.astype(np.float64, copy=False)
        problem, advice = "mixes ways of writing them", "Correct such cells"
        if len(odd := np.flatnonzero(flags(cells.is_valid()) & ~looks_numeric(cells))):
            cell, usual = text[odd[0]].as_py(), unit_of(text)
            problem = f"has {cell!r} in row {odd[0] + 1}"
            advice += (
                f" or, if it means a missing value, read the file with missing={cell!r} (--missing)"
            )
            if usual and (unit := _unit_name(_affixes(cell))) not in ("", usual):
                raise ValueError(
                    f"Column {name!r} mixes the units {usual!r} and {unit!r}: it {problem}. "
                    "Convert the values to one unit."
                )
        raise ValueError(f"Column {name!r} must hold numbers, but {problem}. {advice}.")

    def floats(self, values: pd.Series) -> Array:
        """As `require`, for a column that may hold numbers already."""
        if values.dtype.kind in "biuf":
            return values.to_numpy(np.float64)
        return self.require(values.name, as_text(values))

    def mark_in_text(self, name: object, text: Text) -> str | None:
        """The decimal mark of a column that stays text although it is mostly numbers, as one with
        units does. None for other columns, and for those that contradict the stated mark."""
        cells = _numbers_among(text)
        return None if cells is None else self._reading(name, cells)[0]

    def _reading(self, name: object, text: Text) -> tuple[str | None, Array | None]:
        ways = self._readings(text)
        if len(ways) == 2 and ways["."] is not ways[","]:
            if len(self._known_marks) == 1:
                ways = {mark: ways[mark] for mark in self._known_marks}
            else:
                self._require_unambiguous(name, text)
        return next(iter(ways.items()), (None, None))

    def _readings(self, text: Text) -> dict[str, Array]:
        """Converts each of the table's own columns only once."""
        if id(text) not in self._columns:
            return _readings(text, self._marks)
        if id(text) not in self._converted:
            self._converted[id(text)] = _readings(text, self._marks)
        return self._converted[id(text)]

    @cached_property
    def _known_marks(self) -> set[str]:
        """The decimal marks that some column of the table certainly uses."""
        known = set[str]()
        for text in self._columns.values():
            marks = _possible_marks(text, ".,")
            if len(marks) == 2:
                marks = list(self._readings(text))
            elif marks and not _readings(text[:SAMPLE_ROWS], marks[0]):
                continue
            known.update(marks if len(marks) == 1 else ())
        # Numbers with units may be labels, so they count only where no bare number tells.
        for cells in map(_numbers_among, () if known else self._columns.values()):
            if cells is not None and len(ways := _readings(cells, ".,")) == 1:
                known.update(ways)
        return known

    def _require_unambiguous(self, name: object, text: Text) -> None:
        ambiguous, mark = flags(pc.match_substring(text, ",")), "comma"
        if not ambiguous.any():
            ambiguous, mark = matching(text, r".*\d\.\d{3}"), "point"
            # 1.200 beside a plain 987 suggests grouping, since decimals would be written as 1.2.
            is_grouped = matching(text, r".*\.\d\d0").any() and matching(text, r"-?\d+").any()
            ambiguous &= self._has_semicolons or is_grouped
        if ambiguous.any():
            own, other = (",", ".") if mark == "comma" else (".", ",")
            raise ValueError(
                f"Column {name!r} has numbers such as {text[np.argmax(ambiguous)].as_py()!r}, "
                f"whose {mark} could mark decimals or thousands. Pass decimal={other!r} (--decimal "
                f"{other}) if it marks thousands, or decimal={own!r} (--decimal {own}) if it marks "
                "decimals."
            )


def unambiguous(text: Text, mark: str) -> Text:
    """Respells the cells that could be misread by code that is not told their decimal mark. With a
    comma, "1.234 kW" becomes "1234 kW", and "1,234 kW" becomes "1,2340 kW"."""
    grouped = rf"{_THOUSANDS}[{_GROUPING[mark]}](\d{{3}}){_REST}"
    text = pc.replace_substring_regex(text, grouped, r"\1\2\3")
    if mark == ",":
        return pc.replace_substring_regex(text, rf"{_THOUSANDS}(,\d{{3}}){_REST}", r"\1\20\3")
    # A point is taken for decimals, and doubted only before the likes of 200.
    return pc.replace_substring_regex(text, rf"{_THOUSANDS}(\.\d\d)0{_REST}", r"\1\2\3")


def with_truth_as_numbers(text: Text) -> Text:
    digit = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return pc.coalesce(digit.cast(text.type), text)


def without_unit(text: Text) -> Text:
    """Strips the column's currency sign or unit, as in "$3.20" or "-2.6 °C"."""
    currency, unit = _usual_affixes(text)
    if currency:
        text = pc.replace_substring_regex(text, rf"\Q{currency}\E[{_SPACES}]?", "")
    if unit:
        text = pc.replace_substring_regex(text, rf"[{_SPACES}]?\Q{unit}\E(\)?)$", r"\1")
    return text


def unit_of(text: Text) -> str:
    """What `without_unit` strips, or "" if the numbers are bare."""
    return _unit_name(_usual_affixes(text))


def _numbers_among(text: Text) -> Text | None:
    """The cells that are numbers, without their unit. None unless most of the cells are."""
    start = first_cells(text, MISSING_NUMBER).to_pylist()
    if not any(_with_unit(cell.strip("()")) for cell in set(start)):
        return None
    cells = without_unit(present(without_missing(text, MISSING_NUMBER)))
    is_number = looks_numeric(cells)
    return cells.filter(is_number) if 2 * is_number.sum() > len(cells) else None


def _usual_affixes(text: Text) -> tuple[str, ...]:
    """The commonest among the first cells. An odd letter among bare numbers is a typo instead."""
    cells = present(without_missing(text, MISSING_NUMBER))[:SAMPLE_ROWS].to_pylist()
    found = [_affixes(cell) for cell in cells]
    counts = Counter(filter(any, found))
    if not counts or not (any(found[0]) or 2 * counts.total() >= len(found)):
        return "", ""
    return counts.most_common(1)[0][0]


def _affixes(cell: str) -> tuple[str, ...]:
    """The currency sign before the number, and the unit after it."""
    inner = match[1] if (match := _in_brackets(cell)) else cell
    return match.groups() if (match := _with_unit(inner)) else ("", "")


def _unit_name(affixes: tuple[str, ...]) -> str:
    """One spelling for "€5" and "5 €", or for "℃" and "° C". Case counts, as in mW and MW."""
    return "".join(unicodedata.normalize("NFKC", "".join(affixes)).split())


def _possible_marks(text: Text, marks: str) -> list[str]:
    """Returns the decimal marks that the first cells allow."""
    start = [
        cell
        for cell in text[:PROBE_CELLS].to_pylist()
        if (cell or "").lower() not in MISSING_NUMBER
    ]
    return [
        mark for mark in marks if all(map(re.compile(_pattern(mark), re.ASCII).fullmatch, start))
    ]


def _readings(text: Text, marks: str) -> dict[str, Array]:
    """Parses the column under each decimal mark that all of its cells allow."""
    if not (possible := _possible_marks(text, marks)):
        return {}
    text = without_missing(text, MISSING_NUMBER)
    bare, readings = _bare_numbers(text), {}
    for mark in possible:
        if bare is not None and (mark == "." or not flags(pc.match_substring(text, ".")).any()):
            readings[mark] = bare
        elif matching(present(text), _pattern(mark)).all():
            cleaned = pc.replace_substring_regex(text, f"^[+]|[{_GROUPING[mark]}{_SPACERS}]", "")
            cleaned = _with_plain_sign(pc.replace_substring(cleaned, mark, "."))
            readings[mark] = _integers_if_exact(cleaned, cast_if_possible(cleaned, pa.float64()))
    return readings


def _with_plain_sign(text: Text) -> Text:
    if not flags(pc.match_substring_regex(text, r"^[^\d.-]|\D$")).any():
        return text
    text = pc.replace_substring_regex(text, rf"\.[{_MINUS}]$", "")
    negative = rf"^[({_MINUS}](.*?)\)?$|^(.*)[{_MINUS}]$"
    return pc.replace_substring_regex(text, negative, r"-\1\2")


def _bare_numbers(text: Text) -> Array | None:
    """The fast path: Arrow casts plain numbers such as -1.5e3 directly. Otherwise returns None."""
    floats = cast_if_possible(text, pa.float64())
    if floats is None or np.isfinite(floats).sum() < len(text) - text.null_count:
        return None
    return _integers_if_exact(text, floats)


def _integers_if_exact(text: Text, floats: Array | None) -> Array:
    assert floats is not None
    if text.null_count or (floats != np.rint(floats)).any():
        return floats
    whole = cast_if_possible(pc.ascii_ltrim(text, "+"), pa.int64())
    return floats if whole is None else whole


def integers_if_whole(floats: Array) -> Array:
    is_whole = (floats == np.rint(floats)).all() and (np.abs(floats) < 2**53).all()
    return floats.astype(np.int64) if is_whole else floats


def _is_identifier(text: Text, numbers: Array) -> bool:
    """Whether the cells are identifiers that parsing would damage: leading zeros, more digits than
    a float holds, or repeated labels such as 1.1 and 1.10 that would become equal."""
    is_known = ~np.isnan(numbers)
    if not is_known.all():
        text, numbers = text.filter(is_known), numbers[is_known]
    if flags(pc.ascii_is_decimal(text)).all():
        length = pc.binary_length(text).to_numpy()
        is_padded = flags(pc.starts_with(text, "0")) & (length > 1)
        return bool((is_padded | (length > _FLOAT_DIGITS)).any())
    if len(text[:_LABEL_PROBE].unique()) >= _MANY_LABELS:
        return False
    counts = text.value_counts().field("counts").to_numpy()
    return counts.min() >= _FEWEST_REPEATS and len(pc.unique(numbers)) < len(counts)
