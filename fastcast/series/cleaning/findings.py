"""What cleaning found, as stretches of rows: for `check`, and summed up in notes."""

from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning.rules import Kind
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
}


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
        for channel, values in enumerate(raw.values):
            is_missing = np.isnan(values) if channel in firsts else np.zeros(len(values), bool)
            spare = ahead * (channel < raw.n_past)
            if kinds is None and np.count_nonzero(is_missing) <= spare * len(raw.ids):
                continue
            own = np.where(is_missing, Kind.missing, 0 if kinds is None else kinds[channel])
            own[(raw.ends[:, None] - np.arange(1, spare + 1)).ravel()] = 0
            is_head = np.diff(own, prepend=-1) != 0
            is_head[raw.starts] = True
            heads = np.flatnonzero(is_head)
            stretches = np.array(
                [channel + 0 * heads, heads, np.append(heads[1:], len(own)), own[heads]]
            )
            parts.append(stretches[:, own[heads] > 0])
        found = np.hstack(parts)
        return cls(*found[:, np.argsort(found[1], kind="stable")])

    def take(self, chosen: Array) -> "Findings":
        return Findings(*(each[chosen] for each in self))

    def note(self, schema: Schema, panel: Panel) -> None:
        """One note for each kind."""
        for kind in map(Kind, np.unique(self.kind)):
            own = self.take(self.kind == kind)
            count, place = (
                int((own.end - own.begin).sum()),
                schema.place(panel, own.channel[0], own.begin[0]),
            )
            hint = (
                ""
                if kind == Kind.missing
                else " check (fastcast check) lists them; clean=False (--no-clean) keeps them."
            )
            text = _NOTES[kind].format(count, s="s" * (count > 1))
            note(f"{text} The first is in {place}.{hint}")
