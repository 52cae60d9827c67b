"""Results as text and as a chart."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_VERDICTS = {True: "met", False: "MISSED", None: ""}
HEADER = "| case | fastcast | fastest peer | ratio | of ceiling | target | |\n" + "|---" * 7 + "|"


def duration(seconds: float) -> str:
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((pair for pair in units if seconds >= pair[1] * 0.9995), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def table_rows(name: str, result: dict[str, Any]) -> list[str]:
    if "skipped" in result:
        rows = [[name, f"skipped: {result['skipped']}", "", "", "", "", ""]]
    elif "figures" in result:
        rows = [_figure_cells(name, figure) for figure in result["figures"]]
    else:
        rows = [_race_cells(name, result)]
        for peer, seconds in result["beside"].items():
            rows.append([*_times(name, result["seconds"], peer, seconds), "", "none", ""])
    return ["| " + " | ".join(cells) + " |" for cells in rows]


def _times(name: str, seconds: float, peer: str, peer_seconds: float) -> list[str]:
    ratio = peer_seconds / seconds
    times = f"{ratio:,.{2 if ratio < 10 else 0}f}x"
    return [name, duration(seconds), f"{peer} {duration(peer_seconds)}", times]


def _race_cells(name: str, race: dict[str, Any]) -> list[str]:
    targets = [f"{race['target']:.4g}x"] if race["target"] else []
    targets += [f"{race['target_share']:.0%} of ceiling"] if race.get("target_share") else []
    return [
        *_times(name, race["seconds"], race["peer"], race["peer_seconds"]),
        f"{race['share']:.0%} of {race['ceiling']}" if "share" in race else "",
        " or ".join(targets),
        _VERDICTS[race["met"]],
    ]


def _figure_cells(name: str, figure: dict[str, Any]) -> list[str]:
    signs = {"at_least": "≥", "at_most": "≤"}
    bounds = [f"{sign} {figure[key]:.4g}" for key, sign in signs.items() if figure[key] is not None]
    label, value = f"{name}: {figure['label']}", f"{figure['value']:.4g}"
    others = ", ".join(f"{other} {theirs:.4g}" for other, theirs in figure["beside"].items())
    ratios = ", ".join(
        f"{figure['value'] / theirs:.3f}" for theirs in figure["beside"].values() if theirs
    )
    return [label, value, others, ratios, "", ", ".join(bounds), _VERDICTS[figure["met"]]]


def misses(results: dict[str, dict[str, Any]]) -> list[str]:
    """The races that miss their targets, worst first."""
    missed = sorted(
        (each["ratio"], name) for name, each in results.items() if each.get("met") is False
    )
    rows = [table_rows(name, results[name])[0] for _, name in missed]
    return ["", "Missed, worst first:", "", HEADER, *rows] if rows else []


def save_chart(results: dict[str, dict[str, Any]], path: Path) -> None:
    races = {name: result for name, result in results.items() if "ratio" in result}
    if not races:
        return
    figure = Figure(figsize=(9, 1.2 + 0.24 * len(races)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:red" if race["met"] is False else "tab:blue" for race in races.values()]
    axes.barh(list(races), [race["ratio"] - 1 for race in races.values()], left=1, color=colours)
    targets = [race["target"] or float("nan") for race in races.values()]
    axes.plot(targets, list(races), "k|", label="target")
    axes.set(xscale="log", xlabel="times faster than the fastest peer", ylim=(len(races), -1))
    axes.legend()
    figure.savefig(path, dpi=110)
