"""Options that several commands share."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

_COLUMNS, _MODEL, _SCHEDULE = "Columns", "Model", "Schedule"


def length(text: Any) -> int | str:
    """A number of rows, or a duration as it is written."""
    from fastcast.series.time.duration import Duration

    value = typed(str(text))
    try:
        Duration.of(value, "It")
    except (ValueError, TypeError) as error:
        raise BadParameter(str(error)) from None
    return value


Data = Annotated[Path, Argument(help="A CSV, TSV, Parquet or Excel table.", show_default=False)]
ModelFile = Annotated[Path, Argument(help="A saved model.", show_default=False)]
Horizon = Annotated[
    Any,
    Option(
        parser=length,
        metavar="ROWS|DURATION",
        help="How far to forecast: a number of rows, or a duration such as 36h or 1D.",
        show_default=False,
    ),
]
IssueTime = Annotated[
    str | None,
    Option(
        help="Forecast each day at this local time, such as 10:00, from the next midnight on.",
        rich_help_panel=_SCHEDULE,
    ),
]
Delay = Annotated[
    str | None,
    Option(help="How late the targets arrive, such as 10h or 2D.", rich_help_panel=_SCHEDULE),
]
At = Annotated[
    str | None,
    Option(
        help="When the forecast is made. Default: as soon as the last row has arrived.",
        rich_help_panel=_SCHEDULE,
    ),
]
AvailableAt = Annotated[
    str | None,
    Option(
        help="The column of --covariates that says when each row was published.",
        rich_help_panel=_COLUMNS,
    ),
]
Covariates = Annotated[
    Path | None,
    Option(help="A table of covariates, at any resolution. Without the id, all series share it."),
]
Target = Annotated[
    list[str], Option(help="The column to forecast. Repeatable.", rich_help_panel=_COLUMNS)
]
Time = Annotated[
    list[str] | None,
    Option(
        help="The time column; twice for a date and an hour or period; none for the order of the "
        "rows. Default: the one column of dates.",
        rich_help_panel=_COLUMNS,
    ),
]
Id = Annotated[
    str | None, Option(help="The column that tells series apart.", rich_help_panel=_COLUMNS)
]
Observed = Annotated[
    list[str] | None,
    Option(help="A covariate known up to now. Repeatable.", rich_help_panel=_COLUMNS),
]
Known = Annotated[
    list[str] | None,
    Option(help="A covariate known ahead too. Repeatable.", rich_help_panel=_COLUMNS),
]
Static = Annotated[
    list[str] | None,
    Option(help="A column that is constant in each series. Repeatable.", rich_help_panel=_COLUMNS),
]
Holidays = Annotated[
    str | None,
    Option(help="Whose public holidays apply, such as DE or AU-VIC.", rich_help_panel=_MODEL),
]
Tz = Annotated[
    str | None, Option(help="The local time zone, such as Europe/Paris.", rich_help_panel=_COLUMNS)
]
Freq = Annotated[
    str | None, Option(help="The step to forecast in, such as 15min.", rich_help_panel=_COLUMNS)
]
Resample = Annotated[
    str, Option(help="mean or sum, of rows that are finer than --freq.", rich_help_panel=_COLUMNS)
]
Model = Annotated[
    list[str] | None,
    Option(
        help="auto (the default), theta, network, elm, polynomial, linear, seasonal_naive, "
        "transformer or classic. a+b combines them. In backtest, repeat it to compare.",
        rich_help_panel=_MODEL,
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="One of the model's own settings, such as n_nodes=400 or epochs=10. Repeatable.",
        rich_help_panel=_MODEL,
    ),
]
Lookback = Annotated[
    str, Option(help="Rows of history that a forecast reads.", rich_help_panel=_MODEL)
]
Calendar = Annotated[
    str, Option(help="auto, none, or some of day,week,year.", rich_help_panel=_MODEL)
]
Transform = Annotated[str, Option(help="auto, none, log or sqrt.", rich_help_panel=_MODEL)]
Clean = Annotated[
    bool,
    Option(help="Treat codes, spikes and stuck meters as missing values.", rich_help_panel=_MODEL),
]
RandomState = Annotated[int, Option(help="The seed.", rich_help_panel=_MODEL)]
Level = Annotated[
    list[float] | None, Option(help="An interval in percent, such as 80. Repeatable.")
]
Quantiles = Annotated[
    list[str] | None,
    Option(metavar="P,P,...", help="Probabilities to forecast, such as 0.05,0.5,0.95."),
]
Future = Annotated[Path | None, Option(help="A table of the known covariates ahead.")]
Plot = Annotated[Path | None, Option(help="Save a plot here: .png, .svg or .pdf.")]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", help="Save the forecasts here: .csv, .tsv, .parquet or .xlsx."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[
    bool, Option("--force", help="Let an output replace an input, or a file of another kind.")
]
Trainable = Annotated[
    bool, Option(help="Save what update needs. Without it, the file holds less of your data.")
]


def with_options(
    command: Callable[..., Any], name: str, build: Callable[..., Any], **defaults: Any
) -> Callable[..., Any]:
    """Gives a command the options of `build` in place of one parameter, which gets its result."""
    shared = dict(inspect.signature(build).parameters)
    shared |= {key: shared[key].replace(default=value) for key, value in defaults.items()}

    @wraps(command)
    def run(**given: Any) -> Any:
        built = build(**{key: given.pop(key) for key in shared})
        return command(**{name: built}, **given)

    # Typer reads the options from the signature and the annotations.
    merged = [
        each.replace(kind=each.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (shared.values() if own.name == name else [own])
    ]
    run.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in merged}
    return run


def typed(text: str) -> Any:
    """A number, truth value, None or list if the text spells one; else the text."""
    for spelling in (text, {"none": "null"}.get(text.lower(), text.lower()), f"0{text}"):
        try:
            return json.loads(spelling)
        except ValueError:
            continue
    return text


def time_columns(names: list[str] | None) -> Any:
    return () if names == ["none"] else names or None


def moment(text: str | None, flag: str, dayfirst: bool | None) -> Any:
    """A number if the text spells one, and else a time, read as a table's would be."""
    if not isinstance(value := None if text is None else typed(text), str):
        return value
    from fastcast.tables.dates import parse_date

    return parse_date(value, dayfirst, flag)


def probabilities(lists: list[str] | None) -> list[float]:
    try:
        return [float(each) for listed in lists or () for each in listed.split(",")]
    except ValueError:
        hint = "Write numbers between commas, such as 0.05,0.5,0.95."
        raise BadParameter(hint, param_hint="--quantiles") from None


def settings(pairs: list[str] | None) -> dict[str, Any]:
    split = [pair.partition("=") for pair in pairs or ()]
    if not all(equals for _, equals, _ in split):
        raise BadParameter("Write each as NAME=VALUE, such as epochs=10.", param_hint="--set")
    return {name.strip().replace("-", "_"): typed(value.strip()) for name, _, value in split}
