"""What a report says. All text is plain, and is escaped when the page is written."""

from typing import NamedTuple

from fastcast.support.checks import Array


class Cell(NamedTuple):
    """
    Attributes:
        aside: Smaller text after the main one.
        bar: From 0 to 1, the length of a bar beside the text.
        model: The position of the model whose colour marks the cell.
        view: The position of the view that a click on the cell opens.
    """

    text: str
    aside: str = ""
    bar: float | None = None
    model: int | None = None
    view: int | None = None


class Listing(NamedTuple):
    """A table. Its first `text_columns` are aligned to the left, and the others to the right."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int = 1


class Plot(NamedTuple):
    """
    Attributes:
        kind: "line", "bar", or "calibration" for lines beside the diagonal.
        x: Numbers, or labels.
        lines: By the position of each model. Without any, only the caption is shown.
    """

    title: str
    caption: str
    kind: str
    x_label: str
    y_label: str
    x: Array
    lines: dict[int, Array]


class View(NamedTuple):
    """Forecasts and actual values over time.

    Attributes:
        x: Local times, or whole numbers.
        values: (lines, times): the actual values, each model's forecast, then the two ends of the
            band if it has a `band_label`.
        focus: The first and the last position to highlight.
    """

    label: str
    x: Array
    values: Array
    band_label: str = ""
    focus: tuple[int, int] | None = None


class Tile(NamedTuple):
    value: str
    label: str


class Section(NamedTuple):
    """All about one target. `shown` are the models that its views draw at first, the lead first."""

    target: str
    verdict: str
    tiles: list[Tile]
    ranking: Listing
    shown: list[int]
    views: list[View]
    plots: list[Plot]
    listings: list[Listing]


class Page(NamedTuple):
    """`models` has each model's name, and "forecaster", "baseline" or "naive"."""

    title: str
    facts: list[str]
    caveat: str
    models: list[tuple[str, str]]
    sections: list[Section]
    notes: list[str]
    findings: list[Listing]
