"""The forecasts of a backtest, and their errors beside those of the baselines."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.evaluation.differences import Difference, Estimates
from fastcast.forecast.evaluation.hindsight import unpublished_covariates
from fastcast.forecast.evaluation.layout import CALENDAR_FIELDS, Layout
from fastcast.forecast.evaluation.metrics import POINT_LOSSES, Errors, summarise
from fastcast.forecast.forecaster import Forecaster
from fastcast.series.frames import Table, open_table
from fastcast.series.output import Columns, write_frame
from fastcast.support.atomic import PathLike, require_writable
from fastcast.support.checks import Array, one_of, real_number
from fastcast.tables.names import same_name

# A notebook shows the first and last of more rows than this.
_NOTEBOOK_ROWS = 60


class Score(NamedTuple):
    """The errors of one model on one target, row by row of the forecasts."""

    model: str
    target: Hashable
    errors: Errors


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """What `backtest` returns.

    Attributes:
        forecasts: `predict`'s columns, plus cutoff, step and each target's actual value, and
            `issued` if there is a schedule or a time of publication.
            A comparison adds a column for each baseline and naive forecast. For a dict of
            forecasters, it has the rows of each in turn, and the column "model".
        forecaster: As last fitted or updated. Of several, the first.
        notes: The data warnings that the backtest gave.
    """

    forecasts: Any
    forecaster: Forecaster
    _scores: list[Score]
    notes: tuple[str, ...] = ()
    _named: dict[str, Forecaster] = field(default_factory=dict)
    _baselines: tuple[str, ...] = ()
    _data: Any = None

    @property
    def forecasters(self) -> dict[str, Forecaster]:
        """Each forecaster by its name in the metrics, as last fitted or updated."""
        return dict(self._named) or {self._scores[0].model: self.forecaster}

    @cached_property
    def metrics(self) -> Any:
        """A row for each model and target. MAPE, sMAPE and coverage are percentages."""
        return self.metrics_by()

    def metrics_by(self, *columns: Hashable) -> Any:
        """The metrics for each "hour", "weekday" or "month" of the local clock, for each "step",
        "cutoff" or "series", or for each value of another column of `forecasts`."""
        library, n_rows = self._table.library, self._n_rows
        keys: Columns = []
        groups = np.zeros(n_rows, np.int64)
        if columns:
            table = open_table(write_frame(library, list(dict(map(self._key, columns)).items())))
            groups, firsts = table.groups(table.names)
            rows = np.tile(firsts, len(self._scores))
            keys = [(label, table.cells(label, rows)) for label in table.names]
        names, measures = self._summary(groups, as_text=library != "pandas")
        taken = dict(names + measures)
        keys = [(f"by_{label}" if label in taken else label, cells) for label, cells in keys]
        return write_frame(library, names + keys + measures)

    def differences(
        self, metric: str = "mae", *, against: str | None = None, level: float = 95
    ) -> Any:
        """For each pair of models, `model`'s error minus that of `against`, and how sure that is.

        The columns are model, against, target, difference, low, high and p_value. The interval
        allows for errors that depend on each other over time and between series. It is NaN with
        fewer than three forecast times that do not overlap.

        Args:
            metric: "mae", "rmse", "mape", "smape", "mase" or "pinball".
            against: Compares all others with this model only.
            level: The confidence of the interval, as a percentage.
        """
        choices = [each for each in (*POINT_LOSSES, "pinball") if each in self._scores[0].errors]
        one_of(metric, "metric", choices)
        real_number(level, "level, a percentage,", 1, 99.9)
        library, names, numbers = self._table.library, [], []
        for target in self.forecaster.fitted_.schema.targets:
            models, estimates = self._estimates(target, metric)
            pairs = list(combinations(range(len(models)), 2))
            if against is not None:
                other = models.index(one_of(against, "against", models))
                pairs = [(model, other) for model in range(len(models)) if model != other]
            label = target if library == "pandas" else str(target)
            names += [(models[model], models[other], label) for model, other in pairs]
            numbers += [estimates.difference(model, other, level) for model, other in pairs]
        columns: Columns = [
            (name, np.fromiter((row[at] for row in names), object))
            for at, name in enumerate(("model", "against", "target"))
        ]
        columns += zip(Difference._fields, np.reshape(numbers, (-1, 4)).T.copy(), strict=True)
        return write_frame(library, columns)

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        metric: str = "mae",
        target: Hashable | None = None,
    ) -> None:
        """Writes one HTML file that works offline. It needs the `report` extra.

        Args:
            title: The heading of the page.
            metric: What ranks the models: "mae", "rmse", "mape", "smape" or "mase".
            target: The one target to show. By default the page has the first eight.
        """
        from fastcast.forecast.evaluation.reporting import describe
        from fastcast.report.page import require_extra, write_page

        require_extra()
        require_writable(path)
        write_page(describe(self, title, one_of(metric, "metric", POINT_LOSSES), target), path)

    def plot(self) -> Any:
        """A Matplotlib figure: the first forecaster's last forecasts with their bands, and each
        model's error by step."""
        from fastcast.forecast.charts import backtest_figure

        steps, groups = np.unique(self._layout.steps, return_inverse=True)
        by_step = [(score.model, summarise(score.errors, groups)) for score in self._scores]
        schema = self.forecaster.fitted_.schema
        return backtest_figure(schema, self._table, self._layout, steps, by_step)

    def __repr__(self) -> str:
        table = self._in_pandas().to_string(index=False, float_format="{:.4g}".format)
        return f"{table}\n{caveat}" if (caveat := self._caveat) else table

    def _repr_html_(self) -> str:
        from fastcast.forecast.evaluation.reporting import notebook_summary

        options = {"index": False, "na_rep": "", "border": 0, "max_rows": _NOTEBOOK_ROWS}
        metrics = self._in_pandas().to_html(float_format="{:.4g}".format, escape=True, **options)
        return notebook_summary(self, metrics)

    @property
    def _unpublished(self) -> list[Any]:
        found = (unpublished_covariates(each.fitted_) for each in self.forecasters.values())
        return list(dict.fromkeys(name for each in found for name in each))

    @property
    def _caveat(self) -> str:
        """What a reader must know before trusting the errors, if anything."""
        names = ", ".join(map(str, self._unpublished))
        return names and (
            f"These errors assume perfect forecasts of {names}. "
            "If that is not known ahead, expect larger errors in use."
        )

    @property
    def _n_rows(self) -> int:
        return len(self._scores[0].errors["mae"])

    @property
    def _table(self) -> Table:
        return self._table_of(self._scores[0].model)

    def _table_of(self, forecaster: str) -> Table:
        """One forecaster's rows of `forecasts`."""
        first = list(self.forecasters).index(forecaster) * self._n_rows
        return open_table(self.forecasts[first : first + self._n_rows], "the forecasts")

    @cached_property
    def _layout(self) -> Layout:
        return Layout.read(self.forecaster.fitted_.schema, self._table)

    def _key(self, name: Hashable) -> tuple[Hashable, Any]:
        """A label and a value for each row. A column of that name comes before the calendar."""
        table, id = self._table, self.forecaster.fitted_.schema.id
        if name in CALENDAR_FIELDS and not any(same_name(name, each) for each in table.names):
            return name, self._layout.calendar(str(name))
        if name == "series" and id is None and name not in table.names:
            return name, np.zeros(len(table), np.int64)
        label = table.label(id if name in ("series", "id") and id is not None else name)
        return label, table.cells(label, np.arange(len(table)))

    def _estimates(self, target: Hashable, metric: str) -> tuple[list[str], Estimates]:
        """Of the models that have this metric."""
        terms = {
            score.model: score.errors[metric]
            for score in self._scores
            if score.target == target and metric in score.errors
        }
        season, is_root = self.forecaster.fitted_.task.season, metric == "rmse"
        return list(terms), Estimates.of(list(terms.values()), self._layout, season, is_root)

    def _in_pandas(self) -> Any:
        names, measures = self._summary(np.zeros(self._n_rows, np.int64), as_text=False)
        return write_frame("pandas", names + measures)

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
        # Baselines have no quantiles, and so lack the measures of those.
        absent = np.full(n_groups, np.nan)
        return names, [
            (name, np.concatenate([each.get(name, absent) for each in means])) for name in means[0]
        ]
