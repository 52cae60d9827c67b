"""The kinds of fault, and the thresholds that tell them from real events.

Nothing is a fault for being large. It must be unlike what the same series does at other times: far
beyond its next largest jumps, or its next longest runs.
"""

from enum import IntEnum
from functools import cached_property

import numpy as np

from fastcast.modelfile.registry import record
from fastcast.support.checks import Array


class Kind(IntEnum):
    none = 0
    missing = 1
    code = 2
    spike = 3
    drop = 4
    stuck = 5
    dead = 6
    out_of_range = 7
    level_shift = 8
    temporary_shift = 9
    unseen_text = 10
    unseen_combination = 11
    flat = 12
    unprecedented = 13


# What loggers write for "no value": all nines, and the limits of integer types.
_CODES = (
    *(10.0**digits - 1 + fraction for digits in range(3, 11) for fraction in (0, 0.9, 0.99)),
    *(2.0**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)),
)


@record("cleaning_rules")
class Rules:
    """
    Attributes:
        codes: These values, of either sign, are codes where they lie apart from all others, by
            `code_gap` times the others' range. So are `negative_codes`, and any beyond `huge`.
        fewest_rows: With fewer rows to compare with, only codes are found.
        rank, rank_share: A series' own measure is its jump of this rank, or at this share of its
            rows. Up to half as many spikes can therefore be faults; more are its nature.
        jump_factor: A jump of so many measures is a fault or a change of level.
        zero_factor, rare_zeros: A drop to exactly zero needs only this factor, if the series is
            otherwise positive and less than this share of it is zero.
        spiky_ratio, spiky_factor: A series whose measure is so many times its usual jump, as for
            prices and floods, needs this factor.
        garbage_factor: A jump of so many measures is not believed until it outlasts a spike.
        least_spread: A jump must also be this many standard deviations of the series.
        confirming_rows: So many rows at a new level make it real.
        longest_spike: In rows, or a quarter of a season if that is more.
        shortest_run, run_rank, run_factor: A run of equal values is stuck if it has so many rows,
            and is this many times as long as the run of this rank.
        most_repeats, fewest_active: That holds only where other values repeat at most this often,
            and at least this share are not zero: not for counts or intermittent sales.
        fade: Zeros after a season below this share of the usual size are a fading, not a death.
        event_factor: A known covariate that moves by so many times its mean change explains a jump.
        step_factor: The largest jump needs only this factor to be tried as a change of level, if
            more rows follow it than a spike has.
        least_jump: A jump of less than so many mean ones is never examined.
        steadiness: The rows after a change of level stay within this share of it.
        modest_factor: A modest step is a contrast between the means of a few rows, so many times
            the series' usual large one.
        most_steps: A series with more contrasts of half that size has them by nature.
        modest_sizes: The least and the largest modest step, over the lower of its levels.
        doubts_steps: Whether a slight step is left alone if its rows repeat the last season, or if
            it is at most a season old and looks like an odd day.
        trusts_clear_steps: Whether a modest step is followed at any hour, if it is many times the
            noise and holds its size.
        spares_switches: Whether a covariate's zeros are kept where they show that it is off.
        range_margin: A covariate is held within this share of its range beyond what the fit saw.
    """

    codes: tuple[float, ...] = tuple(round(each, 2) for each in _CODES)
    negative_codes: tuple[float, ...] = (-99.0, -99.9, -99.99)
    huge: float = 1e30
    code_gap: float = 0.5
    fewest_rows: int = 16
    rank: int = 7
    rank_share: float = 0.002
    jump_factor: float = 4.0
    zero_factor: float = 1.5
    rare_zeros: float = 0.03
    spiky_ratio: float = 10.0
    spiky_factor: float = 12.0
    garbage_factor: float = 50.0
    least_spread: float = 0.75
    confirming_rows: int = 3
    longest_spike: int = 6
    shortest_run: int = 6
    run_rank: int = 4
    run_factor: float = 3.0
    most_repeats: float = 0.15
    fewest_active: float = 0.35
    fade: float = 0.3
    event_factor: float = 8.0
    step_factor: float = 2.0
    least_jump: float = 6.0
    steadiness: float = 0.35
    range_margin: float = 0.15
    modest_factor: float = 4.0
    most_steps: int = 6
    modest_sizes: tuple[float, float] = (0.05, 5.0)
    doubts_steps: bool = False
    trusts_clear_steps: bool = False
    spares_switches: bool = False

    @cached_property
    def all_codes(self) -> Array:
        """Sorted, with both signs."""
        return np.sort([*self.codes, *np.negative(self.codes), *self.negative_codes])

    @cached_property
    def least_code(self) -> float:
        """No value from zero up to this one rounds to a code."""
        return min([self.huge / 2, *(self.all_codes[self.all_codes >= 0] - 1).tolist()])
