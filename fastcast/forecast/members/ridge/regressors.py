"""What is known ahead about a single time step: its calendar, covariates and their averages."""

import numpy as np

from fastcast.modelfile.registry import expect, record
from fastcast.plans.rows import Scaling
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar, harmonics
from fastcast.support.checks import Array

# Buildings answer the weather with a delay, so covariates are also averaged over these seasons.
_TIME_CONSTANTS = (0.06, 0.25, 1, 3)
# After so many time constants, an average has forgotten all but 2% of its start.
_MEMORY = 4
# A few covariates must hold their own among a dozen inputs of the calendar.
_KNOWN_GAIN = 2.5
# These carry a heat wave beyond the temperatures of a short history.
_HINGES = (0.0, 1.0)
# The course of a kind of series is drawn with so many sines and cosines.
_STATIC_WAVES = 8


def mean_and_deviation(values: Array) -> tuple[Array, Array]:
    """Of the finite values of each row, or 0 where it has none."""
    is_finite = np.isfinite(values)
    count = np.maximum(is_finite.sum(axis=1), 1)
    mean = np.where(is_finite, values, 0).sum(axis=1) / count
    excess = np.where(is_finite, values - mean[:, None], 0)
    return mean, np.sqrt(np.square(excess, out=excess).sum(axis=1) / count)


def channel_scaling(panel: Panel) -> Scaling:
    """The mean and deviation of each channel, or 0 and 1 where it has none."""
    mean, deviation = mean_and_deviation(panel.values)
    return Scaling(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))


@record("regressors")
class Regressors:
    """The inputs of the response.

    Attributes:
        is_switch: For each known covariate, whether it takes only two values, as holidays do.
        time_constants, memory: Of the covariates' exponential averages, in rows.
        most_averaged, most_profiles: Limits on the covariates that get averages, and on the
            switches that get a profile.
        harmonics: How many of the shortest cycle, of each longer one, and in a profile.
        gains: Of the shortest cycle's waves, of a profile's, and of the year as a switch.
        known_gain: Of the covariates, among the inputs of the feature map.
        hinges: Random features level off, so the covariates also act through straight lines that
            begin at these numbers of deviations above and below their means. The `hinge_gain`
            lowers their penalty.
    """

    calendar: Calendar
    scaling: Scaling
    is_switch: Array
    time_constants: tuple[float, ...]
    memory: int
    most_averaged: int = 8
    most_profiles: int = 8
    harmonics: tuple[int, int, int] = (3, 2, 15)
    gains: tuple[float, float, float] = (2.8, 2, 0.7)
    known_gain: float = 1.0
    hinges: tuple[float, ...] = ()
    hinge_gain: float = 3.0

    def __post_init__(self) -> None:
        expect(self.is_switch.shape == self.scaling.mean.shape, "the regressors do not fit")
        expect(self.memory >= 0 and min(self.time_constants, default=1) > 0, "impossible averages")

    @classmethod
    def learn(cls, panel: Panel, calendar: Calendar) -> "Regressors":
        known, channels = panel.known, channel_scaling(panel)
        low, high = (each.reduce(known, axis=1, keepdims=True) for each in (np.fmin, np.fmax))
        is_switch = ((known > low) & (known < high)).sum(axis=1) == 0
        # Scaled by its deviation, a rare switch would dwarf every other input.
        spans, deviation = (high - low)[:, 0], channels.scale[panel.n_past :]
        scale = np.where(is_switch & (spans > 0), spans / 2, deviation)
        rows = (share * max(calendar.season, 4) for share in _TIME_CONSTANTS)
        constants = tuple(each for each in rows if each > 0.7 and len(known))
        memory = int(_MEMORY * max(constants, default=0))
        scaling = Scaling(channels.mean[panel.n_past :], scale)
        return cls(
            calendar, scaling, is_switch, constants, memory, known_gain=_KNOWN_GAIN, hinges=_HINGES
        )

    def covariates(self, panel: Panel) -> Array:
        """(channels, rows): the known covariates, scaled, and then their averages."""
        mean, scale = self.scaling.mean[:, None], self.scaling.scale[:, None]
        known = np.nan_to_num((panel.known - mean) / scale)
        if not len(known):
            return known
        measurements_first = known[np.argsort(self.is_switch, kind="stable")]
        return np.vstack([known, *self._averages(panel, measurements_first[: self.most_averaged])])

    def at(self, panel: Panel, covariates: Array, rows: Array) -> tuple[Array, Array]:
        """Two matrices with a row for each of `rows`: the inputs of the feature map; and what
        random features would blur: the hinges, and each switch times a fine profile over the
        shortest cycle."""
        calendar, most = self.calendar, max(1, self.calendar.season // 2)
        phases = calendar.phases(panel.ticks_of(rows)) if calendar.cycles else {}
        known, averages = np.split(covariates[:, rows], [len(self.is_switch)])
        inputs, switches, profile = [self.known_gain * known], [np.ones((1, len(rows)))], known[:0]
        weekend = switches[:1]
        for cycle, phase in phases.items():
            if cycle == "week":
                day = np.rint(phase * 7)
                weekend.append((day >= 5)[None])
                inputs += [(day == np.arange(7)[:, None]) - 1 / 7, 2.0 * (day >= 5)[None] - 4 / 7]
                switches.append(day == np.array([[5], [6]]) if "day" in phases else known[:0])
                continue
            is_shortest = cycle == calendar.cycles[0]
            count = min(self.harmonics[not is_shortest], most)
            waves = harmonics(phase, count) / np.repeat(np.arange(1, count + 1), 2)[:, None] ** 0.5
            inputs.append(waves * (self.gains[0] if is_shortest else 1))
            if is_shortest:
                profile = self.gains[1] * harmonics(phase, min(self.harmonics[2], most))
            elif "day" in phases:
                switches.append(self.gains[2] * waves[:2])
        switches.append(known[self.is_switch] / 2)
        pairs = [(np.vstack(switches)[: self.most_profiles], profile)]
        if panel.static is not None:
            static = panel.static_at(rows).T
            inputs.append(self.known_gain * static)
            # Each kind of series has a course of its own, and one more for its weekends.
            kinds = np.vstack([static[: self.most_profiles] * each for each in weekend])
            pairs.append((kinds, np.vstack([weekend[0], profile[:_STATIC_WAVES]])))
        lines = [np.maximum(side * known - at, 0) for at in self.hinges for side in (1, -1)]
        gain = np.full((1, 1), self.hinge_gain)
        lines = [(gain, each) for each in [*lines, averages / 2]] if lines else []
        return np.vstack([*inputs, averages]).T, _products([*lines, *pairs], len(rows)).T

    def _averages(self, panel: Panel, known: Array) -> list[Array]:
        """Exponential averages that start `memory` rows back, or where their series does."""
        rows, averages = np.arange(panel.n_rows), []
        age = rows - np.repeat(panel.starts, panel.lengths)
        reach = np.minimum(age, self.memory)
        for decay in np.exp(-1 / np.array(self.time_constants)):
            # A scan by doubling: after each pass, every row has averaged twice as many rows.
            endless, span = (1 - decay) * known, 1
            while span < panel.lengths.max() and decay**span > 1e-17:
                endless[:, span:] += endless[:, :-span] * ((age[span:] >= span) * decay**span)
                span *= 2
            fading = (decay ** np.arange(reach.max() + 1))[reach]
            averages.append(endless - fading * (endless - known).take(rows - reach, axis=1))
        return averages


def _products(pairs: list[tuple[Array, Array]], columns: int) -> Array:
    """Each row of a pair's first matrix times each row of its second. A first row of zeros keeps
    the result from being empty."""
    ends = np.cumsum([1, *(len(first) * len(second) for first, second in pairs)])
    result = np.empty((ends[-1], columns))
    result[0] = 0
    for (first, second), begin, end in zip(pairs, ends, ends[1:], strict=False):
        out = result[begin:end].reshape(len(first), len(second), columns)
        np.multiply(first[:, None], second, out=out)
    return result
