"""Tables as people have them: files, column names, numbers and dates."""

from fastcast.tables.reading import read_table
from fastcast.tables.writing import write_table

__all__ = ["read_table", "write_table"]
