"""Making one row of all the rows in a bin."""

from dataclasses import replace

import numpy as np

from fastcast.series.ordering import Rows, sorted_rows
from fastcast.series.schema import Schema
from fastcast.series.time.bins import Placement


def resampled(schema: Schema, rows: Rows, placement: Placement) -> Rows:
    """`rows` have the ticks of their bins, and the schema's last channels.

    A target is missing in a bin whose values would misstate it: one that lacks rows for a sum, or
    the newest one, while its values have not reached its end.
    """
    bins = schema.bins
    assert bins
    if not (len(rows.ticks) and rows.channels):
        return rows
    order = np.lexsort((placement.ticks, rows.grouping.series))
    rows, placement = rows.take(order), placement.take(order)
    if bins.is_regular:
        # A reading that is given twice counts once, whereas events may share a time.
        own = Rows(rows.grouping, placement.ticks, rows.channels)
        merged = sorted_rows(replace(schema, axis=bins.row_axis), own)
        heads = own.distinct_heads()
        rows, placement = merged._replace(ticks=rows.ticks[heads]), placement.take(heads)
    # Bins on the wall clock come round again in a repeated hour.
    order = np.lexsort((rows.ticks, rows.grouping.series))
    rows, placement = rows.take(order), placement.take(order)
    heads = rows.distinct_heads()
    grouping, channels = rows.grouping.take(heads), []
    n_targets = len(rows.channels) - (len(schema.channel_names) - len(schema.targets))
    for at, values in enumerate(rows.channels):
        has_value = ~np.isnan(values)
        total = np.add.reduceat(np.where(has_value, values, 0), heads)
        count = np.add.reduceat(has_value, heads, dtype=np.int64)
        is_sum, is_known = at < n_targets and bins.how == "sum", count > 0
        if at < n_targets:
            shares = placement.share * has_value
            cover, share = (each.reduceat(shares, heads) for each in (np.add, np.maximum))
            newest = np.maximum.reduceat(np.arange(len(heads)) * is_known, grouping.heads)
            is_judged = np.full(len(heads), is_sum and bins.fullness == 1)
            is_judged[newest] |= ~np.logical_or.reduceat(placement.is_last & has_value, heads)[
                newest
            ]
            is_known &= bins.is_whole(cover, share) | ~is_judged
        channels.append(np.where(is_known, total / (1 if is_sum else np.maximum(count, 1)), np.nan))
    return Rows(grouping, rows.ticks[heads], channels)
