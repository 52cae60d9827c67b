"""Faults of a log itself: wild outputs, steps with no history, and inputs that tell nothing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import LEAD_ROWS
from fastcast.support.indexing import at_most
from fastcast.support.notices import note

# A spike lies this share of the usual range outside it, and that far from the median of this many
# rows on each side. The usual range leaves out this share of the rows at each end.
_SPIKE, _NEIGHBOURS, _TAIL = 0.75, 3, 0.01
# Ranges and correlations are judged on no more rows than these.
_MOST_ROWS = 20_000
# An input repeats others if they explain all but this share of its variance.
_REPEATED = 1e-6


def without_spikes(data: Trajectories, names: list[str]) -> Trajectories:
    """Makes isolated wild outputs missing. One would otherwise outweigh all other errors."""
    y = data.filled_y
    if len(y) < 1 / _TAIL:
        return data
    low, high = np.quantile(at_most(y, _MOST_ROWS), [_TAIL, 1 - _TAIL], axis=0)
    margin = np.where(high > low, _SPIKE * (high - low), np.inf)
    if ((data.limits[:, : y.shape[1]] - [low - margin, high + margin]) * [[1], [-1]] >= 0).all():
        return data
    rows, channels = np.nonzero((y < low - margin) | (y > high + margin))
    around = sliding_window_view(
        np.pad(y, [(_NEIGHBOURS,) * 2, (0, 0)], "reflect"), 2 * _NEIGHBOURS + 1, 0
    )
    gaps = np.abs(y[rows, channels] - np.median(around[rows, channels], axis=1))
    rows, channels = (each[gaps > margin[channels]] for each in (rows, channels))
    if not len(rows):
        return data
    note(
        f"Left out {len(rows):,} isolated value(s) far beyond all others, such as "
        f"{y[rows[0], channels[0]]:.6g} in row {rows[0]:,} of {names[channels[0]]}."
    )
    cleaned = data.y.copy()
    cleaned[rows, channels] = np.nan
    return Trajectories(cleaned, data.u, data.lengths)


def from_rest(data: Trajectories) -> Trajectories:
    """Gives step tests a history. A step in their first rows would only serve to start a run, and
    the model would never see the response to it."""
    if not data.channels[1] or data.lengths.min() < 2:
        return data
    place = np.arange(len(data.u)) - data.starts.repeat(data.lengths)
    changes = np.flatnonzero((data.u[1:] != data.u[:-1]).any(axis=1) & (place[1:] > 0)) + 1
    is_stepped = 0 < len(changes) <= 2 * len(data.lengths)
    if not is_stepped or np.median(place[changes]) >= LEAD_ROWS:
        return data
    note("These look like step tests, so the plant is taken to be at rest before each.")
    y, u = [], []
    for start, end in zip(data.starts, data.ends, strict=True):
        step = changes[(changes > start) & (changes < end)][:1]
        rest = data.filled_y[start : step[0] if len(step) else start + 1].mean(axis=0)
        y += [np.tile(rest, (LEAD_ROWS * len(step), 1)), data.y[start:end]]
        u += [np.tile(data.u[start], (LEAD_ROWS * len(step), 1)), data.u[start:end]]
    lengths = data.lengths + np.array([len(each) for each in y[::2]])
    return Trajectories(np.vstack(y), np.vstack(u), lengths)


def screened(data: Trajectories, output_names: list[str]) -> Trajectories:
    return from_rest(without_spikes(data, output_names))


def note_idle_inputs(data: Trajectories, names: list[str]) -> None:
    low, high = data.limits[:, data.channels[0] :]
    if idle := [name for name, is_idle in zip(names, low == high, strict=True) if is_idle]:
        note(f"{', '.join(idle)} never changed, so the model cannot know the effect of a change.")
    if (moving := np.flatnonzero(low < high)).size > 1 and len(data.u) > 2 * len(moving):
        u = at_most(data.u, _MOST_ROWS)[:, moving] - data.scalings[1].mean[moving]
        left = np.square(np.diag(np.linalg.qr(u, "r"))) / (np.square(u).sum(axis=0) + 1e-300)
        if left.min() < _REPEATED:
            note(
                f"{names[moving[np.argmin(left)]]} only repeats other inputs, so the model cannot "
                "tell their effects apart. Log them moving on their own, or leave it out."
            )
