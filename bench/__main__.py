"""python -m bench"""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench import machine, regression, report, running
from bench.case import SEED, Options
from bench.cases import select


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help="Cases, by prefix or pattern: K2, 'K*float32'.")
    ] = None,
    quick: Annotated[bool, typer.Option(help="Small sizes and one round: checks answers.")] = False,
    data: Annotated[Path | None, typer.Option(help="The folder of public data sets.")] = None,
    validation: Annotated[
        bool, typer.Option(help="Use the suite's validation windows, not its test windows.")
    ] = False,
    task: Annotated[
        list[str] | None, typer.Option(help="Only this task of the suite. It may be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws the sweep's shapes.")] = SEED,
    threads: Annotated[int | None, typer.Option(help="Threads for fastcast and its peers.")] = None,
    output: Annotated[Path, typer.Option(help="Where results go.")] = Path("bench-results"),
    rounds: Annotated[int, typer.Option(min=3, help="Interleaved samples of each side.")] = 7,
    against: Annotated[
        str | None, typer.Option(metavar="REV", help="Compare with a git revision, not with peers.")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Name the cases and stop.")] = False,
) -> None:
    """Times fastcast beside its peers, and writes JSON, a table and a chart."""
    options = Options(quick, data and data.resolve(), validation, tuple(task or ()), seed)
    running.prepare(options, threads)
    chosen = select(names or [], quick)
    if list_only:
        print(*chosen, sep="\n")
        return
    output.mkdir(parents=True, exist_ok=True)
    if against:
        verdicts = regression.compare(against, chosen, options, rounds)
        document = {"machine": machine.describe(), "against": against, "cases": verdicts}
        (output / "against.json").write_text(json.dumps(document, indent=1))
        raise typer.Exit(any(verdict["slower"] for verdict in verdicts.values()))
    results, lines = {}, [report.HEADER]
    print(report.HEADER)
    for name, result in running.run_cases(chosen, options, rounds):
        results[name] = result
        rows = report.table_rows(name, result)
        print(*rows, sep="\n", flush=True)
        lines += rows
    lines += report.misses(results)
    print(*report.misses(results), sep="\n")
    document = {
        "machine": machine.describe(),
        "quick": quick,
        "validation": validation,
        "seed": seed,
        "cases": results,
    }
    print(json.dumps(document["machine"]))
    (output / "results.json").write_text(json.dumps(document, indent=1))
    (output / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    report.save_chart(results, output / "results.png")


if __name__ == "__main__":
    typer.run(main)
