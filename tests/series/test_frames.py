"""pandas, Polars and Arrow tables go in, and the same kind comes out."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcast as fc
from tests.support import load_table, meters, run_python


def chunked(table):
    whole = pa.Table.from_pandas(table, preserve_index=False)
    return pa.concat_tables([whole[:3], whole[3:]])


KINDS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": chunked}
EVERY_KIND = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)


def in_pandas(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


def type_of(frame, name):
    return frame[name].type if isinstance(frame, pa.Table) else frame[name].dtype


def linear(**options):
    return fc.Forecaster(4, **{"target": "load", "model": "linear"} | options)


@EVERY_KIND
@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_every_kind_gives_the_same_numbers(convert, rng):
    table = meters(2).assign(
        tariff=pd.Categorical(rng.choice(["day", "night"], 800)),
        event=np.where(rng.random(800) < 0.1, "match", None),
        promo=pd.array(rng.choice([True, False, None], 800), "boolean"),
        count=pd.array(rng.choice([1, 2, None], 800), "Int32"),
    )
    table["time"] = table["time"].dt.tz_localize("Europe/Berlin")
    table.loc[390, "load"] = np.nan
    is_past = table["time"] < table["time"][396]

    def results(convert):
        forecaster = linear(id="meter", observed=["promo", "count"], known=["tariff", "event"])
        past, future = convert(table[is_past]), convert(table[~is_past])
        test = fc.backtest(forecaster, convert(table), 384, refit="update", level=80)
        forecast = forecaster.fit(past).predict(past, future, quantiles=0.5)
        assert len(test.plot().axes) == 3
        assert len(forecaster.plot(forecast, past).axes) == 2
        by = test.metrics_by("series", "cutoff")
        return forecast, forecaster.make_future(), test.forecasts, test.metrics, by

    for actual, expected in zip(results(convert), results(pd.DataFrame), strict=True):
        assert type(actual) is type(convert(table))
        actual = in_pandas(actual)
        if "status" in expected and convert is pl.from_pandas:
            # Polars hands over only the categories that occur.
            actual["status"] = actual["status"].cat.set_categories(
                expected["status"].cat.categories
            )
        # A blank is an object in pandas, and typed as text elsewhere.
        for name in expected.columns.intersection(["tariff", "event"]):
            expected[name] = expected[name].astype(actual[name].dtype)
        pd.testing.assert_frame_equal(actual, expected)


def in_polars(name, dtype):
    return lambda table: pl.from_pandas(table).cast({name: dtype})


def in_arrow(name, kind):
    def convert(table):
        table = chunked(table)
        values = table[name].dictionary_encode() if pa.types.is_dictionary(kind) else table[name]
        return table.drop(name).append_column(name, values.cast(kind))

    return convert


TYPED = {
    "pandas category": lambda t: t.astype({"meter": pd.CategoricalDtype(["9", "2", "1"], True)}),
    "pandas string": lambda t: t.astype({"meter": "string[pyarrow]"}),
    "pandas Arrow string": lambda t: t.astype({"meter": pd.ArrowDtype(pa.string())}),
    "pandas Int16": lambda t: t.astype({"meter": "Int16"}),
    "pandas seconds": lambda t: t.astype({"time": "M8[s]"}),
    "polars Categorical": in_polars("meter", pl.Categorical),
    "polars Enum": in_polars("meter", pl.Enum(["9", "2", "1"])),
    "polars UInt8": in_polars("meter", pl.UInt8),
    "polars Date": in_polars("time", pl.Date),
    "polars zone": in_polars("time", pl.Datetime("ms", "Asia/Tokyo")),
    "arrow dictionary": in_arrow("meter", pa.dictionary(pa.int8(), pa.string())),
    "arrow large_string": in_arrow("meter", pa.large_string()),
    "arrow int32": in_arrow("meter", pa.int32()),
    "arrow date32": in_arrow("time", pa.date32()),
    "arrow offset": in_arrow("time", pa.timestamp("s", "+02:00")),
}


@pytest.mark.parametrize("convert", TYPED.values(), ids=TYPED)
def test_the_types_of_the_keys_survive(convert, tmp_path):
    table = convert(pd.concat([load_table(120, "D").assign(meter=label) for label in "21"]))
    linear(id="meter").fit(table).save(tmp_path / "model")
    forecaster, test = fc.load(tmp_path / "model"), fc.backtest(linear(id="meter"), table)
    for result in (forecaster.predict(), forecaster.predict(table), test.forecasts):
        for name in ("meter", "time"):
            assert type_of(result, name) == type_of(table, name)
    by = test.metrics_by("series", "cutoff")
    assert type_of(by, "meter") == type_of(table, "meter")
    assert type_of(by, "cutoff") == type_of(table, "time")
    forecast = in_pandas(forecaster.predict())
    assert list(forecast["meter"].astype(str)) == list("11112222")
    assert str(forecast["time"][0]).startswith("2023-05-02")


def test_the_kind_is_that_of_the_history_then_the_future_then_the_fit():
    table = meters(2)
    past, future = table.groupby("meter").head(396), table.groupby("meter").tail(4)
    forecaster = linear(id="meter", known="temperature").fit(pl.from_pandas(past).lazy())
    assert isinstance(forecaster.update(past[-2:]).make_future(), pl.DataFrame)
    assert forecaster.make_future()["temperature"].null_count() == 8
    assert isinstance(forecaster.predict(future=pa.record_batch(future)), pa.Table)
    assert isinstance(forecaster.predict(past, pl.from_pandas(future)), pd.DataFrame)


def test_a_file_fitted_on_polars_gives_pandas_where_polars_is_absent(tmp_path):
    linear(id="meter").fit(in_polars("meter", pl.Categorical)(meters(2))).save(tmp_path / "model")
    code = "import fastcast as fc; print(type(fc.load(sys.argv[1]).predict()))"
    assert "pandas" in run_python(code, tmp_path / "model", without=["polars"])


@EVERY_KIND
@pytest.mark.parametrize(
    "name, message", [("meter", "Row 6 has no 'meter'"), ("time", "Row 6 .* has no time")]
)
def test_a_null_key_is_named(convert, name, message):
    table = meters(2)
    table.loc[5, name] = None
    with pytest.raises(ValueError, match=message):
        linear(id="meter").fit(convert(table))


def test_a_date_and_a_time_of_day_beside_columns_that_are_not_read():
    table = pl.from_pandas(load_table(300)).with_columns(tags=[1, 2], blob=b"\xff", nothing=None)
    split = table.with_columns(pl.col("time").dt.date(), hour=pl.col("time").dt.time())
    expected = linear().fit(table).predict()
    actual = linear(time=["time", "hour"]).fit(split).predict()
    assert actual.rows() == expected.rows()


def test_arrow_views_are_read_as_text():
    views = pa.array(list(meters(2)["meter"]), pa.string_view())
    table = pa.table(meters(2).drop(columns="meter")).append_column("meter", views)
    ids = fc.backtest(linear(id="meter"), table).forecasts["meter"]
    assert ids.unique().to_pylist() == ["m000", "m001"]


def test_a_pandas_index_can_hold_both_keys():
    table = meters(2)
    indexed = table.set_index(["meter", "time"])
    pd.testing.assert_frame_equal(*(linear(id="meter").fit(t).predict() for t in (indexed, table)))
