"""The codes that a user declares to mean a missing value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.tables.cells import Text, without_missing
from fastcast.tables.numbers import NumberFormat


class MissingCodes:
    """A word matches whatever its case, and a number however it is spelled: -999 or -999,0."""

    def __init__(self, codes: tuple[str, ...]) -> None:
        self._words = tuple(pc.ascii_lower(code).as_py() for code in codes)
        self.numbers = [number for code in codes if (number := _number(code)) is not None]

    def blank_text(self, text: Text) -> Text:
        return without_missing(text, self._words) if self._words else text

    def blank_numbers(self, numbers: Array) -> Array:
        if not self.numbers or not (is_code := self._among(numbers)).any():
            return numbers
        return np.where(is_code, np.nan, numbers)

    def blank_stored(self, values: Text) -> Text:
        """For a column of any type, which it keeps."""
        kind = values.type
        if pa.types.is_dictionary(kind) and self._words:
            return self.blank_stored(values.cast(kind.value_type))
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return self.blank_text(values)
        if not self.numbers or not (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        ):
            return values
        numbers = values.cast(pa.float64()) if pa.types.is_decimal(kind) else values
        return pc.if_else(self._among(numbers.to_numpy(zero_copy_only=False)), None, values)

    def _among(self, numbers: Array) -> Array:
        # In float32, -999.9 is not the same number as in float64.
        with np.errstate(over="ignore"):
            codes = np.array(self.numbers, numbers.dtype if numbers.dtype.kind == "f" else float)
        return np.isin(numbers, codes)


def _number(code: str) -> float | None:
    for mark in ".,":
        numbers = NumberFormat(decimal=mark).parse("missing", pa.array([code]), keep_codes=False)
        if numbers is not None and not np.isnan(numbers[0]):
            return float(numbers[0])
    return None
