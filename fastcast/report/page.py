"""Writes a report as one HTML file, with its scripts and its data inside."""

from base64 import b64encode
from importlib.resources import files
from typing import Any

import numpy as np

from fastcast.report.content import Page, Plot, View
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import Array, import_extra

# At 11 bytes each, these and Plotly's 5 MB leave 1.5 MB of 10 for the tables and the small plots.
_MOST_VALUES = 320_000
# Two years of hours stay whole, and a browser still pans them smoothly.
_MOST_POINTS = 18_000
# A small plot is about so many pixels wide.
_MOST_PLOT_POINTS = 400
# A name is cut to so many characters, and a sentence to ten times as many.
_LONGEST_NAME = 100
# Okabe and Ito's colours, which the colour-blind can tell apart. Naive forecasts are grey.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4e9c", "#8c564b")
_GREYS = ("#77828f", "#b0b8c2", "#8f8576")


def require_extra() -> None:
    for module in ("plotly", "jinja2"):
        import_extra(module, "report", "A report")


def write_page(page: Page, path: PathLike) -> None:
    import jinja2
    from plotly.offline import get_plotlyjs

    most = _most_points([view for section in page.sections for view in section.views])
    colours = _colours([kind for _, kind in page.models])
    data = {
        "models": [
            {"name": _cut(name), "colour": colour}
            for (name, _), colour in zip(page.models, colours, strict=True)
        ],
        "sections": [
            {
                "target": _cut(section.target),
                "shown": section.shown,
                "views": [_view_data(view, most) for view in section.views],
                "plots": [_plot_data(plot) for plot in section.plots],
            }
            for section in page.sections
        ],
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"name": _cut, "prose": lambda text: _cut(text, 10 * _LONGEST_NAME)}
    template, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    text = environment.from_string(template).render(
        page=page, data=data, colours=colours, style=style, script=script, plotly=get_plotlyjs()
    )
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "replace")


def _cut(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _colours(kinds: list[str]) -> list[str]:
    """The naive forecasts come last."""
    own = len(kinds) - kinds.count("naive")
    return [*np.resize(_COLOURS, own).tolist(), *np.resize(_GREYS, len(kinds) - own).tolist()]


def _most_points(views: list[View]) -> int:
    """The limit for each view at which all fit the page. Short views leave room to long ones."""
    lengths, widths = np.array([(len(view.x), len(view.values) + 1) for view in views]).T
    sizes = np.minimum(lengths, np.arange(1, _MOST_POINTS + 1)[:, None]) @ widths
    return max(1, int(np.searchsorted(sizes, _MOST_VALUES, "right")))


def _thinned(x: Array, values: Array, most: int) -> tuple[Array, Array, int]:
    """The first x and the mean values of each run of so many points, which is returned too."""
    run = -(-len(x) // most)
    heads, is_known = np.arange(0, len(x), run), ~np.isnan(values)
    sums, counts = (
        np.add.reduceat(each, heads, axis=1, dtype=float)
        for each in (np.where(is_known, values, 0), is_known)
    )
    return x[heads], sums / np.where(counts, counts, np.nan), run


def _view_data(view: View, most: int) -> dict[str, Any]:
    is_dated = view.x.dtype.kind == "M"
    times = (view.x - np.datetime64(0, "ns")) / np.timedelta64(1, "ms") if is_dated else view.x
    x, values, run = _thinned(times, view.values, most)
    return {
        "dated": is_dated,
        "x": _packed(x),
        "values": [_packed(each) for each in values],
        "run": run,
        "band": _cut(view.band_label),
        "focus": view.focus and times[list(view.focus)].tolist(),
    }


def _plot_data(plot: Plot) -> dict[str, Any] | None:
    if not plot.lines:
        return None
    x, values, _ = _thinned(plot.x, np.array(list(plot.lines.values())), _MOST_PLOT_POINTS)
    return {
        "kind": plot.kind,
        "x": x.tolist(),
        "labels": [plot.x_label, plot.y_label],
        "lines": [[model, _packed(each)] for model, each in zip(plot.lines, values, strict=True)],
    }


def _packed(values: Array) -> str:
    return b64encode(values.astype("<f8").tobytes()).decode()
