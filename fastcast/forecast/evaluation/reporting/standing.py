"""The ranking of the models on one target, as a table and in words."""

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastcast.forecast.evaluation.differences import Difference
from fastcast.forecast.evaluation.metrics import summarise
from fastcast.forecast.evaluation.references import cycle_rows, naive_seasons
from fastcast.report.content import Cell, Listing, Tile
from fastcast.support.checks import Array

if TYPE_CHECKING:
    from fastcast.forecast.evaluation.results import Backtest

_LEVEL = 95
METRICS = {
    "mae": ("MAE", "mean absolute error"),
    "rmse": ("RMSE", "root mean squared error"),
    "mape": ("MAPE", "mean absolute percentage error"),
    "smape": ("sMAPE", "symmetric mean absolute percentage error"),
    "mase": ("MASE", "mean absolute scaled error"),
    "bias": ("Bias", "mean of forecast minus actual"),
    "pinball": ("Pinball", "loss of the quantiles"),
}


class Standing:
    """Models are known by their position in the metrics, where the forecasters come first.

    Attributes:
        order: The models, from the lowest error to the highest.
        lead: The best of the forecasters, which the report is about.
        rival: The best model that is no forecaster, or else the next forecaster, if there is one.
    """

    def __init__(self, backtest: "Backtest", target: Hashable, metric: str) -> None:
        self.backtest, self.target, self.metric = backtest, target, metric
        self.label, self.meaning = METRICS[metric]
        self.errors = [score.errors for score in backtest._scores if score.target == target]
        self.names, self.estimates = backtest._estimates(target, metric)
        self.order: list[int] = np.argsort(self.estimates.values, kind="stable").tolist()
        self.n_forecasters = len(backtest.forecasters)
        self.lead, *others = (each for each in self.order if each < self.n_forecasters)
        rivals = [each for each in self.order if each >= self.n_forecasters] + others
        self.rival = rivals[0] if rivals else None

    @cached_property
    def actual(self) -> Array:
        """NaN in the rows that are not scored."""
        values = self.backtest._table.numbers(f"{self.target}_actual")
        return np.where(np.isnan(self.errors[0]["mae"]), np.nan, values)

    @cached_property
    def totals(self) -> list[dict[str, float]]:
        everything = np.zeros(self.backtest._n_rows, np.int64)
        means = (summarise(errors, everything) for errors in self.errors)
        return [{name: float(mean[0]) for name, mean in each.items()} for each in means]

    @property
    def kinds(self) -> list[str]:
        kinds = ["forecaster"] * self.n_forecasters + ["baseline"] * len(self.backtest._baselines)
        return kinds + ["naive"] * (len(self.names) - len(kinds))

    def by(self, model: int, groups: Array, metric: str | None = None) -> Array:
        """A model's error in each group of rows."""
        metric = metric or self.metric
        return summarise({metric: self.errors[model][metric]}, groups)[metric]

    def verdict(self) -> str:
        best, *others = self.order
        if np.isnan(error := self.estimates.values[best]):
            return f"No model has a {self.meaning} here, so there is no ranking."
        first = f"{self.names[best]} has the lowest {self.meaning}"
        if not others:
            return f"{self.names[best]} has a {self.meaning} of {measured(error, self.metric)}."
        gap, name = self._gap(others[0], best), self.names[others[0]]
        if not gap.difference:
            return f"{self.names[best]} and {name} share the lowest {self.meaning}."
        if np.isnan(gap.low):
            doubt = "There are too few forecasts to tell whether that is chance."
        elif gap.low > 0:
            doubt = "A gap this large is unlikely to be chance."
        else:
            doubt = "A gap this small could be chance."
        return f"{first}, {self._share(others[0], best):.1%} below that of {name}. {doubt}"

    def tiles(self) -> list[Tile]:
        name, totals = self.names[self.lead], self.totals[self.lead]
        tiles = [
            Tile(measured(totals[each], each), f"{METRICS[each][1].capitalize()} of {name}")
            for each in dict.fromkeys([self.metric, "mape"])
            if not np.isnan(totals[each])
        ]
        if self.rival is not None and np.isfinite(share := self._share(self.rival, self.lead)):
            side = "Less" if share >= 0 else "More"
            tiles.append(Tile(f"{abs(share):.1%}", f"{side} error than {self.names[self.rival]}"))
        if not np.isnan(bias := totals["bias"]):
            side = "high" if bias > 0 else "low"
            tiles.append(
                Tile(measured(bias, "bias"), f"Bias: too {side} on average" if bias else "Bias")
            )
        return tiles

    def ranking(self) -> Listing:
        others = [
            each
            for each in ("mae", "rmse", "mape", "mase", "bias", "pinball")
            if each != self.metric and not np.isnan(self.totals[0].get(each, np.nan))
        ]
        rows, errors = [], self.estimates.values
        for model in self.order:
            totals = self.totals[model]
            bar = errors[model] / errors.max() if errors.max() > 0 else None
            rows.append(
                [
                    Cell(self.names[model], self._about(model), model=model),
                    Cell(self._rating(model)),
                    Cell(measured(errors[model], self.metric), bar=bar),
                    self._behind(model),
                    *(Cell(measured(totals.get(each, np.nan), each)) for each in others),
                ]
            )
        caption = (
            f"By {self.meaning} ({self.label}), on the same rows for every model. The range is "
            f"the {_LEVEL}% confidence interval of the gap. If it includes zero, the order could "
            "be chance."
        )
        header = ["Model", "Standing", self.label, "Gap to the best"]
        return Listing("Ranking", caption, header + [METRICS[each][0] for each in others], rows, 2)

    def _about(self, model: int) -> str:
        if (kind := self.kinds[model]) != "naive":
            return "made elsewhere" if kind == "baseline" else ""
        fitted = self.backtest.forecaster.fitted_
        rows = naive_seasons(fitted.schema.axis, fitted.task.season)[self.names[model]]
        day, week = cycle_rows(fitted.schema.axis)
        cycle = {1: "value", day: "day", week: "week"}.get(rows, f"{rows:,} rows")
        return f"repeats the last {cycle}"

    def _gap(self, model: int, against: int) -> Difference:
        return self.estimates.difference(model, against, _LEVEL)

    def _share(self, model: int, against: int) -> float:
        """The part of `model`'s error that `against` saves."""
        error = self.estimates.values[model]
        return self._gap(model, against).difference / error if error > 0 else np.nan

    def _rating(self, model: int) -> str:
        gap = self._gap(model, self.order[0])
        if np.isnan(gap.difference):
            return ""
        if not gap.difference:
            return "Best"
        if np.isnan(gap.low):
            return "Too few forecasts to tell"
        return "Clearly behind" if gap.low > 0 else "Too close to call"

    def _behind(self, model: int) -> Cell:
        gap = self._gap(model, self.order[0])
        if not gap.difference > 0:
            return Cell("")
        aside = "" if np.isnan(gap.low) else f"({number(gap.low)} to {number(gap.high)})"
        return Cell(f"+{number(gap.difference)}", aside)


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    if np.isnan(value):
        return ""
    if 99.95 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value else "0"


def measured(value: float, metric: str) -> str:
    text = number(value)
    sign = "+" if metric == "bias" and value > 0 else ""
    return text and sign + text + "%" * metric.endswith("mape")
