"""The options that say how to read a table, which every command with a table shares."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fastcast.cli.options import with_options

_option = partial(Option, rich_help_panel="Reading the file")


def _reading(
    encoding: Annotated[
        str | None, _option(help="Such as shift_jis, if not UTF-8 or Windows-1252.")
    ] = None,
    sheet: Annotated[str | None, _option(help="A sheet's name, or its number from 1.")] = None,
    header: Annotated[
        int | None, _option(min=1, help="The line that names the columns, counting from 1.")
    ] = None,
    date_format: Annotated[
        str | None, _option(help="How dates are written, such as '%d%m%Y %H%M'.")
    ] = None,
    dayfirst: Annotated[
        bool | None, _option(help="Whether 01/02/2024 is in February, if no date tells.")
    ] = None,
    decimal: Annotated[
        str | None, _option(help="The decimal mark, . or , if no number tells.")
    ] = None,
    missing: Annotated[
        list[str] | None, _option(help="A code for a missing value, such as -999. Repeatable.")
    ] = None,
    wide: Annotated[
        str | None,
        _option(
            metavar="times|series", help="The table has a column for each time of day or series."
        ),
    ] = None,
) -> Any:
    given = dict(locals())
    from fastcast.tables.options import ReadOptions

    return ReadOptions.of(**given)


def with_reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command those options in place of its parameter `reading`."""
    return with_options(command, "reading", _reading)


def read_to_fit(path: Path, reading: Any, forecaster: Any, *others: Any) -> Any:
    """Reads a table, and tells the forecasters of the id or the period that a wide one gains."""
    from fastcast.series.files import with_roles
    from fastcast.tables.reading import read_file
    from fastcast.tables.shapes import PERIOD, SERIES

    if reading.wide == "series" and forecaster.id is None:
        forecaster.id = SERIES
    time = list(forecaster.time or ())
    covariates = [*forecaster.observed, *forecaster.known]
    table = read_file(path, with_roles(reading, forecaster.id, time, forecaster.target, covariates))
    if reading.wide == "times" and table.columns[-2] == PERIOD and len(time) < 2:
        forecaster.time = [
            (time or table.select_dtypes(["datetime", "datetimetz"]).columns)[0],
            PERIOD,
        ]
    for other in others:
        other.set_params(id=forecaster.id, time=forecaster.time)
    return table


def read_for(path: Path, reading: Any, fitted: Any) -> Any:
    """Reads a table for a fitted forecaster."""
    from fastcast.series.files import for_schema
    from fastcast.tables.reading import read_file

    return read_file(path, for_schema(reading, fitted.schema))


def read_covariates(path: Path | None, reading: Any, model: Any) -> Any:
    """Reads a table of covariates, if there is one, for a Forecaster or for what its fit left."""
    from fastcast.series.files import read_covariate_file

    if path is None:
        return None
    roles = getattr(model, "schema", model)
    names = getattr(roles, "covariate_names", None) or [*roles.observed, *roles.known]
    time = tuple(each for each in roles.time or () if each is not None)
    return read_covariate_file(path, replace(reading, id=roles.id, time=time), names)
