"""Finds a column by name, ignoring case and spacing."""

import unicodedata
from collections.abc import Hashable, Iterable
from difflib import get_close_matches


def plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_column(columns: Iterable[Hashable], name: Hashable, where: str = "the table") -> Hashable:
    """Returns the label that equals `name`, or else differs only in case and spacing."""
    columns = list(columns)
    for spelling in (lambda label: label, plain, lambda label: plain(label).replace("_", " ")):
        found = [column for column in columns if spelling(column) == spelling(name)]
        if len(found) > 1:
            raise ValueError(f"Several columns of {where} match {name!r}: {found}. Rename one.")
        if found:
            return found[0]
    labels = {plain(column): column for column in columns}
    close = get_close_matches(plain(name), labels, n=1)
    hint = f"Did you mean {labels[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, columns[:30])) + ", ..." * (len(columns) > 30)
    raise ValueError(f"There is no column {name!r} in {where}. {hint}Its columns are {listed}.")
