"""How the members' quantiles become those of the ensemble."""

from typing import NamedTuple

from fastcast.support.checks import Array


class Blend(NamedTuple):
    """A quantile is mean + widening * (spread + apart_gain * apart), or the floor if that is more.

    The spread is the weighted mean of the bands and of each part's distance from its center. Where
    a part is NaN, the others share its weight; where all are, the spread is the bands. A band that
    is NaN counts as zero. Arrays are (targets, origins, horizon), after any axis of quantiles.

    Attributes:
        parts: The weight, the quantiles and the center of each member.
        apart_gains: One for each quantile.
    """

    parts: list[tuple[float, Array, Array]]
    bands: Array | None
    band_weight: float
    apart: Array | None
    apart_gains: Array
    widening: Array
    mean: Array
    floor: Array
