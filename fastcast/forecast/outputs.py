"""The intervals and quantiles that a caller asks for, and the columns that hold them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcast.forecast.task import Forecast
from fastcast.support.checks import Array, real_number

Numbers = float | Sequence[float]


@dataclass(frozen=True)
class Outputs:
    """
    Attributes:
        levels: The percentages of central intervals.
        quantiles: Probabilities, in the order of their columns.
    """

    levels: tuple[float, ...] = ()
    quantiles: tuple[float, ...] = ()

    @classmethod
    def of(cls, level: Any, quantiles: Any) -> "Outputs":
        """From the arguments of these names, which are checked."""
        outputs = cls(_numbers(level, "level"), _numbers(quantiles, "each of quantiles"))
        if not all(1 <= each <= 99.9 for each in outputs.levels):
            raise ValueError(
                f"A level is a percentage from 1 to 99.9, such as 80 or 95, not {level}."
            )
        if strays := [each for each in outputs.quantiles if not 0 < each < 1]:
            raise ValueError(
                "A quantile is a probability strictly between 0 and 1, such as 0.05 or 0.5, "
                f"not {strays[0]:g}."
            )
        return outputs

    @property
    def probabilities(self) -> tuple[float, ...]:
        """What to ask of a model, in rising order."""
        return tuple(sorted({probability for _, probability in self._suffixes()}))

    def bounds(self, level: float) -> tuple[float, float]:
        return _rounded(0.5 - level / 200), _rounded(0.5 + level / 200)

    def names(self, targets: Sequence[Hashable]) -> list[Hashable]:
        """For each target its mean, its intervals, then its quantiles."""
        suffixes = [suffix for suffix, _ in self._suffixes()]
        return [name for each in targets for name in (each, *(f"{each}{s}" for s in suffixes))]

    def columns(
        self, targets: Sequence[Hashable], forecast: Forecast
    ) -> list[tuple[Hashable, Array]]:
        asked, columns = [probability for _, probability in self._suffixes()], []
        for target in range(len(targets)):
            columns.append(forecast.mean[target].ravel())
            for at, probability in enumerate(asked):
                values = self.quantile(forecast, target, probability)
                # The end of an interval can be a quantile too, but no two columns share memory.
                columns.append(values.copy() if probability in asked[:at] else values)
        return list(zip(self.names(targets), columns, strict=True))

    def quantile(self, forecast: Forecast, target: int, probability: float) -> Array:
        assert forecast.quantiles is not None
        return forecast.quantiles[self.probabilities.index(probability), target].ravel()

    def _suffixes(self) -> list[tuple[str, float]]:
        ends = [
            (f"_{side}_{level:g}", probability)
            for level in self.levels
            for side, probability in zip(("lo", "hi"), self.bounds(level), strict=True)
        ]
        return [*ends, *((f"_q{100 * each:.7g}", each) for each in self.quantiles)]


def _numbers(given: Any, name: str) -> tuple[float, ...]:
    listed = [] if given is None else np.ravel(np.asarray(given, object)).tolist()
    return tuple(dict.fromkeys(_rounded(real_number(each, name)) for each in listed))


def _rounded(number: float) -> float:
    """Drops rounding errors, so that 0.5 - 0.4 is the quantile 0.1."""
    return float(f"{number:.12g}")
