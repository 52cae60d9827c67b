"""The command that identifies a plant from its logs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.models import model_facts
from fastcast.cli.output import check_outputs, print_facts, save_plot
from fastcast.cli.reading import with_reading_options
from fastcast.support.notices import held_notes

_LEGEND = """
validation has the RMSE of free runs of so many steps on held-back rows, as a share of the output's
standard deviation: for the model, for the training mean, and for holding the last value."""


@with_reading_options
def identify(
    data: o.Data,
    target: Annotated[list[str], Option(help="An output of the plant. Repeatable.")],
    input: Annotated[list[str] | None, Option(help="An input that drives it. Repeatable.")] = None,
    id: Annotated[str | None, Option(help="The column that tells runs apart.")] = None,
    time: Annotated[
        list[str] | None,
        Option(
            help="The column of dates, clocks or numbers; twice for a date and a clock; none for "
            "the order of the rows. Default: the one column of dates, or one named like a time."
        ),
    ] = None,
    tz: Annotated[str | None, Option(help="The time zone of stamps that have none.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the model here.")] = None,
    plot: Annotated[
        Path | None, Option(help="Save a free run through the longest fitted run: .png or .svg.")
    ] = None,
    random_state: Annotated[int, Option(help="The seed.")] = 0,
    reading: Any = None,
    as_json: o.Json = False,
    force: o.Force = False,
    trainable: o.Trainable = True,
) -> None:
    """Find a model of a plant from its logs, and show its held-back errors."""
    from fastcast.series.logs.runs import read_runs

    check_outputs(inputs=[data], model=output, plot=plot, force=force)
    runs = read_runs(data, reading, target, input or [], id, o.time_columns(time), tz)
    model = fc.identify(runs.y, runs.u if input else None, random_state=random_state)
    if output:
        model.save(output, trainable=trainable)
    if plot:
        y, u = max(zip(runs.y, runs.u, strict=True), key=lambda run: len(run[0]))
        with held_notes():  # The fit gave them for the same rows.
            figure = model.plot(y, u if input else None)
        save_plot(figure, plot)
    read = {"time": runs.time, "step": runs.step, "runs": len(runs.y)}
    read["rows"] = sum(map(len, runs.y))
    saved = {name: str(path) for name, path in (("saved_to", output), ("plot", plot)) if path}
    print_facts(read | model_facts(model, as_json) | saved, as_json)
    if not as_json:
        print(_LEGEND)
