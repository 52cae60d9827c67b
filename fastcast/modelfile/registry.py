"""Frozen records of plain values and arrays: the only structures that a model file can hold."""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from fastcast.support.checks import Array

RECORD_TYPES: dict[str, type] = {}
T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def record(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that can be saved. Its name and its fields' names are part of the
    file format: renaming one needs a migration in `fastcast.modelfile.file`."""
    RECORD_TYPES[cls.__name__] = frozen = dataclass(frozen=True, eq=False)(cls)
    return frozen


def expect(holds: Any, what: str) -> None:
    """For a record's own consistency, which only a damaged file can break."""
    if not holds:
        raise ValueError(f"inconsistent model: {what}")


def expect_array(array: Array, name: str, *shape: int | None) -> None:
    """Expects finite floats of this shape, None being any length, and freezes them."""
    expect(isinstance(array, np.ndarray) and array.dtype.kind == "f", f"{name} must hold floats")
    pairs = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, length) for wanted, length in pairs):
        expect(False, f"{name} has shape {array.shape}, not {shape}")
    expect(np.isfinite(array).all(), f"{name} contains NaN or infinity")
    # Kernels keep packed copies, which an edit in place would silently miss.
    array.flags.writeable = False
