"""Static columns: reading them, and what the members, the joins and the totals do with them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcast as fc
from tests.support import tiny_transformer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SATURDAY = pd.Timestamp("2024-02-10")


def fleet(count=18, first=0, days=41):
    """By day, offices use twice as much on weekdays, and homes at weekends."""
    rng, tables = np.random.default_rng(first), []
    time = pd.date_range("2024-01-01", periods=6 * days, freq="4h")
    for at in range(first, first + count):
        is_busy = ((time.dayofweek < 5) == at % 2) & (time.hour >= 8) & (time.hour < 20)
        load = rng.uniform(5, 50) * (1 + is_busy) * (1 + 0.03 * rng.normal(size=len(time)))
        own = {"kind": ["home", "office"][at % 2], "area": 100 + 900 * (at % 2) + at % 3}
        tables.append(pd.DataFrame({"id": f"m{at:03}", "time": time, "load": load, **own}))
    return pd.concat(tables, ignore_index=True)


def forecaster(static=("kind", "area"), model="linear", **options):
    return fc.Forecaster(6, target="load", id="id", static=static, model=model, **options)


def error(forecast, table):
    both = forecast.merge(table, on=["id", "time"])
    return (both["load_x"] / both["load_y"] - 1).abs().mean()


@pytest.mark.parametrize("static", ["kind", "area"])
def test_a_new_meter_starts_from_its_like(static):
    new = fleet(10, first=100)
    friday = new[new["time"].between("2024-02-09", SATURDAY, "left")]
    with_, without = (forecaster(each, "auto").fit(fleet()) for each in (static, ()))
    assert error(with_.predict(friday), new) < 0.5 * error(without.predict(friday), new)
    updated = with_.update(friday).predict()
    assert error(updated[updated["id"].isin(new["id"])], new) < 0.12


@pytest.mark.parametrize("model", ["linear", "elm", "network", "transformer"])
def test_the_pooled_members_read_them(model, tmp_path):
    table = fleet(14)
    if model == "transformer":
        pytest.importorskip("torch")
        model = tiny_transformer()
    forecaster("kind", model).fit(table).save(tmp_path / "model")
    fitted = fc.load(tmp_path / "model")
    assert fitted.info()["static"] == ["kind"]
    assert not np.allclose(
        *(fitted.predict(table.assign(kind=k))["load"] for k in ("home", "office"))
    )


@pytest.mark.parametrize("kind_of_frame", [pd.DataFrame, pl.from_pandas])
def test_a_value_is_given_once(kind_of_frame):
    table = fleet(4)
    once, last = table.copy(), table["time"] == table["time"].max()
    once[["kind", "area"]] = table[["kind", "area"]].where(last)
    expected = forecaster().fit(table).predict()["load"]
    model = forecaster().fit(kind_of_frame(once))
    for history in (None, kind_of_frame(table[["id", "time", "load"]])):
        np.testing.assert_allclose(model.predict(history)["load"], expected)
    runs = (fc.backtest({"a": forecaster()}, each).forecasts["load"] for each in (table, once))
    np.testing.assert_allclose(*runs)


def test_an_unknown_series_is_an_average_one():
    model, new = forecaster("kind").fit(fleet(14)), fleet(1, first=100)
    forecasts = []
    for history in (new.drop(columns="kind"), new.assign(kind="barn")):
        with pytest.warns(UserWarning, match="'kind' has no value, or one .* 'm100'"):
            forecasts.append(model.predict(history)["load"])
    np.testing.assert_array_equal(*forecasts)


@pytest.mark.parametrize("key", ["kind", "area"])
def test_covariates_join_on_them(key):
    table = fleet(8)
    own = table[[key, "time"]].drop_duplicates()
    own["heat"] = np.random.default_rng(0).normal(size=len(own))
    table = table.merge(own).eval("load = load * (1 + heat / 9)")
    past, new = table[table["time"] < SATURDAY], table["id"] == "m007"
    old, bare = past[~new[past.index]], past.drop(columns="heat")
    joined = forecaster(known="heat").fit(old.drop(columns="heat"), own)
    inline = forecaster(known="heat").fit(old)
    expected = inline.predict(past, table)["load"]
    np.testing.assert_allclose(joined.predict(bare)["load"], expected, rtol=1e-6)
    np.testing.assert_allclose(
        joined.update(bare).predict()["load"],
        inline.update(past).predict(future=table)["load"],
        rtol=1e-6,
    )
    result = fc.backtest(joined, table.drop(columns="heat"), covariates=own)
    assert result.metrics["mape"][0] < 8


@pytest.mark.parametrize("kind_of_frame", [pd.DataFrame, pl.from_pandas])
def test_totals_are_grouped_by_them(kind_of_frame):
    table = fleet(5)
    table.loc[table["id"] == "m004", "kind"] = None
    model = forecaster().fit(kind_of_frame(table))
    each = np.reshape(model.predict()["load"].to_numpy(), (5, 6)).sum(axis=1)
    totals = model.aggregate(by="kind", per=6, level=80)
    assert list(totals["kind"]) == ["home", "office", None]
    np.testing.assert_allclose(totals["load"], [each[0] + each[2], each[1] + each[3], each[4]])
    assert list(model.aggregate(by=["kind", "area"], per=6)["area"]) == [100, 102, 1000, 1001, 101]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_files_are_scored_with_them(ending, tmp_path):
    model, new = forecaster().fit(fleet(14)), fleet(3, first=100)
    model.save(tmp_path / "model")
    source, output = tmp_path / f"new.{ending}", tmp_path / "out.parquet"
    getattr(new, f"to_{ending}")(source, index=False)
    fc.score_files(tmp_path / "model", source, output)
    np.testing.assert_allclose(pd.read_parquet(output)["load"], model.predict(new)["load"])


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"area": lambda t: t.index % 2}, "'area' of the table is both 0.0 and 1.0 in .*m000"),
        ({}, {"area": np.nan}, "has no values"),
        ({}, {"area": np.inf}, "infinite"),
        ({}, {"area": SATURDAY}, "holds times"),
        ({"id": None}, {}, "needs id="),
        ({"known": "area"}, {}, "named twice"),
    ],
)
def test_what_is_refused(options, change, message):
    with pytest.raises(ValueError, match=message):
        forecaster().set_params(**options).fit(fleet(2).assign(**change))
