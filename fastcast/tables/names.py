"""Finds a column by name, ignoring case and spacing."""

import unicodedata
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

_HOURS_IN_A_DAY = 24


def plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def loose(name: object) -> str:
    return plain(name).replace("_", " ")


def listed(names: Any) -> tuple[Any, ...]:
    """One name, several or None, as a tuple."""
    if names is None:
        return ()
    is_several = isinstance(names, Iterable) and not isinstance(names, str | bytes)
    return tuple(names) if is_several else (names,)


def same_name(one: object, other: object) -> bool:
    return loose(one) == loose(other)


def marks_name(time: Hashable) -> str:
    """The column that holds the zone names of a column of stamps: see `zone_marks`."""
    return f"{time} (zone mark)"


def find_column(
    columns: Iterable[Hashable], name: Hashable, where: str = "the table", advice: str = ""
) -> Hashable:
    """Returns the label that equals `name`, or else differs only in case and spacing. If there is
    none, the error ends in `advice`, or else in advice on reading the file."""
    columns = list(columns)
    for spelling in (lambda label: label, plain, loose):
        found = [column for column in columns if spelling(column) == spelling(name)]
        if len(found) > 1:
            raise ValueError(f"Several columns of {where} match {name!r}: {found}. Rename one.")
        if found:
            return found[0]
    labels = {plain(column): column for column in columns}
    close = get_close_matches(plain(name), labels, n=1)
    hint = f"Did you mean {labels[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, columns[:30])) + ", ..." * (len(columns) > 30)
    advice = f" {advice}" if advice else "" if close else _layout_advice(columns)
    if not all(str(each).isascii() for each in columns):
        advice = f" If they are garbled, read the file with encoding= (--encoding).{advice}"
    raise ValueError(
        f"There is no column {name!r} in {where}. {hint}Its columns are {listed}.{advice}"
    )


def _layout_advice(columns: list[Hashable]) -> str:
    if sum(any(map(str.isdigit, str(each))) for each in columns) >= _HOURS_IN_A_DAY:
        return " If they are times of day or series, read the file with wide= (--wide)."
    return " If they are not the file's header, give its line with header= (--header)."
