"""A zone's name places a stamp of the repeated hour, whatever the order of the rows."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.support import history_of

GERMAN = {"CEST": " MESZ", "CET": " MEZ"}
# The zone, the mark for a zone's name, and whether all stamps have it.
MARKS = {
    "brackets": ("Europe/Berlin", " ({})".format, False),
    "bare": ("Europe/Berlin", " {}".format, False),
    "german": ("Europe/Berlin", GERMAN.get, False),
    "british": ("Europe/London", " {}".format, False),
    "everywhere": ("Europe/Berlin", " {}".format, True),
}


def shuffled(style, separate):
    zone, mark, is_everywhere = MARKS[style]
    time = pd.date_range("2025-10-23", "2025-10-29", freq="15min", tz=zone)
    is_marked = time.tz_localize(None).duplicated(keep=False) | is_everywhere
    day = time.strftime("%d.%m.%Y")
    clock = time.strftime("%H:%M") + np.where(is_marked, time.strftime("%Z").map(mark), "")
    columns = {"day": day, "clock": clock} if separate else {"stamp": day + " " + clock}
    table = pd.DataFrame(columns | {"load": 1000.0 + np.arange(len(time))})
    forecaster = fc.Forecaster(96, target="load", time=list(columns), tz=zone)
    return table.sample(frac=1, random_state=0), forecaster.set_params(model="seasonal_naive")


@pytest.mark.parametrize("style", MARKS)
@pytest.mark.parametrize("separate", [False, True])
def test_marked_stamps_are_placed_in_any_order(tmp_path, style, separate):
    table, forecaster = shuffled(style, separate)
    table.to_csv(tmp_path / "t.csv", index=False)
    for each in (table, fc.read_table(tmp_path / "t.csv")):
        assert (np.diff(history_of(forecaster.fit(each), each).targets[0]) == 1).all()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("options", [{}, {"date_format": "%d.%m.%Y %H:%M"}])
def test_scoring_keeps_the_marks(tmp_path, name, options):
    table, forecaster = shuffled("brackets", False)
    # The series ends in the second pass, whose rows come first.
    table = table[table["load"] < 1000 + 3 * 96 + 14]
    table = table.sort_values("load", key=lambda load: load.where(load < 1300, load - 4.5))
    (table.to_csv if name == "t.csv" else table.to_parquet)(tmp_path / name, index=False)
    forecaster.set_params(horizon=1).fit(table)
    fc.score_files(forecaster, tmp_path / name, tmp_path / "out.parquet", **options)
    scores = pd.read_parquet(tmp_path / "out.parquet")
    assert scores["load"].tolist() == forecaster.predict()["load"].tolist()
    assert scores.iloc[:, 0].tolist() == [pd.Timestamp("2025-10-26 02:30")]


def test_an_offset_on_the_clock_counts():
    time = pd.date_range("2025-06-01", periods=72, freq="h", tz="UTC")
    table = pd.DataFrame({"day": time.date, "clock": time.strftime("%H:%M (UTC)"), "load": 1.0})
    forecaster = fc.Forecaster(1, target="load", time=["day", "clock"], tz="Europe/Berlin")
    assert forecaster.fit(table).predict()["day"][0] == pd.Timestamp("2025-06-04", tz="UTC")
