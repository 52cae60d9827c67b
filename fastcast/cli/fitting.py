"""The commands that fit and update a Forecaster, and that check its data."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from fastcast.cli import options as o
from fastcast.cli.forecaster_options import (
    ForecasterOptions,
    with_forecaster_options,
    with_optional_forecaster,
)
from fastcast.cli.output import check_outputs, print_facts, print_json, records
from fastcast.cli.reading import read_covariates, read_for, read_to_fit, with_reading_options


@with_forecaster_options
@with_reading_options
def fit(
    options: ForecasterOptions,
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
    forecaster = fit_to_files(options.one(), data, covariates, reading)
    forecaster.save(output, trainable=trainable)
    print_facts(forecaster.info() | {"saved_to": str(output)}, as_json)


@with_optional_forecaster
@with_reading_options
def check(
    options: ForecasterOptions,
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
    from fastcast.series.cleaning.listing import findings_before_fit
    from fastcast.series.frames import open_table
    from fastcast.series.inference import SchemaOptions
    from fastcast.tables.writing import write_table

    *models, data = files
    if len(models) + bool(options.given["target"]) != 1:
        raise BadParameter("Give either a saved model and a table, or a table and its --target.")
    check_outputs(inputs=[*files], table=output, force=force)
    if models:
        options.require_none()
        forecaster = forecaster_file(models[0]).decode()
        findings = forecaster.check(read_for(data, reading, forecaster.fitted_))
    else:
        if options.given["model"] or options.given["settings"]:
            options.one(default_horizon=1)  # refuses them if they are mistaken
        # A real Forecaster would import scikit-learn, which takes longer than all else.
        forecaster = SimpleNamespace(**options.parameters())
        table = open_table(read_to_fit(data, reading, forecaster))
        findings = findings_before_fit(table, SchemaOptions.of(forecaster), forecaster.holidays)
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
    data: Annotated[
        Path | None, Argument(help="The newer rows. Leave it out to store only --covariates.")
    ] = None,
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
    file, output = forecaster_file(model), output or model
    check_outputs(inputs=[data, covariates], model=output, force=force)
    forecaster = file.decode()
    table = data and read_for(data, reading, forecaster.fitted_)
    forecaster.update(table, read_covariates(covariates, reading, forecaster.fitted_))
    forecaster.save(output, trainable=trainable)
    print_facts(forecaster.info() | {"saved_to": str(output)}, as_json)


def fit_to_files(forecaster: Any, data: Path, covariates: Path | None, reading: Any) -> Any:
    table = read_to_fit(data, reading, forecaster)
    return forecaster.fit(table, read_covariates(covariates, reading, forecaster))


def forecaster_file(path: Path) -> Any:
    from fastcast.modelfile.file import ModelFile

    file = ModelFile.read(path)
    if file.kind != "Forecaster":
        raise ValueError(f"{path} holds a {file.kind}, but this command needs a Forecaster.")
    return file
