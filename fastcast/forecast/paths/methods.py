"""The methods of a Forecaster that draw joint paths."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.outputs import Numbers, Outputs
from fastcast.forecast.paths.outlook import outlook_of
from fastcast.forecast.paths.periods import checked_period
from fastcast.forecast.paths.sampling import sample_paths
from fastcast.forecast.paths.totals import HOWS, aggregate
from fastcast.support.checks import one_of, whole_number
from fastcast.support.notices import note
from fastcast.tables.names import find_column, listed, same_name


class JointPaths:
    """A base class of `Forecaster`."""

    _fitted: Callable[..., FittedForecaster]

    def sample(
        self,
        n: int,
        history: Any = None,
        future: Any = None,
        *,
        covariates: Any = None,
        at: Any = None,
        random_state: int = 0,
    ) -> Any:
        """`n` possible futures, in which steps, targets and series err together as they did on the
        rows that the fit held back.

        The result has the rows of `predict` once for each path: its id and time columns, then
        `path`, which counts from 0, and the targets. Over many paths, each row has the expected
        value and nearly the quantiles that `predict` gives. A series without data is NaN.

        Args:
            history, future, covariates, at: As in `predict`.
            random_state: The seed.
        """
        n, seed = whole_number(n, "n"), whole_number(random_state, "random_state", least=0)
        return sample_paths(outlook_of(self._fitted(), history, future, covariates, at), n, seed)

    def aggregate(
        self,
        how: str = "sum",
        *,
        by: Hashable | Sequence[Hashable] = (),
        per: str | int | None = None,
        history: Any = None,
        future: Any = None,
        level: Numbers = (),
        quantiles: Numbers = (),
        covariates: Any = None,
        at: Any = None,
    ) -> Any:
        """Sums the series in each group, then takes `how` over each period.

        The result has the `by` columns, the time at which each period starts, the columns of each
        target as in `predict`, and `status`. That is "missing_series" where a series of the group
        has no forecast and is left out, and "partial_period" where the forecast covers only part
        of a period. Bands and peaks come from joint paths.

        Args:
            how: "sum", "mean" or "max". The plain column is the expected value, so that of a peak
                lies above the highest row of `predict`.
            by: Static columns to group by, or the id column. With none, all series are summed.
            per: A period of the local clock, such as "h", "1D", "W" or "MS", or a number of rows.
                With None, each row is a period.
            history, future, level, quantiles, covariates, at: As in `predict`.
        """
        fitted, outputs = self._fitted(), Outputs.of(level, quantiles)
        how, period = one_of(how, "how", HOWS), checked_period(per, fitted.schema.axis)
        if per is None and how != "sum":
            note(f"Without per, each row is its own {how}. For one in each day, pass per='1D'.")
        outlook = outlook_of(fitted, history, future, covariates, at)
        return aggregate(outlook, how, _group_names(by, list(outlook.labels)), period, outputs)


def _group_names(by: Any, names: list[Hashable]) -> list[Hashable]:
    asked = list(listed(by))
    for each in asked:
        if not any(same_name(each, name) for name in names):
            fix = f"Use one of {names}, or leave" if names else "The model has no id column: leave"
            raise ValueError(f"The series cannot be grouped by {each!r}. {fix} out by.")
    return list(dict.fromkeys(find_column(names, each) for each in asked))
