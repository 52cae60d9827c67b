"""Printing and saving results."""

import json
from pathlib import Path
from typing import Any

from fastcast.support.atomic import replacing, require_distinct, require_writable


def check_outputs(
    *,
    inputs: list[Path | None],
    table: Path | None = None,
    plot: Path | None = None,
    other: Path | None = None,
) -> None:
    """Before the work, so that a slip in a name loses neither the work nor an input."""
    outputs = [path for path in (table, plot, other) if path]
    for path in outputs:
        require_writable(path)
        require_distinct(path, *inputs)
    if table:
        from fastcast.tables.writing import require_table_name

        require_table_name(table)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ValueError(f"Cannot write {plot}: end its name in .png, .svg or .pdf.")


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
    for name, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        print(f"{name:<{max(map(len, facts))}}  {'-' if text in ('', None) else text}")
    return None


def print_metrics(metrics: Any) -> None:
    def heading(name: str) -> str:
        if name.startswith("coverage_"):
            return f"in {name.removeprefix('coverage_')}% band"
        names = {"mae": "MAE", "rmse": "RMSE", "mape": "MAPE %", "smape": "sMAPE %", "mase": "MASE"}
        return names.get(name, name)

    def spell(value: float) -> str:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")

    table = metrics.rename(columns=heading)
    print(table.to_string(index=False, float_format=spell, na_rep="-", col_space=8))
