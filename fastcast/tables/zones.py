"""Recognising a time zone from its clock changes."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

# These are tried first, so that a common zone wins over an obscure one with the same rules.
_LIKELY = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Australia/Sydney"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)


def _zones() -> Iterator[ZoneInfo]:
    yield from map(ZoneInfo, _LIKELY)
    yield from map(ZoneInfo, sorted(available_timezones()))


def zone_with_offsets(offsets: dict[datetime, timedelta]) -> str | None:
    """A zone that has these offsets at these instants."""
    for zone in _zones():
        if all(at.astimezone(zone).utcoffset() == offset for at, offset in offsets.items()):
            return zone.key
    return None


def some_clock_repeats(times: list[datetime]) -> bool:
    """Whether the clocks of some zone show each of these times twice."""

    def repeats(time: datetime) -> bool:
        is_unclear = time.replace(fold=1).timestamp() > time.timestamp()
        return (
            is_unclear
            and datetime.fromtimestamp(time.timestamp(), time.tzinfo).time() == time.time()
        )

    return any(all(repeats(time.replace(tzinfo=zone)) for time in times) for zone in _zones())


def some_clock_skips(midnight: datetime) -> bool:
    """Whether the day that starts then has 23 hours in some zone."""
    ends = midnight, midnight + timedelta(days=1)
    spans = ([each.replace(tzinfo=zone).timestamp() for each in ends] for zone in _zones())
    return any(end - start == 23 * 3600 for start, end in spans)
