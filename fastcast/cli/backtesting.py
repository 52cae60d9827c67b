"""The commands that backtest: `backtest`, and `demo`."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.command import Command
from fastcast.cli.forecaster_options import ForecasterOptions, with_forecaster_options
from fastcast.cli.output import check_outputs, print_json, print_table, records, save_plot
from fastcast.cli.reading import read_covariates, read_to_fit, with_reading_options
from fastcast.support.checks import one_of

_DEMO_PLOT, _DEMO_REPORT = Path("fastcast-demo.png"), Path("fastcast-demo.html")
_DEMO_STORY = """\
A made-up retailer bids at 10:00 for tomorrow's load. Its meter data arrive ten hours late, and its
weather forecasts are revised twice a day. Two models are compared with the forecast that it has.
"""
# What may follow --refit as its value. A file's name has a dot and a suffix.
_REFIT = re.compile(r"(?i)true|false|update|-?\d+(?:\.\d+)?(?: ?[a-z]+\d*)*")


def demo(
    plot: Annotated[Path, Option("--plot", "--output", "-o", help="The plot's file.")] = _DEMO_PLOT,
    report: Annotated[
        Path | None,
        Option(help=f"The report's file. Default: {_DEMO_REPORT}, with the report extra."),
    ] = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Backtest a made-up day-ahead desk, and save its report and a plot."""
    from fastcast.forecast.demo import demo_desk
    from fastcast.report.page import require_extra
    from fastcast.support.notices import note

    if report is None:
        try:
            require_extra()
            report = _DEMO_REPORT
        except ImportError as error:
            note(f"The demo writes no report. {error}")
    check_outputs(inputs=[], plot=plot, report=report, force=force)
    if not as_json:
        print(_DEMO_STORY, flush=True)
    load, weather = demo_desk()
    desk: dict[str, Any] = {"target": "load", "holidays": "DE", "issue_time": "10:00"}
    desk |= {"delay": "10h", "known": "temperature", "available_at": "run"}
    result = fc.backtest(
        {name: fc.Forecaster("1D", model=name, **desk) for name in ("auto", "linear")},
        load,
        refit="update",
        level=(80, 95),
        covariates=weather,
        baselines="incumbent",
    )
    _show(result, [], "mae", plot, report, "A made-up day-ahead desk", as_json)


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
    options: ForecasterOptions,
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
    baseline: Annotated[
        list[str] | None,
        Option(
            help="A column of forecasts made elsewhere, to compare with. Repeatable. With several "
            "targets, write NAME=COLUMN,COLUMN."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(help="Give the metrics by hour, weekday, month, step, series or cutoff."),
    ] = None,
    metric: Annotated[
        str, Option(help="What models are compared by: mae, rmse, mape, smape or mase.")
    ] = "mae",
    level: o.Level = None,
    quantiles: o.Quantiles = None,
    output: o.TableOutput = None,
    plot: o.Plot = None,
    report: Annotated[Path | None, Option(help="Save the report here: .html.")] = None,
    title: Annotated[str | None, Option(help="The heading of the report.")] = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Forecast the last part of a table from the rows before it, beside naive forecasts.

    Repeat --model to compare several.
    """
    from fastcast.forecast.evaluation.metrics import POINT_LOSSES
    from fastcast.forecast.evaluation.timetable import Refit
    from fastcast.tables import write_table

    try:
        Refit.of(o.typed(refit))
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--refit") from None
    one_of(metric, "--metric", POINT_LOSSES)
    check_outputs(inputs=[data, covariates], table=output, plot=plot, report=report, force=force)
    asked, forecasters = o.probabilities(quantiles), options.several()
    first, *others = forecasters.values()
    begin = o.moment(start, "--start", reading.dayfirst)
    table = read_to_fit(data, reading, first, *others)
    result = fc.backtest(
        forecasters if others else first,
        table,
        begin,
        stride and o.typed(stride),
        o.typed(refit),
        level or (),
        quantiles=asked,
        covariates=read_covariates(covariates, reading, first),
        baselines=_baselines(baseline or [], len(first.target)),
    )
    if output:
        write_table(result.forecasts, output)
    _show(result, by or [], metric, plot, report, title, as_json)


def _baselines(given: list[str], n_targets: int) -> Any:
    if n_targets == 1:
        return given
    split = [each.partition("=") for each in given]
    if not all(columns.count(",") == n_targets - 1 for _, _, columns in split):
        hint = f"Name a column for each of the {n_targets} targets, as NAME=COLUMN,COLUMN."
        raise BadParameter(hint, param_hint="--baseline")
    return {name: columns.split(",") for name, _, columns in split}


def _show(
    result: Any,
    by: list[str],
    metric: str,
    plot: Path | None,
    report: Path | None,
    title: str | None,
    as_json: bool,
) -> None:
    if plot:
        save_plot(result.plot(), plot)
    if report:
        result.report(report, title=title, metric=metric)
    metrics, differences = result.metrics_by(*by), result.differences(metric)
    differences = differences[differences["model"].isin(list(result.forecasters))]
    if as_json:
        document = {
            "metrics": records(metrics),
            "differences": records(differences),
            "chosen": result.forecaster.info(),
            "chosen_by_model": {name: each.info() for name, each in result.forecasters.items()},
        }
        return print_json(document | {"without_publication_times": result._unpublished})
    print(_heading(result), end="\n\n")
    print_table(metrics)
    if len(differences):
        print(f"\nEach model's {metric.upper()} minus another's, with its 95% interval:\n")
        verdicts = list(map(_verdict, differences["low"], differences["high"]))
        print_table(differences.drop(columns="p_value").assign(verdict=verdicts))
    saved = {"plot": plot, "report": report}
    lines = [result._caveat, *(f"Saved the {what} to {at}" for what, at in saved.items() if at)]
    if lines := list(filter(None, lines)):
        print("", *lines, sep="\n")
    return None


def _heading(result: Any) -> str:
    fitted, count = result.forecaster.fitted_, len(result._layout.forecasts()[0])
    horizon, times = fitted.timing.horizon, result.forecasts[fitted.schema.time_name]
    length = f"{horizon.spelled()}{' steps' * bool(horizon.rows)}"
    length += " by each model" * (len(result.forecasters) > 1)
    return f"{count:,} forecast{'s' * (count > 1)} of {length}, {times.min()} to {times.max()}"


def _verdict(low: float, high: float) -> str:
    if high < 0 or low > 0:
        return "better" if high < 0 else "worse"
    return "too close to call" if low <= high else "cannot tell"
