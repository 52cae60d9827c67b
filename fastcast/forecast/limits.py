"""Refuses a horizon or a lookback that must be a slip, before a fit spends minutes on it."""

from fastcast.series.panel import Panel

# Any history may be asked for so many rows, which takes a fit a few seconds.
_ALWAYS_ALLOWED = 10_000
# Beyond that, a history says nothing of more than so many times its own length.
_MOST_HISTORIES = 10


def require_in_reach(panel: Panel, **sizes: int | None) -> None:
    longest = int(panel.lengths.max())
    most = max(_ALWAYS_ALLOWED, _MOST_HISTORIES * longest)
    for name, rows in sizes.items():
        if rows is not None and rows > most:
            raise ValueError(
                f"The history is too short for a {name} of {rows:,} rows: the longest series has "
                f"{longest:,}. Shorten the {name} to at most {most:,}, or add rows."
            )
