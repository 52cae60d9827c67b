"""Matplotlib figures of plain arrays. None opens a window or changes a global setting."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes

from fastcast.support.checks import Array

MOST_PANELS = 4
ACTUAL, FORECAST = "0.15", "tab:blue"


class Figure(figure.Figure):
    def _repr_png_(self) -> bytes:
        """Shows in a notebook without pyplot."""
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def new_figure(
    rows: int, columns: int = 1, height: float = 3, **options: Any
) -> tuple[Figure, Any]:
    result = Figure(figsize=(10, height * rows + 0.3), dpi=110, layout="constrained")
    grid = result.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return result, grid


def legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, borderaxespad=0)


def loss_figure(train: Sequence[float], validation: Sequence[float], loss: str) -> Figure:
    result, ((axes,),) = new_figure(1, height=4)
    for label, values in (("training", train), ("validation", validation)):
        axes.plot(np.arange(1, len(values) + 1), values, marker=".", label=label)
    axes.set(xlabel="epoch", ylabel=f"{loss.upper()} of the scaled targets", yscale="log")
    axes.locator_params("x", integer=True)
    legend_above(axes)
    return result


def run_figure(run: Array, truth: Array, names: Sequence[str]) -> Figure:
    """(steps, channels) each: the first channels' free run beside the truth, and the difference."""
    panels = min(run.shape[1], MOST_PANELS)
    result, grid = new_figure(panels, 2, 2.2, sharex=True, width_ratios=(2, 1))
    for channel, (both, difference) in enumerate(grid):
        both.plot(truth[:, channel], color=ACTUAL, lw=1, label="measured")
        both.plot(run[:, channel], color=FORECAST, lw=1, label="run")
        both.set_ylabel(names[channel], parse_math=False)
        miss = run[:, channel] - truth[:, channel]
        difference.plot(miss, color="tab:red", lw=1, label="run less measured")
    for top, bottom in zip(grid[0], grid[-1], strict=True):
        legend_above(top)
        bottom.set_xlabel("step")
    return result
