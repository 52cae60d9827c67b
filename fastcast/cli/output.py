"""Printing and saving results."""

import json
import math
from itertools import zip_longest
from pathlib import Path
from typing import Any

from fastcast.support.atomic import replacing
from fastcast.support.overwriting import Kind, require_replaceable


def check_outputs(
    *,
    inputs: list[Path | None],
    table: Path | None = None,
    plot: Path | None = None,
    model: Path | None = None,
    report: Path | None = None,
    force: bool,
) -> None:
    """Before the work, so that a slip in a name loses neither the work nor another file."""
    if model:
        require_replaceable(model, Kind.model, inputs, force)
    if table:
        from fastcast.tables.writing import table_kind

        require_replaceable(table, table_kind(table), inputs, force)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ValueError(f"Cannot write {plot}: end its name in .png, .svg or .pdf.")
    if plot:
        require_replaceable(plot, Kind.plot, inputs, force)
    if report:
        from fastcast.report.page import require_extra

        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"Cannot write {report}: end its name in .html.")
        require_extra()
        require_replaceable(report, Kind.report, inputs, force)


def save_plot(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft)


def records(table: Any) -> list[dict[str, Any]]:
    """With times in ISO 8601 and null for what is missing, every digit kept."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def print_json(document: Any) -> None:
    def spell(value: Any) -> Any:
        return value.isoformat() if hasattr(value, "isoformat") else str(value)

    print(json.dumps(document, indent=2, default=spell))


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(facts)
    width = max(map(len, facts))
    for name, value in facts.items():
        for label, line in zip_longest([name], _lines(value), fillvalue=""):
            print(f"{label:<{width}}  {line}".rstrip())
    return None


def _lines(value: Any) -> list[str]:
    """A list of dicts, such as an ensemble's members, becomes a table with a heading."""
    if isinstance(value, dict):
        return [f"{name}: {_cell(each)}" for name, each in value.items()] or ["-"]
    if not isinstance(value, list | tuple):
        return ["-" if value in ("", None) else str(value)]
    if not value or not all(isinstance(each, dict) for each in value):
        return [", ".join(map(str, value)) or "-"]
    names = list(dict.fromkeys(name for each in value for name in each))
    rows = [names, *([_cell(each.get(name)) for name in names] for each in value)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4g}"
    return _lines(value)[0]


def print_table(metrics: Any) -> None:
    def heading(name: str) -> str:
        if name.startswith("coverage_"):
            return f"in {name.removeprefix('coverage_')}% band"
        names = {"mae": "MAE", "rmse": "RMSE", "mape": "MAPE %", "smape": "sMAPE %", "mase": "MASE"}
        return names.get(name, name)

    def spell(value: float) -> str:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")

    table = metrics.rename(columns=heading)
    print(table.to_string(index=False, float_format=spell, na_rep="-", col_space=8))
