"""Reads and writes table files, inferring their layout, number format and date format."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastcast.tables.reading import read_table
    from fastcast.tables.writing import write_table

__all__ = ["read_table", "write_table"]
_HOMES = {"read_table": "reading", "write_table": "writing"}


def __getattr__(name: str) -> Any:
    """Imports on first use, since scoring rows of Parquet needs this package but not pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fastcast.tables' has no attribute {name!r}")
    return getattr(import_module(f"fastcast.tables.{_HOMES[name]}"), name)
