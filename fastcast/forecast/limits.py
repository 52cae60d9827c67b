"""Refuses a horizon or a lookback that must be a slip, before a fit spends minutes on it."""

from fastcast.series.panel import Panel
from fastcast.series.schema import Schema

# Any history may be asked for so many rows, which takes a fit a few seconds.
_ALWAYS_ALLOWED = 10_000
# Beyond that, a history says nothing of more than so many times its own length.
_MOST_HISTORIES = 10
# A forecast that is made so many rows after the newest one has a mistyped time.
_LONGEST_GAP = 100_000


def require_in_reach(panel: Panel, **sizes: int | None) -> None:
    longest = int(panel.lengths.max())
    most = max(_ALWAYS_ALLOWED, _MOST_HISTORIES * longest)
    for name, rows in sizes.items():
        if rows is not None and rows > most:
            raise ValueError(
                f"The history is too short for a {name} of {rows:,} rows: the longest series has "
                f"{longest:,}. Shorten the {name} to at most {most:,}, or add rows."
            )


def require_near(schema: Schema, newest: int, unseen: int) -> None:
    """For a forecast that would see the rows before the tick `unseen`."""
    axis = schema.axis
    if (gap := (int(unseen) - int(newest)) // axis.step) > _LONGEST_GAP:
        raise ValueError(
            f"at lies {gap:,} rows after the end of the history, {axis.stamp(newest)}, and may lie "
            f"at most {_LONGEST_GAP:,} after it. Correct at, or pass newer rows."
        )
