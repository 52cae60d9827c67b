"""The HTML report, as a browser shows it."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bs4 import BeautifulSoup

import fastcast as fc
from tests.report.browser import ask
from tests.support import load_table, meters, panel, run_python

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
TEN_MEGABYTES = 10**7


def model(name="linear", horizon=24, **options):
    return fc.Forecaster(horizon, **{"target": "load", "model": name} | options)


def written(result, folder, **options):
    result.report(path := folder / "report.html", **options)
    return path


def tables_of(path):
    """The rows of text in each table, by its heading."""
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")
    return {
        table.find_previous("h2").text: [
            [cell.text for cell in row("td")] for row in table.tbody("tr")
        ]
        for table in page("table")
    }


def test_the_page_shows_the_numbers_of_the_backtest(tmp_path, rng):
    table = load_table(1500, start="2023-11-06", tz="Europe/Berlin")
    table["incumbent"] = table["load"] + 7 * rng.normal(size=1500)
    table.loc[100:104, "load"] = np.nan
    models = {"plain": model(), "weather": model(known="temperature")}
    result = fc.backtest(models, table, quantiles=(0.1, 0.5, 0.9), baselines=["incumbent"])
    path = written(result, tmp_path)
    seen = ask(
        path,
        """
        const view = all(".view")[0], drawn = (plot) => plot.data.map(
            ({ name, x, y }) => ({ name, x, y: Array.from(y) }));
        const seen = { whole: drawn(view), verdict: texts(".verdict")[0] };
        seen.plots = Object.fromEntries(all(".plot").map(
            (each) => [each.parentNode.firstElementChild.textContent, drawn(each)]));
        seen.painted = all(".js-plotly-plot").map(
            (each) => each.querySelectorAll(".trace path").length);

        const area = view.querySelector(".nsewdrag"), box = area.getBoundingClientRect();
        const at = (share) => (
            { bubbles: true, buttons: 1, clientX: box.x + share * box.width, clientY: box.y + 50 });
        const span = () => view.layout.xaxis.range.map(Date.parse).reduce((a, b) => b - a);
        const before = span();
        area.dispatchEvent(new MouseEvent("mousedown", at(0.25)));
        document.dispatchEvent(new MouseEvent("mousemove", at(0.5)));
        document.dispatchEvent(new MouseEvent("mouseup", at(0.5)));
        await new Promise((done) => setTimeout(done, 500));
        seen.zoom = span() / before;
        const low = view.layout.yaxis.range[0];
        await Plotly.relayout(view, { "xaxis.range": ["2024-01-02 03:00", "2024-01-02 08:00"] });
        seen.floors = [low, view.layout.yaxis.range[0]];

        all("[data-view]")[0].click();
        seen.focus = view.layout.shapes[0].x0;
        seen.requests = performance.getEntriesByType("resource").length;
        return seen;
        """,
    )
    assert seen["verdict"].startswith("weather has the lowest mean absolute error")
    assert seen["requests"] == 0
    assert len(seen["painted"]) == 6
    assert min(seen["painted"]) > 0
    assert seen["floors"][1] > seen["floors"][0] + 10  # The axis follows a zoom to the peak.
    assert seen["zoom"] == pytest.approx(0.25, abs=0.02)

    rows = result.forecasts.query("model == 'weather'")
    lines = {each["name"]: each for each in seen["whole"]}
    assert list(pd.to_datetime(lines["actual"]["x"])) == list(rows["time"].dt.tz_localize(None))
    columns = {"actual": "load_actual", "weather": "load", "incumbent": "load_incumbent"}
    for name, column in columns.items():
        np.testing.assert_allclose(lines[name]["y"], rows[column])
    np.testing.assert_allclose(lines["80% band of weather"]["y"][: len(rows)], rows["load_q90"])
    by_hour = np.concatenate([each["y"] for each in seen["plots"]["Error by hour"]])
    np.testing.assert_allclose(by_hour, result.metrics_by("hour")["mae"])
    by_month = seen["plots"]["Error by month"][1]
    assert by_month["x"] == ["Dec 2023", "Jan 2024"]
    expected = result.metrics_by("month").query("model == 'weather'")["mae"]
    np.testing.assert_allclose(by_month["y"], expected[::-1])
    below = [100 * (rows["load_actual"] < rows[f"load_q{p}"]).mean() for p in (10, 50, 90)]
    np.testing.assert_allclose(seen["plots"]["Calibration"][2]["y"], below)

    tables, ranked = tables_of(path), result.metrics.sort_values("mae")
    assert [row[0].split()[0] for row in tables["Ranking"]] == list(ranked["model"])
    np.testing.assert_allclose([float(row[2]) for row in tables["Ranking"]], ranked["mae"], 5e-3)
    assert [row[1] for row in tables["Ranking"][:2]] == ["Best", "Clearly behind"]
    daily = (rows["load"] - rows["load_actual"]).abs().groupby(rows["time"].dt.date).mean()
    worst = [str(day) for day in daily.nlargest(10).index]
    assert [row[0][4:] for row in tables["Worst days"]] == worst
    assert seen["focus"].startswith(f"{worst[0]} 00:00")
    assert tables["Data findings"] == [["load", "missing", "treated as missing", "1", "1"]]


def test_names_stay_text(tmp_path):
    markup = "</script><img src=x onerror=window.ran=1><b>%{y}</b>&amp;{{7*7}}$a$<!--\"'\u2028é"
    target, other, id, name, outside, meter, title = (f"{at}{markup}" for at in "abcdefg")
    table = meters(2).assign(outside=lambda rows: rows["load"] + 1).replace({"m001": meter})
    table.loc[500, "load"] = np.nan
    table = table.rename(columns={"load": target, "meter": id, "temperature": other})
    forecaster = model(target=[target, other], id=id)
    result = fc.backtest({name: forecaster}, table, level=80, baselines={outside: ["outside"] * 2})
    seen = ask(
        written(result, tmp_path, title=title),
        """
        all("section:not([hidden]) [data-view]").at(-1).click();
        Plotly.Fx.hover(all(".view")[0], { xval: all(".view")[0].calcdata[1][5].x });
        await new Promise((done) => setTimeout(done, 500));
        const hover = texts(".hoverlayer text"), target = all("#target")[0];
        target.selectedIndex = 1;
        target.onchange();
        return {
            ran: window.ran ?? 0, images: all("img").length, title: document.title, hover,
            legend: texts(".legendtext"), axes: texts(".ytitle"), options: texts("option"),
            buttons: texts("button"), cells: texts("td span"), notes: texts("li"),
        };
        """,
    )
    assert (seen["ran"], seen["images"], seen["title"]) == (0, 0, title)
    assert {name, outside, f"80% band of {name}"} <= set(seen["legend"])
    assert any(each.startswith(name) for each in seen["hover"])
    assert {target, other} <= set(seen["axes"]) & set(seen["options"])
    assert meter in seen["buttons"]
    assert {name, outside, target, meter} <= set(seen["cells"])
    assert "<img src=x" in seen["notes"][0]

    summary = BeautifulSoup(result._repr_html_(), "html.parser")
    assert not summary(["img", "b", "script"])
    assert summary.td.text.startswith(name[:40])


def test_ten_thousand_series(tmp_path, rng):
    values = rng.normal(100, 1, (10_000, 42))
    values[1234, -7:] += 30
    values[77] = values[77] / 100 + 0.2 * (np.arange(42) >= 35)
    values[1234] += rng.normal(0, 10, 42)
    result = fc.backtest({"f": model("theta", 7, target="y", id="id")}, panel(values), -14)
    path = written(result, tmp_path)
    assert path.stat().st_size < TEN_MEGABYTES
    tables = tables_of(path)
    assert tables["Worst series"][0][0] == "1234"
    assert tables["Worst series for their size"][0][0] == "77"
    total = ask(path, """return all(".view")[0].data.at(-1).y;""")
    np.testing.assert_allclose(total, values[:, -14:].sum(axis=0))


def test_years_of_minutes(tmp_path):
    table = load_table(2 * 365 * 1440, "min")
    forecaster = model("seasonal_naive", 1440, clean=False)
    path = written(fc.backtest({"f": forecaster}, table, 14 * 1440, level=80), tmp_path)
    assert path.stat().st_size < TEN_MEGABYTES
    caption, mean, day = ask(
        path,
        """
        const actual = () => all(".view")[0].data.at(-1).y;
        const whole = [texts(".thinned")[0], actual().reduce((a, b) => a + b) / actual().length];
        all("[data-view]")[0].click();
        return [...whole, actual()];
        """,
    )
    assert caption.startswith("Each point is the mean of")
    assert mean == pytest.approx(table["load"][14 * 1440 :].mean(), rel=1e-4)
    worst = tables_of(path)["Worst days"][0][0][4:]
    np.testing.assert_array_equal(day, table.set_index("time")["load"].loc[worst])


ODD = {
    "no dates": lambda: (model(horizon=5), load_table(300)[["load"]], {}),
    "months": lambda: (model(horizon=3), load_table(200, "MS"), {"stride": 1}),
    "one forecast": lambda: (model("seasonal_naive"), load_table(300), {"start": -24}),
    "zeros": lambda: (model(), load_table(400).assign(load=0.0), {"level": 80}),
    "a target with no actual values": lambda: (
        model(target=["load", "temperature"]),
        load_table(400).assign(load=lambda rows: rows["load"].mask(rows.index > 370)),
        {"start": -24, "level": 80},
    ),
    "polars": lambda: (model(id="meter"), pl.from_pandas(meters().drop(390)).lazy(), {"stride": 5}),
}


@pytest.mark.parametrize("case", ODD)
def test_odd_backtests_get_a_page_and_a_summary(case, tmp_path):
    forecaster, table, options = ODD[case]()
    result = fc.backtest(forecaster, table, **options)
    tables = tables_of(written(result, tmp_path))
    assert {row[0].split()[0] for row in tables["Ranking"]} == set(result.metrics["model"])
    assert not any("nan" in cell for rows in tables.values() for row in rows for cell in row)
    summary = BeautifulSoup(result._repr_html_(), "html.parser")
    assert len(summary.tbody("tr")) == len(result.metrics)


def test_the_metric_and_the_target_can_be_chosen(tmp_path):
    table = load_table(400)
    table.loc[390, "load"] = 0
    result = fc.backtest(model(target=["load", "temperature"]), table)
    ranking = tables_of(written(result, tmp_path, metric="rmse", target="load"))["Ranking"]
    assert float(ranking[0][2]) == pytest.approx(result.metrics["rmse"][:2].min(), rel=5e-3)
    with pytest.raises(ValueError, match="mape is undefined"):
        written(result, tmp_path, metric="mape")
    with pytest.raises(ValueError, match="no column 'heat' in the backtest's targets"):
        written(result, tmp_path, target="heat")


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    result = fc.backtest(model(), load_table(400))
    (tmp_path / "report.html").write_text("old")

    def write_half(path, text, *_):
        path.write_bytes(text[:100].encode())
        raise OSError("The disk is gone.")

    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(OSError, match="disk is gone"):
        written(result, tmp_path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_only_the_page_needs_the_extra(tmp_path):
    code = """
        import sys, fastcast as fc
        from fastcast.forecast.demo import demo_table
        result = fc.backtest(fc.Forecaster(24, target="load", model="theta"), demo_table(20))
        assert "<table" in result._repr_html_()
        try:
            result.report(sys.argv[1])
        except ImportError as error:
            print(error)
    """
    assert "fastcast[report]" in run_python(code, tmp_path / "a.html", without=["plotly", "jinja2"])
