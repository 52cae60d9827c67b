"""What a fit remembers of how its table is written: units, UTC offsets and midnights."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.tables import write_table


def hourly(rows=240, start="2023-01-01 01:00", tz=None):
    time, count = pd.date_range(start, periods=rows, freq="h", tz=tz), np.arange(rows)
    return pd.DataFrame({"time": time, "load": 100.0 + count, "temp": count % 17 - 3.5})


def model(**options):
    return fc.Forecaster(3, target="load", model="seasonal_naive", **options)


def written(table, load="{} MW", temp="{} °C"):
    return table.assign(load=table["load"].map(load.format), temp=table["temp"].map(temp.format))


def through_file(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    return fc.read_table(folder / "t.csv")


def test_another_unit_is_refused(tmp_path):
    table = hourly()
    past, future = table[:-3], table[-3:]
    model(known="temp").fit(through_file(written(past), tmp_path)).save(tmp_path / "m.fastcast")
    fitted = fc.load(tmp_path / "m.fastcast")
    with pytest.raises(ValueError, match=r"'temp' of the future table is in '°F'.* on '°C'. Conv"):
        fitted.predict(future=through_file(written(future, temp="{} °F"), tmp_path))
    with pytest.raises(ValueError, match=r"'load' of the history is in 'kW'.* on 'MW'"):
        fitted.predict(written(past, load="{} kW"), future)
    with pytest.raises(ValueError, match=r"'load' of the update is in 'mW'.* on 'MW'"):
        fitted.update(written(future, load="{} mW"))
    expected = fitted.predict(past, future)
    for form in ("{}", "{}°C", "{}\u00a0℃"):
        forecast = fitted.predict(written(past, "{}MW", form), written(future, temp=form))
        pd.testing.assert_frame_equal(forecast, expected)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_score_files_refuses_another_unit(tmp_path, suffix):
    model().fit(written(hourly())).save(tmp_path / "m.fastcast")
    write_table(written(hourly(), load="{} kW"), tmp_path / f"t{suffix}")
    with pytest.raises(ValueError, match=r"'load'.* is in 'kW'.* on 'MW'"):
        fc.score_files(tmp_path / "m.fastcast", tmp_path / f"t{suffix}", tmp_path / "out")


@pytest.mark.parametrize("column", ["load", "temp"])
@pytest.mark.parametrize("row", [0, 230])
@pytest.mark.parametrize(
    "form, odd, units", [("{} m", "5 mm", "'m' and 'mm'"), ("${}", "5 €", r"'\$' and '€'")]
)
def test_mixed_units_are_refused(column, row, form, odd, units):
    table = written(hourly(), form, form)
    table.loc[row, column] = odd
    with pytest.raises(ValueError, match=f"'{column}' mixes the units {units}.* row {row + 1}"):
        model(observed="temp").fit(table)


def test_a_unit_after_bare_numbers_is_noted():
    fitted = model().fit(hourly())
    with pytest.warns(fc.DataWarning, match="'load' is in 'MW', but had no unit in the fit"):
        pd.testing.assert_frame_equal(fitted.predict(written(hourly())), fitted.predict())


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize(
    "zone, fit, later",
    [
        ("Europe/Berlin", "2023-03-10", "2023-04-01"),
        ("Europe/London", "2023-03-10", "2023-04-01"),
        ("Europe/London", "2023-10-10", "2023-11-01"),
    ],
)
def test_another_offset_asks_for_tz(tmp_path, zone, fit, later):
    past, later = (through_file(hourly(start=at, tz=zone), tmp_path) for at in (fit, later))
    fitted, asks = model(known="temp").fit(past), r"another UTC offset.*tz= \(--tz\)"
    in_old_offset = later.assign(time=later["time"].dt.tz_convert(past["time"].dt.tz))
    with pytest.warns(fc.DataWarning, match=asks):
        fitted.predict(later[:-3], in_old_offset[-3:])
    with pytest.warns(fc.DataWarning, match=asks):
        fitted.predict(in_old_offset[:-3], later[-3:])
    with pytest.warns(fc.DataWarning, match=asks):
        fitted.update(later)
    stated = model(known="temp", tz=zone).fit(past)
    assert stated.predict(later[:-3], later[-3:])["time"].tolist() == later["time"][-3:].tolist()


def test_a_wrongly_inferred_zone_asks_for_tz(tmp_path):
    # Tripoli's clocks went forward in 2013 in the same week as Berlin's, but never went back.
    table = hourly(24 * 300, "2013-02-01", "Africa/Tripoli")
    past = pd.concat([table[:1000], table[1800:2400]])
    with pytest.warns(fc.DataWarning, match="Filled"):
        fitted = model().fit(through_file(past, tmp_path))
    assert fitted.info()["tz"] == "Europe/Berlin"
    fitted.predict(through_file(table[3000:3400], tmp_path))
    with pytest.warns(fc.DataWarning, match="another UTC offset.*Europe/Berlin"):
        fitted.predict(through_file(table[-400:], tmp_path))


def test_offsets_of_no_zone_are_noted(tmp_path):
    table = pd.concat([hourly(tz=zone).astype({"time": str}) for zone in ("CET", "Asia/Tokyo")])
    with pytest.warns(fc.DataWarning, match="fit no time zone.*tz="):
        assert str(through_file(table, tmp_path)["time"].dt.tz) == "UTC"


@pytest.mark.filterwarnings("ignore:Read .* as 24")
@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
@pytest.mark.parametrize("size", [1, 2, 30])
@pytest.mark.parametrize("keeps_habit", [True, False])
def test_update_remembers_that_midnight_closes_the_day(tz, size, keeps_habit):
    table = hourly(299)
    is_midnight = table["time"].dt.hour == 0
    closing = table.assign(time=table["time"].mask(is_midnight, table["time"] - pd.Timedelta("1D")))
    fitted = model(tz=tz).fit(closing[:239])
    for start in range(239, 299, size):
        fitted.update((closing if keeps_habit else table)[start : start + size])
        stored = fitted.fitted_.history.targets[0]
        np.testing.assert_array_equal(stored, table["load"][: start + size][-len(stored) :])
