"""The commands that look ahead, with a saved Forecaster or with one that is fitted on the spot."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option

from fastcast.cli import options as o
from fastcast.cli.fitting import fit_to_files, forecaster_file
from fastcast.cli.forecaster_options import ForecasterOptions, with_optional_forecaster
from fastcast.cli.output import check_outputs, print_json, records, save_plot
from fastcast.cli.reading import read_covariates, read_for, with_reading_options


class Job(NamedTuple):
    """What all of these commands are given."""

    source: Path
    history: Path | None
    future: Path | None
    covariates: Path | None
    at: str | None
    output: Path | None
    options: ForecasterOptions
    reading: Any
    as_json: bool
    force: bool

    def open(self, plot: Path | None = None, is_whole: bool = True) -> tuple[Any, dict[str, Any]]:
        """The forecaster, and the history, future, covariates and moment of its forecast.

        Args:
            is_whole: False gives only what its fit left, which loads without scikit-learn.
        """
        from fastcast.forecast.fitted import FittedForecaster

        inputs = [self.source, self.history, self.future, self.covariates]
        check_outputs(inputs=inputs, table=self.output, plot=plot, force=self.force)
        reading, covariates = self.reading, self.covariates
        at = o.moment(self.at, "--at", reading.dayfirst)
        if self.options.given["target"]:
            forecaster = fit_to_files(self.options.one(), self.source, covariates, reading)
            fitted, covariates = forecaster.fitted_, None
        else:
            self.options.require_none()
            file = forecaster_file(self.source)
            forecaster = file.decode() if is_whole else None
            fitted = forecaster.fitted_ if forecaster else FittedForecaster.read(file)
        return forecaster if is_whole else fitted, {
            "history": self.history and read_for(self.history, reading, fitted),
            "future": read_covariates(self.future, reading, fitted),
            "covariates": read_covariates(covariates, reading, fitted),
            "at": at,
        }

    def deliver(self, table: Any) -> None:
        from fastcast.tables.writing import as_csv, write_table

        if self.output:
            write_table(table, self.output)
        if self.as_json:
            print_json(records(table))
        elif self.output:
            print(f"Wrote {len(table):,} rows to {self.output}")
        else:
            print(as_csv(table), end="")


@with_optional_forecaster
@with_reading_options
def _job(
    source: Annotated[
        Path,
        Argument(
            metavar="MODEL",
            help="A saved model; or, with --target, a table to fit one to.",
            show_default=False,
        ),
    ],
    options: ForecasterOptions,
    data: Annotated[Path | None, Argument(help="Newer history. Default: what was fitted.")] = None,
    history: Annotated[Path | None, Option(help="The same as DATA.")] = None,
    future: o.Future = None,
    covariates: o.Covariates = None,
    at: o.At = None,
    output: o.TableOutput = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> Job:
    if data and history:
        raise BadParameter("Give the history once, here or as DATA.", param_hint="--history")
    history = data or history
    return Job(source, history, future, covariates, at, output, options, reading, as_json, force)


def _with_job(command: Callable[..., None]) -> Callable[..., None]:
    return o.with_options(command, "job", _job)


@_with_job
def predict(
    job: Job,
    make_future: Annotated[
        bool, Option("--make-future", help="Give the rows to fill in for --future instead.")
    ] = False,
    level: o.Level = None,
    quantiles: o.Quantiles = None,
    plot: o.Plot = None,
) -> None:
    """Forecast what follows the history. Prints CSV unless there is an --output."""
    from fastcast.forecast.outputs import Outputs

    outputs = Outputs.of(level, o.probabilities(quantiles))
    fitted, given = job.open(plot, is_whole=False)
    if make_future:
        return job.deliver(fitted.make_future(given["history"], given["at"]))
    table = fitted.predict(fitted.prepare(**given), outputs)
    if plot:
        save_plot(fitted.plot(table, given["history"]), plot)
    return job.deliver(table)


@_with_job
def aggregate(
    job: Job,
    how: Annotated[str, Option(help="sum, mean or max, over each period.")] = "sum",
    by: Annotated[
        list[str] | None,
        Option(help="The id or a static column to group by. Repeatable. Default: sum all series."),
    ] = None,
    per: Annotated[
        str | None, Option(help="A period, such as 1D or W, or a number of rows. Default: a row.")
    ] = None,
    level: o.Level = None,
    quantiles: o.Quantiles = None,
) -> None:
    """Forecast totals and peaks, over series and over periods, with bands of their own."""
    asked = {"level": level or (), "quantiles": o.probabilities(quantiles)}
    forecaster, given = job.open()
    job.deliver(forecaster.aggregate(how, by=by or (), per=per and o.typed(per), **asked, **given))


@_with_job
def sample(job: Job, paths: Annotated[int, Option(min=1, help="How many.")] = 100) -> None:
    """Draw possible futures, in which steps and series err together."""
    forecaster, given = job.open()
    job.deliver(forecaster.sample(paths, random_state=job.options.given["random_state"], **given))


@_with_job
def explain(job: Job, plot: o.Plot = None) -> None:
    """Split a forecast into a baseline, the calendar, holidays and each covariate."""
    forecaster, given = job.open(plot)
    parts = forecaster.explain(**given)
    if plot:
        save_plot(forecaster.plot(parts), plot)
    job.deliver(parts)
