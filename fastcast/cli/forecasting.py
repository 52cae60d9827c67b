"""The commands that fit and run a Forecaster."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.output import (
    check_outputs,
    print_facts,
    print_json,
    print_metrics,
    records,
    save_plot,
)

_DEMO_PLOT = Path("fastcast-demo.png")


def demo(
    plot: Annotated[Path, Option("--plot", "--output", "-o", help="The plot's file.")] = _DEMO_PLOT,
    as_json: o.Json = False,
) -> None:
    """Backtest two years of made-up load and weather, and save a plot."""
    from fastcast.forecast.demo import demo_table

    check_outputs(inputs=[], plot=plot)
    forecaster = fc.Forecaster(24, target="load", known=["temperature", "holiday"])
    _report(fc.backtest(forecaster, demo_table(), level=(80, 95)), [], plot, as_json)


def fit(
    data: o.Data,
    target: o.Target,
    horizon: o.Horizon,
    output: Annotated[
        Path, Option("--output", "-o", help="Where the model goes.", show_default=False)
    ],
    time: o.Time = None,
    id: o.Id = None,
    observed: o.Observed = None,
    known: o.Known = None,
    tz: o.Tz = None,
    freq: o.Freq = None,
    model: o.Model = "elm",
    settings: o.Set = None,
    lookback: o.Lookback = "auto",
    calendar: o.Calendar = "auto",
    transform: o.Transform = "auto",
    random_state: o.RandomState = 0,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    as_json: o.Json = False,
) -> None:
    """Fit a forecaster to a table, save it, and show what it chose."""
    forecaster = _forecaster(locals())
    check_outputs(inputs=[data], other=output)
    forecaster.fit(fc.read_table(data, dayfirst=dayfirst, decimal=decimal)).save(output)
    print_facts(forecaster.info() | {"saved_to": str(output)}, as_json)


def predict(
    model: o.ModelFile,
    data: Annotated[Path | None, Argument(help="Newer history. Default: what was fitted.")] = None,
    history: Annotated[Path | None, Option(help="The same as DATA.")] = None,
    future: Annotated[Path | None, Option(help="A table of the known covariates ahead.")] = None,
    make_future: Annotated[
        bool, Option("--make-future", help="Give the rows to fill in for --future instead.")
    ] = False,
    level: o.Level = None,
    output: o.TableOutput = None,
    plot: o.Plot = None,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    as_json: o.Json = False,
) -> None:
    """Forecast the rows after the end of the history. Prints CSV unless there is an --output."""
    from fastcast.forecast.predictor import Predictor
    from fastcast.modelfile.file import ModelFile
    from fastcast.tables.writing import as_csv, write_table

    check_outputs(inputs=[model, data, history, future], table=output, plot=plot)
    file = ModelFile.read(model)
    if file.kind != "Forecaster":
        raise ValueError(f"{model} holds a {file.kind}; predict needs a Forecaster.")
    predictor = Predictor.read(file)
    past, ahead = (
        path and fc.read_table(path, dayfirst=dayfirst, decimal=decimal)
        for path in (data or history, future)
    )
    if make_future:
        table = predictor.make_future(past)
    else:
        table = predictor.predict(past, ahead, level or ())
    if output:
        write_table(table, output)
    if plot and not make_future:
        save_plot(predictor.plot(table, past), plot)
    if as_json:
        print_json(records(table))
    else:
        print(f"Wrote {len(table):,} rows to {output}\n" if output else as_csv(table), end="")


def backtest(
    data: o.Data,
    target: o.Target,
    horizon: o.Horizon,
    start: Annotated[
        str, Option(help="The first time to forecast: a time, position or fraction.")
    ] = "0.8",
    stride: Annotated[
        int | None, Option(help="Rows between forecasts. Default: the horizon.")
    ] = None,
    refit: Annotated[bool, Option("--refit", help="Fit again before every forecast.")] = False,
    by: Annotated[
        list[str] | None, Option(help="Give the metrics by step, series or cutoff.")
    ] = None,
    level: o.Level = None,
    output: o.TableOutput = None,
    plot: o.Plot = None,
    time: o.Time = None,
    id: o.Id = None,
    observed: o.Observed = None,
    known: o.Known = None,
    tz: o.Tz = None,
    freq: o.Freq = None,
    model: o.Model = "elm",
    settings: o.Set = None,
    lookback: o.Lookback = "auto",
    calendar: o.Calendar = "auto",
    transform: o.Transform = "auto",
    random_state: o.RandomState = 0,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    as_json: o.Json = False,
) -> None:
    """Forecast the last part of a table from the rows before it, beside seasonal naive."""
    forecaster = _forecaster(locals())
    from fastcast.tables import write_table
    from fastcast.tables.dates import parse_date

    check_outputs(inputs=[data], table=output, plot=plot)
    table = fc.read_table(data, dayfirst=dayfirst, decimal=decimal)
    first = o.typed(start)
    first = parse_date(first, dayfirst) if isinstance(first, str) else first
    result = fc.backtest(forecaster, table, first, stride, refit, level or ())
    if output:
        write_table(result.forecasts, output)
    _report(result, by or [], plot, as_json)


def _forecaster(given: dict[str, Any]) -> Any:
    """From a command's options, which are named as the parameters are."""
    from fastcast.forecast.fitting.presets import with_settings

    same = "horizon", "target", "time", "id", "tz", "freq", "transform", "random_state"
    calendar = given["calendar"]
    return fc.Forecaster(
        **{name: given[name] for name in same},
        observed=given["observed"] or (),
        known=given["known"] or (),
        lookback=o.typed(given["lookback"]),
        calendar=calendar if calendar in ("auto", "none") else calendar.split(","),
        model=with_settings(given["model"], o.settings(given["settings"]), given["random_state"]),
    )


def _report(result: Any, by: list[str], plot: Path | None, as_json: bool) -> None:
    metrics, forecasts = result.metrics_by(*by), result.forecasts
    if plot:
        save_plot(result.plot(), plot)
    if as_json:
        return print_json({"metrics": records(metrics), "chosen": result.forecaster.info()})
    count = len(forecasts) // result.forecaster.horizon
    horizon, times = result.forecaster.horizon, forecasts[result.forecaster.schema_.time_name]
    print(f"{count:,} forecasts of {horizon} steps, {times.min()} to {times.max()}\n")
    print_metrics(metrics)
    if plot:
        print(f"\nSaved the plot to {plot}")
    return None
