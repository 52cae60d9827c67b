"""Dates in a stated format, ranges, and marks on the stamps near a clock change."""

import re

import pandas as pd
import pyarrow as pa
import pytest

from fastcast.tables.dates import parse_clocks, parse_dates
from tests.tables.samples import read


def parsed(*cells, **options):
    return [str(each) for each in parse_dates("t", pa.array(cells, pa.string()), **options)]


@pytest.mark.parametrize(
    "form, cell, expected",
    [
        ("%y-%m-%d", "24-01-02", "2024-01-02 00:00:00"),
        ("%d%m%Y", "01022024", "2024-02-01 00:00:00"),
        ("am %d.%m.%Y um %H", "am 01.02.2024 um 17", "2024-02-01 17:00:00"),
        ("%Y-%j", "2024-032", "2024-02-01 00:00:00"),
        ("%m/%d/%Y %H:%M", "01/02/2024 24:00", "2024-01-03 00:00:00"),
        ("%m/%d/%Y %H:%M", "11/02/2025 02:00 DST", "2025-11-02 02:00:00"),
        ("%d.%m.%Y %H:%M", "01.02.2024 01:00 - 01.02.2024 02:00", "2024-02-01 01:00:00"),
        ("%d/%b/%Y:%H:%M %z", "01/Feb/2024:17:30 +0100", "2024-02-01 17:30:00+01:00"),
    ],
)
def test_a_stated_format(form, cell, expected):
    assert parsed(cell, None, cell, date_format=form) == [expected, "NaT", expected]


def test_a_stated_format_keeps_the_zone_of_changing_offsets():
    cells = "24-03-31 01:00+01:00", "24-03-31 03:00+02:00"
    times = parse_dates("t", pa.array(cells), date_format="%y-%m-%d %H:%M%z")
    assert str(times.tz) == "Europe/Berlin"
    assert times[1] == pd.Timestamp("2024-03-31 01:00Z")


@pytest.mark.parametrize(
    "cells, form",
    [
        (["01/02/2024", "01/03/2024"], None),
        ([f"24-01-{day:02}" for day in range(1, 29)], None),
        (["2024-01-01", "the day after"], None),
        (["2024-01-01"], "%d.%m.%Y"),
        (["2024-01-01"], "%Q"),
        (["2024-01-01"], "%Y-%Y"),
        (["2024-01-01"], "yyyy-mm-dd"),
        (["3024-01-01"], "%Y-%m-%d"),
    ],
)
def test_a_refusal_names_date_format(cells, form):
    with pytest.raises(ValueError, match="date_format="):
        parsed(*cells, date_format=form)


@pytest.mark.parametrize(
    "clock",
    [
        *("02:00 DST", "02:00*", "02:00 B", "2A:00", "02B:00:00", "2:00 AM DST", "02:00 CEST"),
        *("02:00 (CEST)", "02:00 (CET/CEST)", "02:00 (CEST) - 26.10.2025 02:00 (CET)"),
        *("02:00 to 26.10.2025 03:00", "02:00\u201303:00"),
    ],
)
def test_marks_and_ranges_leave_the_local_start(clock):
    times = parsed("26.10.2025 01:00", f"26.10.2025 {clock}")
    assert times == ["2025-10-26 01:00:00", "2025-10-26 02:00:00"]


def test_a_bracketed_zone_on_every_stamp_is_their_offset():
    times = parsed("26.10.2025 02:00 (CEST)", "26.10.2025 02:00 (CET)")
    assert times == ["2025-10-26 02:00:00+02:00", "2025-10-26 02:00:00+01:00"]


def test_marked_hours():
    clocks = parse_clocks(["2A", "2b", "02X", "02:00 DST", "2*", "02:00-03:00", "2 - 3", "2 am"])
    assert set(pd.to_timedelta(clocks)) == {pd.Timedelta("2h")}


@pytest.mark.parametrize(
    "offset, minutes",
    [("GMT+100", 60), ("GMT+530", 330), ("-330", -210), ("+10", 600), ("UTC+5:45", 345)],
)
def test_an_offset_with_one_digit_of_hours(tmp_path, offset, minutes):
    stamp = read(tmp_path, f"time,x\n2025-01-06 10:00 {offset},1\n")["time"][0]
    assert stamp == pd.Timestamp("2025-01-06 10:00Z") - pd.Timedelta(minutes=minutes)


@pytest.mark.parametrize(
    "clock",
    ["13:00 AM", "37:00 PM", "24:00 PM", "13am", "10:00+01:75", "10:00 +2500", "15:00-16:00"],
)
def test_an_impossible_clock_or_offset_is_named(tmp_path, clock):
    with pytest.raises(ValueError, match=re.escape(f"has '2025-01-06 {clock}'")):
        read(tmp_path, f"time,x\n2025-01-06 {clock},1\n")


@pytest.mark.parametrize("clock, hour", [("12:00 AM", 0), ("12:00 PM", 12), ("13:00 PM", 13)])
def test_the_halves_of_the_day(tmp_path, clock, hour):
    assert read(tmp_path, f"time,x\n2025-01-06 {clock},1\n")["time"][0].hour == hour
