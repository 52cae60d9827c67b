"""What is known ahead about a single time step: its calendar, covariates and their averages."""

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.plans.rows import Scaling
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar, harmonics
from fastcast.support.checks import Array

# Time constants of the covariates' averages, in seasons: buildings answer weather with a delay.
_SMOOTHING = (0.06, 0.25, 1, 3)
_MEMORY = 4
_MOST_SMOOTHED = 8
_MOST_PROFILES = 8


def channel_scaling(panel: Panel) -> Scaling:
    """The mean and deviation of each channel's history."""
    history = panel.values.take(panel.history_rows, axis=1)
    mean, deviation = np.nanmean(history, axis=1), np.nanstd(history, axis=1)
    return Scaling(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))


@record("drivers")
class Drivers:
    """
    Attributes:
        is_switch: For each known covariate, whether it takes only two values, as holidays do.
    """

    calendar: Calendar
    scaling: Scaling
    is_switch: Array

    def __post_init__(self) -> None:
        expect(self.is_switch.shape == self.scaling.mean.shape, "the drivers do not fit")

    @classmethod
    def learn(cls, panel: Panel, calendar: Calendar) -> "Drivers":
        known, all_channels = panel.known, channel_scaling(panel)
        low, high = (each.reduce(known, axis=1, keepdims=True) for each in (np.fmin, np.fmax))
        is_switch = ((known > low) & (known < high)).sum(axis=1) == 0
        # By its deviation, a rare switch would dwarf every other input.
        spans, deviation = (high - low)[:, 0], all_channels.scale[panel.n_past :]
        scale = np.where(is_switch & (spans > 0), spans / 2, deviation)
        return cls(calendar, Scaling(all_channels.mean[panel.n_past :], scale), is_switch)

    @property
    def _time_constants(self) -> list[float]:
        season = max(self.calendar.season, 4)
        return [share * season for share in _SMOOTHING if share * season > 0.7]

    @property
    def memory(self) -> int:
        """How many earlier rows a step's drivers depend on."""
        return int(_MEMORY * self._time_constants[-1]) if len(self.is_switch) else 0

    def of(self, panel: Panel) -> "DriverRows":
        rows = np.arange(panel.values.shape[1])
        phases = self.calendar.phases(panel.ticks_of(rows)) if self.calendar.cycles else {}
        mean, scale = self.scaling.mean[:, None], self.scaling.scale[:, None]
        known = np.nan_to_num((panel.known - mean) / scale)
        inputs, switches = [known], [np.ones((1, len(rows)))]
        profile = np.zeros((0, len(rows)))
        for cycle, phase in phases.items():
            if cycle == "week":
                day = np.rint(phase * 7)
                inputs += [(day == np.arange(7)[:, None]) - 1 / 7, 2.0 * (day >= 5)[None] - 4 / 7]
                switches.append(day == np.array([[5], [6]]) if "day" in phases else known[:0])
                continue
            is_shortest = cycle == self.calendar.cycles[0]
            count = min(3 if is_shortest else 2, max(1, self.calendar.season // 2))
            waves = harmonics(phase, count) / np.repeat(np.arange(1, count + 1), 2)[:, None] ** 0.5
            inputs.append(waves * (2.8 if is_shortest else 1))
            if is_shortest:
                profile = 2 * harmonics(phase, min(15, max(1, self.calendar.season // 2)))
            elif "day" in phases:
                switches.append(0.7 * waves[:2])
        switches.append(known[self.is_switch] / 2)
        measurements_first = known[np.argsort(self.is_switch, kind="stable")]
        inputs += self._averages(panel, measurements_first[:_MOST_SMOOTHED])
        return DriverRows(np.vstack(inputs).T, profile.T, np.vstack(switches)[:_MOST_PROFILES].T)

    def _averages(self, panel: Panel, known: Array) -> list[Array]:
        """Exponential averages that start `memory` rows back, or where their series does."""
        if not len(known):
            return []
        rows, averages = np.arange(known.shape[1]), []
        back = np.maximum(rows - self.memory, panel.starts[panel.series_of(rows)])
        for decay in np.exp(-1 / np.array(self._time_constants)):
            endless = pd.DataFrame(known.T).ewm(alpha=1 - decay, adjust=False).mean().to_numpy().T
            fading = decay ** np.arange(self.memory + 1)
            averages.append(endless - fading[rows - back] * (endless - known)[:, back])
        return averages


class DriverRows:
    """`inputs` feed the feature map. Beside it, each switch gets a fine profile of its own over
    the shortest cycle, which random nodes would blur."""

    def __init__(self, inputs: Array, profile: Array, switches: Array) -> None:
        self.inputs = np.ascontiguousarray(inputs)
        self.profile = np.ascontiguousarray(profile)
        self.switches = np.ascontiguousarray(switches)

    def profiles(self, rows: Array | slice) -> Array:
        """Each switch times each wave, after a zero that keeps the block from being empty."""
        products = self.switches[rows][:, :, None] * self.profile[rows][:, None]
        return np.hstack([np.zeros((len(products), 1)), products.reshape(len(products), -1)])
