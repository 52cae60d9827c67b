"""The time index of a pandas log. Models go by position, so the stamps must agree with that."""

from typing import Any

import numpy as np

# Jitter may move a stamp by this share of the usual step. More means a lost or an extra row.
_JITTER = 0.5
_AS_THEY_ARE = "To take the rows as they are, pass .to_numpy()."


def require_even(values: Any, name: str, last: int | None = None) -> None:
    """All rows must be in order, and the `last` evenly spaced. Input without a time index passes,
    and so does a calendar such as business days."""
    if (stamps := _stamps_of(values)) is None:
        return
    if (is_back := ~((steps := _seconds(stamps[1:] - stamps[:-1])) > 0)).any():
        at = int(np.argmax(is_back))
        raise ValueError(
            f"The index of {name} has {stamps[at + 1]} after {stamps[at]}. Put the oldest row "
            f"first with .sort_index(), and give each time one row. {_AS_THEY_ARE}"
        )
    usual = np.median(steps)
    is_off = np.abs(steps - usual) > _JITTER * usual
    is_off[: -(last or len(stamps))] = False
    if is_off.any() and not stamps.inferred_freq:
        at = int(np.argmax(is_off))
        raise ValueError(
            f"The rows of {name} must be evenly spaced, but {stamps[at + 1]} follows {stamps[at]}, "
            f"and the usual step is {usual:g} s. Use .resample(step).mean(), or pass the parts "
            f"between pauses as a list. {_AS_THEY_ARE}"
        )


def require_aligned(y: Any, u: Any) -> None:
    """For two logs of one length."""
    ours, theirs = _stamps_of(y), _stamps_of(u)
    if ours is None or theirs is None:
        return
    try:
        apart = np.abs(_seconds(ours - theirs))
    except TypeError:  # Dates beside durations, or a zone on one side only.
        return
    if (is_off := apart > _JITTER * np.median(_seconds(ours[1:] - ours[:-1]))).any():
        at = int(np.argmax(is_off))
        raise ValueError(
            f"Row {at:,} of y is at {ours[at]}, but that of u is at {theirs[at]}. Give them the "
            f"same times with y.align(u, join='inner', axis=0). {_AS_THEY_ARE}"
        )


def _stamps_of(values: Any) -> Any:
    index = getattr(values, "index", None)
    is_time = getattr(getattr(index, "dtype", None), "kind", None) in ("m", "M")
    return index if is_time and len(values) > 1 else None


def _seconds(durations: Any) -> Any:
    return durations.to_numpy() / np.timedelta64(1, "s")
