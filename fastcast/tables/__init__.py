"""Reads and writes table files, inferring their layout, number format and date format."""

from fastcast.tables.reading import read_table
from fastcast.tables.writing import write_table

__all__ = ["read_table", "write_table"]
