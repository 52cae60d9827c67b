"""What a user can say about a table's file."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastcast.support.checks import one_of, python_value, whole_number
from fastcast.tables.names import same_name

_LISTS = ("missing", "time", "shared")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`, which describes them, and of all else that reads a file."""

    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    date_format: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    id: str | None = None
    time: tuple[str, ...] = ()
    wide: str | None = None
    target: str | None = None
    shared: tuple[str, ...] = ()
    keep_empty: bool = False

    @classmethod
    def of(cls, **given: Any) -> "ReadOptions":
        """Checks a user's keywords. A single code or name stands for a list of one."""
        names = [each.name for each in fields(cls)]
        if unknown := [name for name in given if name not in names]:
            raise TypeError(f"There is no option {unknown[0]!r}. Those for reading are {names}.")
        lists: dict[str, Any] = {name: _texts(given.get(name)) for name in _LISTS}
        options = cls(**{name: python_value(each) for name, each in given.items()} | lists)
        one_of(options.decimal, "decimal", (None, ".", ","))
        one_of(options.wide, "wide", (None, "times", "series"))
        one_of(options.dayfirst, "dayfirst", (None, True, False))
        one_of(options.keep_empty, "keep_empty", (True, False))
        for name, example in (("encoding", "cp1250"), ("date_format", "%d.%m.%Y")):
            if not isinstance(value := getattr(options, name), str | None):
                raise TypeError(f"{name} must be text such as {example!r}, not {value!r}.")
        if type(options.sheet) is not int and not isinstance(options.sheet, str | None):
            raise TypeError(f"sheet must be a name or a number from 1, not {options.sheet!r}.")
        if options.header is not None:
            whole_number(options.header, "header, which counts lines from 1,")
        if options.encoding is not None:
            _require_encoding(options.encoding)
        return options

    def is_id(self, name: object) -> bool:
        return self.id is not None and same_name(name, self.id)

    def is_key(self, name: object) -> bool:
        """A code such as 0 is an ordinary value in the id and the time."""
        return self.is_id(name) or any(same_name(name, each) for each in self.time)

    @property
    def states_values(self) -> bool:
        """Whether it says anything that could change a value stored in Parquet."""
        return bool(self.missing or self.decimal or self.date_format)

    def without_layout(self) -> "ReadOptions":
        """Only what is likely to hold for another file of the same user."""
        return replace(self, encoding=None, sheet=None, header=None, date_format=None, wide=None)


def _texts(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    listed = values if np.iterable(values) and not isinstance(values, str | bytes) else [values]
    return tuple(str(each).strip() for each in listed)


def _require_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(
            f"There is no encoding {name!r}. Give encoding= (--encoding) a name such as utf-8, "
            "cp1250, shift_jis or gbk."
        ) from None
