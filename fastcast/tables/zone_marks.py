"""The zone names that tell apart the two passes of a repeated hour, as in 02:00 (CEST).

Local stamps have no room for them, so a column of such stamps gains a column of its marks.
"""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.tables.cells import Text, present
from fastcast.tables.dates import RANGE_END, ZONE_HOURS
from fastcast.tables.names import marks_name

_RANGE_END = f"(?i){RANGE_END}"
_ZONE_MARK = rf"(?i)(?:^|[^a-z/])(?P<zone>{'|'.join(ZONE_HOURS)})\)?$"


def zone_marks(stamps: Text) -> Text:
    """The zone's name on each stamp, or on the start of each range. Null where there is none."""
    stamps = stamps if stamps.type == pa.string() else stamps.cast(pa.large_string())
    # A mark lengthens its stamp, so one stamp speaks for a column of equal lengths.
    shortest, longest = pc.min_max(pc.binary_length(stamps)).as_py().values()
    first = "".join(present(stamps)[:1].to_pylist())
    if shortest == longest and not re.search(_ZONE_MARK, re.sub(_RANGE_END, "", first)):
        return pa.nulls(len(stamps), pa.string())
    distinct = stamps.unique()
    found = pc.extract_regex(pc.replace_substring_regex(distinct, _RANGE_END, ""), _ZONE_MARK)
    return pc.struct_field(found, "zone").cast(pa.string()).take(pc.index_in(stamps, distinct))


def with_marks(
    table: pd.DataFrame, name: Hashable, stamps: Text, times: pd.DatetimeIndex
) -> pd.DataFrame:
    """Keeps the marks of a column that was parsed into `times`, if it is local and has any."""
    if times.tz or not len(present(marks := zone_marks(stamps))):
        return table
    return table.assign(**{marks_name(name): marks.to_pandas().array})


def marked_offsets(stamps: Text) -> Array | None:
    """Each stamp's offset from UTC, or NaT. None if no stamp has a mark."""
    if not len(present(marks := zone_marks(stamps))):
        return None
    names = pc.index_in(pc.ascii_lower(marks), pa.array(list(ZONE_HOURS)))
    hours = np.array([*ZONE_HOURS.values(), "NaT"], "m8[h]")
    return hours.astype("m8[ns]")[names.fill_null(-1).to_numpy()]
