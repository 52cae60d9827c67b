"""The forecasts of a backtest, and their errors beside those of seasonal naive."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.evaluation.metrics import Errors, summarise
from fastcast.forecast.forecaster import Forecaster
from fastcast.series.frames import open_table
from fastcast.series.output import Columns, write_frame
from fastcast.support.checks import Array


class Score(NamedTuple):
    """The errors of one model on one target, row by row of the forecasts."""

    model: str
    target: Hashable
    errors: Errors


@dataclass(frozen=True, repr=False)
class Backtest:
    """
    Attributes:
        forecasts: `predict`'s columns, plus cutoff, step and each target's actual value.
        forecaster: As last fitted or updated.
    """

    forecasts: Any
    forecaster: Forecaster
    _scores: list[Score]

    @cached_property
    def metrics(self) -> Any:
        """A row for each model and target. MAPE, sMAPE and coverage are percentages."""
        return self.metrics_by()

    def metrics_by(self, *columns: Hashable) -> Any:
        """The metrics for each "step", "cutoff" or "series", or another column of `forecasts`."""
        table, id = open_table(self.forecasts, "the forecasts"), self.forecaster.fitted_.schema.id
        named = [id if name in ("series", "id") and id is not None else name for name in columns]
        labels = list(dict.fromkeys(map(table.label, named)))
        groups, firsts = table.groups(labels)
        names, measures = self._summary(groups, as_text=table.library != "pandas")
        taken, rows = dict(names + measures), np.tile(firsts, len(self._scores))
        keys: Columns = [
            (f"by_{label}" if label in taken else label, table.cells(label, rows))
            for label in labels
        ]
        return write_frame(table.library, names + keys + measures)

    def plot(self) -> Any:
        """A Matplotlib figure: the last forecasts with their bands, and the error by step."""
        from fastcast.forecast.charts import backtest_figure

        fitted, table = self.forecaster.fitted_, open_table(self.forecasts, "the forecasts")
        steps = np.arange(len(table)) % fitted.task.horizon
        by_step = [(score.model, summarise(score.errors, steps)) for score in self._scores]
        return backtest_figure(fitted.schema, fitted.task.horizon, table, by_step)

    def __repr__(self) -> str:
        names, measures = self._summary(np.zeros(len(self.forecasts), np.int64), as_text=False)
        table = write_frame("pandas", names + measures)
        return table.to_string(index=False, float_format="{:.4g}".format)

    def _summary(self, groups: Array, as_text: bool) -> tuple[Columns, Columns]:
        """The model and target, and the measures, for each score and group."""
        means = [summarise(score.errors, groups) for score in self._scores]
        n_groups = len(means[0]["mae"])
        models = np.array([score.model for score in self._scores], object)
        targets = (str(score.target) if as_text else score.target for score in self._scores)
        names: Columns = [
            ("model", models.repeat(n_groups)),
            ("target", np.fromiter(targets, object).repeat(n_groups)),
        ]
        # The baseline has no quantiles, and so lacks the measures of those.
        absent = np.full(n_groups, np.nan)
        return names, [
            (name, np.concatenate([each.get(name, absent) for each in means])) for name in means[0]
        ]
