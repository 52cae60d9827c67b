"""Says where in the input a bad value lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locating_errors(path: Path, first_row: int) -> Iterator[None]:
    """Row numbers in an error count from the start of its batch, so this adds where that is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {path}, counting from row {first_row + 1}: {error}") from None
