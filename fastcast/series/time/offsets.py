"""Noticing that the clocks have changed in a way that the fit could not know of."""

import numpy as np
import pandas as pd

from fastcast.series.time.axis import TimeAxis
from fastcast.support.notices import note

# Clocks change by no more than this. A larger difference is only another way to write the times.
_CLOCK_CHANGE = pd.Timedelta(1, "h")
# An offset lasts for months, so a sample of the rows finds it.
_SAMPLE_ROWS = 256


def note_other_offset(times: pd.Index, axis: TimeAxis, where: str) -> None:
    """For an axis whose zone was taken from the stamps of the fit, and not stated."""
    zone = getattr(times, "tz", None)
    if zone is None or axis.zone is None or str(zone) == axis.zone:
        return
    if str(zone) == "UTC" and not axis.zone.startswith("UTC"):
        return
    spread = np.arange(0, len(times), max(1, len(times) // _SAMPLE_ROWS))
    sample = times[np.append(spread, [times.argmin(), times.argmax()])]
    fitted = sample.tz_convert(axis.zone)
    shifts = abs(sample.tz_localize(None) - fitted.tz_localize(None))
    if (differs := (shifts > pd.Timedelta(0)) & (shifts <= _CLOCK_CHANGE)).any():
        at = np.argmax(differs)
        note(
            f"The times have another UTC offset than the model's clock, {axis.zone}, which the "
            f"fit took from its stamps. {sample[at]} in {where} is {fitted[at]:%H:%M} to the "
            "model, so daily patterns come early or late if the clocks have changed. Fit again "
            "with tz= (--tz), such as 'Europe/Paris'."
        )
