"""The time index of a pandas log. Models go by position, so the stamps must agree with that."""

from typing import Any

import numpy as np

# With jitter, a step may differ from the usual one by this share. More means a lost or extra row.
_JITTER = 0.5
_AS_THEY_ARE = "To take the rows as they are, pass .to_numpy()."


def require_even(values: Any, name: str, last: int | None = None) -> None:
    """All rows must be in order, and the `last` evenly spaced. Input without a time index passes,
    and so does a calendar such as business days."""
    if (stamps := _stamps_of(values)) is None:
        return
    if stamps.hasnans:
        raise ValueError(f"The index of {name} lacks a time. Fill it in. {_AS_THEY_ARE}")
    if (is_back := (steps := _steps(stamps)) <= 0).any():
        at = int(np.argmax(is_back))
        raise ValueError(
            f"The index of {name} has {stamps[at + 1]} after {stamps[at]}. Put the oldest row "
            f"first with .sort_index(), and give each time one row. {_AS_THEY_ARE}"
        )
    is_off = _differ(steps, usual := np.median(steps))
    is_off[: -(last or len(stamps))] = False
    if is_off.any() and not any(getattr(stamps, each, None) for each in ("freq", "inferred_freq")):
        at = int(np.argmax(is_off * np.abs(steps - usual)))
        raise ValueError(
            f"The rows of {name} must be evenly spaced, but {stamps[at + 1]} follows {stamps[at]}, "
            f"and the usual step is {usual:g} s. Use .resample(step).mean(), or pass the parts "
            f"between pauses as a list. {_AS_THEY_ARE}"
        )


def require_one_rate(logs: Any, name: str) -> None:
    timed = [stamps for each in logs if (stamps := _stamps_of(each)) is not None]
    steps = np.abs([np.median(_steps(stamps)) for stamps in timed])
    if timed and _differ(steps.max(), steps.min()):
        raise ValueError(
            f"The logs of {name} have steps from {steps.min():g} to {steps.max():g} s. Bring them "
            f"to one with .resample(step).mean(). {_AS_THEY_ARE}"
        )


def require_aligned(y: Any, u: Any) -> None:
    """For two logs of one length."""
    if apart := _first_apart(y, u, slice(None)):
        raise ValueError(
            f"A row of y is at {apart[0]}, but that of u is at {apart[1]}. Give them the same "
            f"times with y.align(u, join='inner', axis=0). {_AS_THEY_ARE}"
        )


def require_same_end(y_past: Any, u_past: Any) -> None:
    if type(y_past) is not np.ndarray and (apart := _first_apart(y_past, u_past, slice(-1, None))):
        raise ValueError(
            f"y_past ends at {apart[0]}, but u_past at {apart[1]}. Both must end just before the "
            f"first step. {_AS_THEY_ARE}"
        )


def _first_apart(y: Any, u: Any, rows: slice) -> tuple[Any, Any] | None:
    ours, theirs = _stamps_of(y), _stamps_of(u)
    if ours is None or theirs is None:
        return None
    step, ours, theirs = abs(np.median(_steps(ours))), ours[rows], theirs[rows]
    try:
        is_off = np.abs(_seconds(ours - theirs)) > _JITTER * step
    except TypeError:  # Dates beside durations, or a zone on one side only.
        return ours[0], theirs[0]
    return (ours[is_off][0], theirs[is_off][0]) if is_off.any() else None


def _stamps_of(values: Any) -> Any:
    index: Any = getattr(values, "index", None)
    if hasattr(index, "start_time"):
        index = index.start_time
    is_time = getattr(getattr(index, "dtype", None), "kind", None) in ("m", "M")
    return index if is_time and len(index) > 1 else None


def _differ(steps: Any, usual: Any) -> Any:
    return np.abs(steps - usual) > _JITTER * usual


def _steps(stamps: Any) -> Any:
    return _seconds(stamps[1:] - stamps[:-1])


def _seconds(durations: Any) -> Any:
    return durations.to_numpy() / np.timedelta64(1, "s")
