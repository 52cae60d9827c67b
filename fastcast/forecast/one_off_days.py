"""Forecasting from a new level that may yet prove to be one odd day, such as a holiday."""

import numpy as np

from fastcast.forecast.task import Forecast
from fastcast.series.cleaning.cleaner import Cleaned
from fastcast.series.time.axis import DAY, TimeAxis

# A change that begins before people are up can be a holiday.
_LATEST_ONSET = DAY // 4
# A larger rise is a change of unit or of meter.
_LARGEST_GAIN = 4
# Holidays far outnumber the lasting changes that begin at night, so the new level gets this share.
_LASTING_SHARE = 0.1
# Quantiles so far from the median cover both levels.
_COVERING_DISTANCE = 0.4


def allow_for_one_off_days(
    forecast: Forecast, cleaned: Cleaned, axis: TimeAxis, probabilities: tuple[float, ...]
) -> None:
    """Changes the forecasts from the end of each cleaned series in place. Until a change of level
    has outlasted the day that it began with, later days are mostly expected at the old level."""
    if not axis.is_dated or axis.duration >= DAY:
        return
    panel, horizon = cleaned.panel, forecast.mean.shape[-1]
    side = (np.array(probabilities)[:, None] - 0.5) / _COVERING_DISTANCE
    for target, series, shift in cleaned.shifts:
        rows = np.arange(panel.starts[series] + shift.row, panel.ends[series])
        newest = rows[~np.isnan(panel.targets[target, rows])].max(initial=rows[0])
        onset, last, *ahead = axis.local(panel.ticks_of(np.r_[rows[0], newest, rows[-horizon:]]))
        # The row at midnight proves nothing: where stamps end their steps, it closes the day.
        midnight = onset - onset % DAY + DAY
        if onset % DAY > _LATEST_ONSET or last > midnight or shift.gain > _LARGEST_GAIN:
            continue
        is_later = np.array(ahead) >= midnight
        for values, reach in (forecast.mean, 0), (forecast.quantiles, side.clip(-1, 1)):
            if values is not None:
                new = values[..., target, series, :]
                old = np.where(new >= 0, np.maximum(shift.undone(new), 0), shift.undone(new))
                mixed = old + _LASTING_SHARE * (new - old)
                edge = np.where(reach < 0, np.minimum(old, new), np.maximum(old, new))
                np.copyto(new, mixed + np.abs(reach) * (edge - mixed), where=is_later)
