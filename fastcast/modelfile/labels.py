"""Ids that JSON has no type for, such as dates, as text that gives them back exactly."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

# Each tag's type, and how that is written and read. A datetime is a date too, so it comes first.
_KINDS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def label_node(value: Any) -> dict[str, Any] | None:
    """None for a value of another type, or a time too fine for a `datetime`."""
    for tag, (kind, write, _) in _KINDS.items():
        if isinstance(value, kind) and not getattr(value, "nanosecond", 0):
            zone = getattr(value, "tzinfo", None) if kind is datetime else None
            # zoneinfo calls a zone's name its key, and pytz its zone.
            name = getattr(zone, "key", None) or getattr(zone, "zone", None)
            return {"label": tag, "spelling": write(value), "zone": name}
    return None


def label_of(tag: str, spelling: str, zone: str | None) -> Any:
    value = _KINDS[tag][2](spelling)
    if zone is None:
        return value
    import pandas as pd

    # The zone is then of the library that pandas gives the user's own tables.
    return pd.Timestamp(value).tz_convert(zone)
