"""The commands that take a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.output import print_facts, records
from fastcast.cli.reading import with_reading_options
from fastcast.support.overwriting import Kind, require_replaceable


@with_reading_options
def score(
    model: o.ModelFile,
    source: Annotated[Path, Argument(metavar="INPUT", help="CSV, Parquet or a folder of Parquet.")],
    output: Annotated[
        Path, Option("--output", "-o", help="Where the Parquet goes.", show_default=False)
    ],
    future: o.Future = None,
    covariates: o.Covariates = None,
    at: o.At = None,
    keep: Annotated[list[str] | None, Option(help="A column to carry along. Repeatable.")] = None,
    level: o.Level = None,
    quantiles: o.Quantiles = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Leave out malformed series, and list them.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, help="Start a local Dask cluster of this size.")
    ] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask cluster to join.")] = None,
    id: Annotated[
        str | None, Option(help="A kept column that stays text, as it is written.")
    ] = None,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Stream a large input through a saved model. A rerun resumes where the last one stopped."""
    summary = fc.score_files(
        model,
        source,
        output,
        future=future,
        covariates=covariates,
        at=o.moment(at, "--at", reading.dayfirst),
        keep=keep or (),
        level=level or (),
        quantiles=o.probabilities(quantiles),
        force=force,
        skip_bad=skip_bad,
        workers=workers,
        scheduler=scheduler,
        **vars(reading) | {"id": id},
    )
    print_facts(summary._asdict(), as_json)


def export(
    model: o.ModelFile,
    folder: Annotated[Path | None, Argument(help="The same as --output.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for C, or a file for ONNX.")
    ] = None,
    name: Annotated[str, Option(help="The prefix of the C files and functions.")] = "model",
    dtype: Annotated[str, Option(help="double or float, for C.")] = "double",
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Write a NARX or a StateSpace as C99 source, or a Transformer as ONNX."""
    from fastcast.control.export.c import exported_files

    if output and folder:
        raise BadParameter("Say where to write once, here or as FOLDER.", param_hint="--output")
    if (output := output or folder) is None:
        raise BadParameter("Say where to write.", param_hint="--output")
    loaded, written = fc.load(model), [output]
    if hasattr(loaded, "export_onnx"):
        require_replaceable(output, Kind.onnx, [model], force)
        loaded.export_onnx(output)
    elif output.is_file():
        raise ValueError(f"{output} is a file, but C is exported to a folder. Name a folder.")
    else:
        for file in exported_files(name) if output.is_dir() else ():
            require_replaceable(output / file, Kind.c_export, [model], force)
        written = fc.export_c(loaded, output, name, dtype=dtype)
    print_facts({"written": list(map(str, written))}, as_json)


def info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Show what a saved model is, and what its fit chose."""
    print_facts(model_facts(fc.load(model), as_json), as_json)


def model_facts(model: Any, as_json: bool) -> dict[str, Any]:
    """A model of a plant also gives its channels by name, and its held-back errors."""
    facts: dict[str, Any] = {"kind": type(model).__name__}
    if not hasattr(model, "output_names_"):
        return facts | model.info()
    outputs, inputs, errors = model.output_names_, model.input_names_, model.validation_
    facts |= {"outputs": outputs, "inputs": inputs} | model.info()
    if not as_json:
        # What the fit chose stands in for the setting that asked for it.
        facts = {name.removesuffix("_"): value for name, value in facts.items()}
        for key, names in (("lags", outputs), ("input_lags", inputs)):
            # Behind a reducer, the lags are those of its components.
            if key in facts and (key == "input_lags" or facts.get("reducer") is None):
                facts[key] = dict(zip(names, facts[key], strict=True))
    return facts | {"validation": [] if errors is None else records(errors.reset_index())}
