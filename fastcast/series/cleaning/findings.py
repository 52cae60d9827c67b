"""What cleaning found, as stretches of rows: for `check`, and summed up in notes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning.rules import Kind
from fastcast.series.covariates import MOST_LEVELS
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.notices import note

_NOTES = {
    Kind.missing: "Filled {:,} missing value{s}.",
    Kind.code: "Treated {:,} value{s} as missing: a code for no value.",
    Kind.spike: "Treated {:,} value{s} as missing: a spike unlike any other.",
    Kind.drop: "Treated {:,} value{s} as missing: a drop unlike any other.",
    Kind.stuck: "Treated {:,} value{s} as missing: a stuck meter.",
    Kind.dead: "Treated {:,} zero{s} as missing: a dead meter.",
    Kind.out_of_range: (
        "Held {:,} covariate value{s} near the range that the fit saw. A covariate that never "
        "varied in the fit has no effect."
    ),
    Kind.level_shift: "Followed {:,} lasting change{s} of level, by restating the rows before.",
    Kind.temporary_shift: "Restated {:,} value{s} at the usual level: a change that has ended.",
    Kind.flat: "Kept {:,} equal value{s}: a meter that has stood still for most of the history.",
    Kind.unprecedented: (
        "Kept {:,} value{s} far beyond all earlier ones, with no steady change of level. Check the "
        "meter before you rely on the forecast."
    ),
    Kind.unseen_combination: (
        "Guessed the effect of {:,} covariate value{s}: the fit saw that event only together with "
        "another, so the two share what it measured."
    ),
}
# `check` lists these, and `clean=False` leaves them as they are.
_OPTIONAL = set(_NOTES) - {Kind.missing, Kind.unseen_combination, Kind.flat, Kind.unprecedented}


class Findings(NamedTuple):
    """Each is of one kind, in one channel of one series, from row `begin` up to `end`."""

    channel: Array
    begin: Array
    end: Array
    kind: Array

    @classmethod
    def of(cls, schema: Schema, raw: Panel, kinds: Array | None, ahead: int = 0) -> "Findings":
        """In the last `ahead` rows of each series, only known covariates can be missing."""
        names, parts = schema.channel_names, [np.empty((4, 0), np.int64)]
        # A column of text has several channels, which are missing together.
        firsts = {names.index(name) for name in names}
        unseen = dict(_unseen_text(schema, raw))
        for channel, values in enumerate(raw.values):
            is_missing = np.isnan(values) if channel in firsts else np.zeros(len(values), bool)
            spare = ahead * (channel < raw.n_past)
            is_whole = np.count_nonzero(is_missing) <= spare * len(raw.ids)
            if kinds is None and is_whole and channel not in unseen:
                continue
            own = np.zeros(len(values), np.uint8) if kinds is None else kinds[channel].copy()
            own[is_missing] = Kind.missing
            own[unseen.get(channel, [])] = Kind.unseen_text
            own[(raw.ends[:, None] - np.arange(1, spare + 1)).ravel()] = 0
            is_head = np.append(True, own[1:] != own[:-1])
            is_head[raw.starts] = True
            heads = np.flatnonzero(is_head)
            stretches = np.array(
                [channel + 0 * heads, heads, np.append(heads[1:], len(own)), own[heads]]
            )
            parts.append(stretches[:, own[heads] > 0])
        found = np.hstack(parts)
        return cls(*found[:, np.argsort(found[1], kind="stable")])

    def with_rows(self, channel: int, rows: Array, kind: Kind) -> "Findings":
        more = channel + 0 * rows, rows, rows + 1, kind + 0 * rows
        return Findings(*map(np.append, self, more))

    def take(self, chosen: Array) -> "Findings":
        return Findings(*(each[chosen] for each in self))

    def note(self, schema: Schema, panel: Panel) -> None:
        """One note for each kind. Unseen text has had its note when it was read."""
        found = self.take((self.kind != Kind.unseen_text) & ~self._are_empty_targets(panel))
        for kind in map(Kind, np.unique(found.kind)):
            own = found.take(found.kind == kind)
            count, place = (
                int((own.end - own.begin).sum()),
                schema.place(panel, own.channel[0], own.begin[0]),
            )
            hint = " check (fastcast check) lists them; clean=False (--no-clean) keeps them."
            text = _NOTES[kind].format(count, s="s" * (count > 1))
            note(f"{text} The first is in {place}.{hint * (kind in _OPTIONAL)}")

    def _are_empty_targets(self, panel: Panel) -> Array:
        """Nothing is filled in a series that has no value."""
        is_empty = (self.kind == Kind.missing) & (self.channel < panel.n_targets)
        if is_empty.any():
            empty = np.logical_and.reduceat(np.isnan(panel.targets), panel.starts, axis=1)
            is_empty[is_empty] = empty[
                self.channel[is_empty], panel.series_of(self.begin[is_empty])
            ]
        return is_empty


def _unseen_text(schema: Schema, panel: Panel) -> Iterator[tuple[int, Array]]:
    """The first channel of each column that holds text that the fit never saw, and those rows."""
    for each in (*schema.observed, *schema.known):
        if each.levels and len(each.levels) < MOST_LEVELS:
            channels = panel.values[own := schema.channels_of(each)]
            # Where blank is a level, the first channel tells whether the cell has any text.
            has_text = channels[0] if each.blank_is_level else 1
            if len(rows := np.flatnonzero(channels[each.blank_is_level :].sum(axis=0) < has_text)):
                yield own[0], rows
