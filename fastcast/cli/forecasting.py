"""The commands that fit and run a Forecaster."""

import re
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.command import Command
from fastcast.cli.forecaster_options import with_forecaster_options
from fastcast.cli.output import (
    check_outputs,
    print_facts,
    print_json,
    print_metrics,
    records,
    save_plot,
)
from fastcast.cli.reading import read_covariates, read_for, read_to_fit, with_reading_options

_DEMO_PLOT = Path("fastcast-demo.png")


def demo(
    plot: Annotated[Path, Option("--plot", "--output", "-o", help="The plot's file.")] = _DEMO_PLOT,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Backtest two years of made-up load and weather, and save a plot."""
    from fastcast.forecast.demo import demo_table

    check_outputs(inputs=[], plot=plot, force=force)
    forecaster = fc.Forecaster(24, target="load", known=["temperature", "holiday"])
    _report(fc.backtest(forecaster, demo_table(), level=(80, 95)), [], plot, as_json)


@with_forecaster_options
@with_reading_options
def fit(
    forecaster: Any,
    data: o.Data,
    output: Annotated[
        Path, Option("--output", "-o", help="Where the model goes.", show_default=False)
    ],
    covariates: o.Covariates = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
    trainable: o.Trainable = True,
) -> None:
    """Fit a forecaster to a table, save it, and show what it chose."""
    check_outputs(inputs=[data, covariates], model=output, force=force)
    table = read_to_fit(data, reading, forecaster)
    forecaster.fit(table, read_covariates(covariates, reading, forecaster))
    forecaster.save(output, trainable=trainable)
    print_facts(forecaster.info() | {"saved_to": str(output)}, as_json)


@partial(with_forecaster_options, horizon=1, target=None)
@with_reading_options
def check(
    forecaster: Any,
    files: Annotated[
        list[Path],
        Argument(metavar="[MODEL] DATA", help="A table, after a saved model if there is one."),
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="Save the findings here.")] = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """List the faults and the missing values that a fit, or a saved model, would repair."""
    from fastcast.tables.writing import write_table

    *models, data = files
    if len(models) + bool(forecaster.target) != 1:
        raise BadParameter("Give either a saved model and a table, or a table and its --target.")
    check_outputs(inputs=[*files], table=output, force=force)
    if models:
        forecaster = _forecaster_file(models[0], "check").decode()
        table = read_for(data, reading, forecaster.fitted_)
    else:
        table = read_to_fit(data, reading, forecaster)
    findings = forecaster.check(table)
    if forecaster.id is None:
        findings = findings.drop(columns="series")
    if output:
        write_table(findings, output)
    if as_json:
        print_json(records(findings))
    elif output:
        print(f"Wrote {len(findings):,} findings to {output}")
    else:
        print(findings.to_string(index=False) if len(findings) else "No findings.")


@with_reading_options
def update(
    model: o.ModelFile,
    data: o.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where the model goes. Default: over MODEL.")
    ] = None,
    covariates: o.Covariates = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
    trainable: o.Trainable = True,
) -> None:
    """Teach a saved forecaster newer rows, without fitting it again."""
    file, output = _forecaster_file(model, "update"), output or model
    check_outputs(inputs=[data, covariates], model=output, force=force)
    forecaster = file.decode()
    table = read_for(data, reading, forecaster.fitted_)
    forecaster.update(table, read_covariates(covariates, reading, forecaster.fitted_))
    forecaster.save(output, trainable=trainable)
    print_facts(forecaster.info() | {"saved_to": str(output)}, as_json)


@with_reading_options
def predict(
    model: o.ModelFile,
    data: Annotated[Path | None, Argument(help="Newer history. Default: what was fitted.")] = None,
    history: Annotated[Path | None, Option(help="The same as DATA.")] = None,
    future: o.Future = None,
    covariates: o.Covariates = None,
    at: o.At = None,
    make_future: Annotated[
        bool, Option("--make-future", help="Give the rows to fill in for --future instead.")
    ] = False,
    level: o.Level = None,
    quantiles: o.Quantiles = None,
    output: o.TableOutput = None,
    plot: o.Plot = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Forecast the rows after the end of the history. Prints CSV unless there is an --output."""
    from fastcast.forecast.fitted import FittedForecaster
    from fastcast.forecast.outputs import Outputs
    from fastcast.tables.writing import as_csv, write_table

    inputs = [model, data, history, future, covariates]
    check_outputs(inputs=inputs, table=output, plot=plot, force=force)
    outputs = Outputs.of(level, o.probabilities(quantiles))
    fitted = FittedForecaster.read(_forecaster_file(model, "predict"))
    data, moment = data or history, o.moment(at, reading.dayfirst)
    past = data and read_for(data, reading, fitted)
    ahead, given = (read_covariates(each, reading, fitted) for each in (future, covariates))
    if make_future:
        table = fitted.make_future(past, moment)
    else:
        table = fitted.predict(fitted.prepare(past, ahead, given, moment), outputs)
    if output:
        write_table(table, output)
    if plot and not make_future:
        save_plot(fitted.plot(table, past), plot)
    if as_json:
        print_json(records(table))
    else:
        print(f"Wrote {len(table):,} rows to {output}\n" if output else as_csv(table), end="")


# What may follow --refit as its value. A file's name has a dot and a suffix.
_REFIT = re.compile(r"(?i)true|false|update|-?\d+(?:\.\d+)?(?: ?[a-z]+\d*)*")


class BacktestCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no options whose value is optional, so a bare --refit is given one here."""
        spelled = [
            "--refit=true" if word == "--refit" and not _REFIT.fullmatch(following or "") else word
            for word, following in zip_longest(args, args[1:])
        ]
        return super().parse_args(ctx, spelled)


@with_forecaster_options
@with_reading_options
def backtest(
    forecaster: Any,
    data: o.Data,
    start: Annotated[
        str, Option(help="The first time to forecast: a time, position or fraction.")
    ] = "0.8",
    stride: Annotated[
        str | None,
        Option(help="Rows or a duration between forecasts. Default: the horizon, or a day."),
    ] = None,
    refit: Annotated[
        str,
        Option(
            help="Alone, fit again before every forecast. With a number of forecasts or a duration "
            "such as 7D, that often. With update, learn the new rows."
        ),
    ] = "false",
    covariates: o.Covariates = None,
    by: Annotated[
        list[str] | None, Option(help="Give the metrics by step, series or cutoff.")
    ] = None,
    level: o.Level = None,
    quantiles: o.Quantiles = None,
    output: o.TableOutput = None,
    plot: o.Plot = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Forecast the last part of a table from the rows before it, beside seasonal naive."""
    from fastcast.forecast.evaluation.timetable import Refit
    from fastcast.tables import write_table

    try:
        Refit.of(o.typed(refit))
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--refit") from None
    check_outputs(inputs=[data, covariates], table=output, plot=plot, force=force)
    asked = o.probabilities(quantiles)
    table = read_to_fit(data, reading, forecaster)
    result = fc.backtest(
        forecaster,
        table,
        o.moment(start, reading.dayfirst),
        stride and o.typed(stride),
        o.typed(refit),
        level or (),
        quantiles=asked,
        covariates=read_covariates(covariates, reading, forecaster),
    )
    if output:
        write_table(result.forecasts, output)
    _report(result, by or [], plot, as_json)


def _forecaster_file(path: Path, command: str) -> Any:
    from fastcast.modelfile.file import ModelFile

    file = ModelFile.read(path)
    if file.kind != "Forecaster":
        raise ValueError(f"{path} holds a {file.kind}; {command} needs a Forecaster.")
    return file


def _report(result: Any, by: list[str], plot: Path | None, as_json: bool) -> None:
    from fastcast.forecast.evaluation.hindsight import unpublished_covariates

    metrics, forecasts = result.metrics_by(*by), result.forecasts
    if plot:
        save_plot(result.plot(), plot)
    fitted = result.forecaster.fitted_
    unpublished = unpublished_covariates(fitted)
    if as_json:
        document = {"metrics": records(metrics), "chosen": result.forecaster.info()}
        return print_json(document | {"without_publication_times": unpublished})
    horizon, times = fitted.timing.horizon, forecasts[fitted.schema.time_name]
    count, length = (
        (forecasts["step"] == 1).sum(),
        f"{horizon.spelled()}{' steps' * bool(horizon.rows)}",
    )
    print(f"{count:,} forecasts of {length}, {times.min()} to {times.max()}\n")
    print_metrics(metrics)
    if unpublished:
        names = ", ".join(map(str, unpublished))
        print(f"\nThese errors assume perfect forecasts of: {names} (no publication times).")
    if plot:
        print(f"\nSaved the plot to {plot}")
    return None
