"""Finds the header row among titles, export metadata and rows of units."""

import re
from collections import Counter
from typing import NamedTuple

from fastcast.tables.cells import MISSING_NUMBER
from fastcast.tables.dates import looks_like_date
from fastcast.tables.numbers import looks_like_number

Row = list[str]
_KIND_SAMPLE = 11
_UNIT = re.compile(
    r"[-=_ ]{2,}|[\[(].*[\])]|.*[°%€$£²³].*|[kMGm]?(?:Wh?|VAr?h?|var|V|A|Hz|Pa|m|g|J|s|l)(?:/\w+)?"
    r"|(?i:deg ?[CF]?|[CFK]|hPa|m?bar|volts?|avg|smp|tot|rn|[kmg]wh?|(?:eur|usd|gbp)(?:/\w+)?)"
)
_TIME_NAME = re.compile(r"(?i).*(?:time|date|dat[ua]|zeit|day|period|fecha)")


class Header(NamedTuple):
    """The indices of the header and the first data row. Rows between them hold units or notes."""

    row: int
    body: int


def find_header(rows: list[Row], is_first: bool = False) -> Header:
    """Infers each column's type from the later rows, and looks for names above the first row that
    fits those types. `rows` are the first of a table, trimmed and of equal length.

    Args:
        is_first: The first row is known to be the header.
    """
    used = [at for at, row in enumerate(rows) if any(row)]
    later = [rows[at] for at in used[len(used) // 2 :]]
    later = later[:: 1 + len(later) // _KIND_SAMPLE]
    kinds = [_usual_kind(cells) for cells in zip(*later, strict=True)]
    row = 0 if is_first else _header_row(rows, used, kinds)
    first_data = next((at for at in used if at > row and _fits(rows[at], kinds)), 0)
    body = row + 1
    while body < first_data and _is_annotation(rows[body], kinds):
        body += 1
    return Header(row, body)


def _header_row(rows: list[Row], used: list[int], kinds: list[str]) -> int:
    first_data = next((at for at in used if _fits(rows[at], kinds)), None)
    if first_data is None:
        usual = sorted(_filled(rows[at]) for at in used)[len(used) // 2]
        return next(at for at in used if _filled(rows[at]) > usual / 2)

    def names_in(at: int) -> list[str]:
        return [cell for cell, kind in zip(rows[at], kinds, strict=True) if cell and kind]

    def is_textual(at: int) -> bool:
        # A row with a broken date, or with words among its numbers, is still a row of data.
        return not any(_type_matches(rows[at], kinds))

    # A fact such as "First day,2025-01-06" fits too, so the search goes on to the first full row.
    first_full = next((at for at in used if _is_full(rows[at], kinds)), first_data)
    wide = [at for at in used if at < first_full and len(names_in(at)) > _filled(kinds) / 2]
    above = [at for at in wide if at < first_data]
    most = max((len(names_in(at)) for at in above if is_textual(at)), default=0)
    if any(at > first_data and is_textual(at) and len(names_in(at)) > most for at in wide):
        above = [at for at in wide if not _fits(rows[at], kinds)]
    if not above:
        # Years or meter numbers can name columns, but then the first name is still a word.
        if "date" in kinds or _kind(next(filter(None, rows[first_data]))) != "word":
            raise ValueError(
                "it has no header. Add a first row that names the columns or, if it has such a "
                "row, give its line with header= (--header)"
            )
        return first_data
    last = above[-1]
    if _names_the_time(rows[last], kinds):
        return last
    textual = list(filter(is_textual, above)) or above
    named = [
        at
        for at in textual
        if not (
            at - 1 in textual and _holds_units(rows[at], kinds) and _names_all(rows[at - 1], kinds)
        )
    ]
    # In a header of several rows, the names are those that tell the most columns apart.
    return max(reversed(named), key=lambda at: len(set(names_in(at))))


def _kind(cell: str) -> str:
    if cell.lower() in MISSING_NUMBER:
        return "missing" if cell else ""
    return "number" if looks_like_number(cell) else "date" if looks_like_date(cell) else "word"


def _usual_kind(cells: tuple[str, ...]) -> str:
    counts = Counter(filter(None, map(_kind, cells)))
    return max(
        counts, key=lambda kind: (kind != "missing", counts[kind], kind != "word"), default=""
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _type_matches(
    row: Row, kinds: list[str], among: tuple[str, ...] = ("number", "date")
) -> list[bool]:
    """For each value in a column of numbers or dates, whether it is of that kind."""
    pairs = ((_kind(cell), kind) for cell, kind in zip(row, kinds, strict=True) if kind in among)
    return [own == kind for own, kind in pairs if own not in ("", "missing")]


def _fits(row: Row, kinds: list[str]) -> bool:
    if "date" in kinds:
        return any(_type_matches(row, kinds, ("date",))) and _filled(row) > ("number" in kinds)
    matches = _type_matches(row, kinds)
    return sum(matches) > len(matches) / 2 and _filled(row) > _filled(kinds) / 2


def _is_full(row: Row, kinds: list[str]) -> bool:
    matches = _type_matches(row, kinds)
    return _fits(row, kinds) and all(matches) and _filled(row) > _filled(kinds) / 2


def _names_all(row: Row, kinds: list[str]) -> bool:
    return all(cell for cell, kind in zip(row, kinds, strict=True) if kind == "number")


def _names_the_time(row: Row, kinds: list[str]) -> bool:
    cells = (cell for cell, kind in zip(row, kinds, strict=True) if kind == "date")
    return any(_TIME_NAME.match(cell) and not _UNIT.fullmatch(cell) for cell in cells)


def _holds_units(row: Row, kinds: list[str]) -> bool:
    cells = [cell for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    return units >= max(1, len(cells) / 2) and not _names_the_time(row, kinds)


def _is_annotation(row: Row, kinds: list[str]) -> bool:
    matches = _type_matches(row, kinds)
    is_blank_row = not any(row) and _filled(kinds) > 1  # in one column, it is a missing value
    # With dates, a row of dashes is a row of no units rather than of missing values.
    return is_blank_row or ((bool(matches) or "date" in kinds) and not any(matches))
