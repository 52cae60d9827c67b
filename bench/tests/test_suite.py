"""The suite's windows, metrics and planted faults, on a table small enough to check by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench.suite.faults import IN_TARGETS, Place
from bench.suite.scores import score
from bench.suite.tasks import Task


def rising_task(lengths=(30, 24)):
    """Each series rises by one a row. There are two windows of two rows, three rows apart."""
    tables = [
        pd.DataFrame({"id": str(n), "time": pd.date_range("2020", periods=n), "y": np.arange(n)})
        for n in sorted(lengths)
    ]
    table = pd.concat(tables, ignore_index=True)
    return Task("rising", table, {}, ["y"], [], [], 2, 1, 2, 3, "SQL", pooled=False)


def test_windows_count_back_from_the_end_of_each_series():
    first, second = rising_task().split()
    assert first.ahead["y"].tolist() == [19, 20, 25, 26]
    assert first.history.groupby("id")["y"].max().tolist() == [18, 24]
    assert second.fresh["y"].tolist() == [19, 20, 21, 25, 26, 27]
    assert second.ahead["y"].tolist() == [22, 23, 28, 29]


def test_validation_windows_end_where_the_test_windows_start():
    assert rising_task().for_validation().split()[-1].ahead["y"].tolist() == [17, 18, 23, 24]
    assert rising_task([12]).for_validation().windows == 1


def test_scores_by_hand():
    task = rising_task()
    too_high = [
        window.ahead["y"].to_numpy().reshape(2, 1, 2, 1) + np.full(9, 3.0)
        for window in task.split()
    ]
    assert score(task, too_high) == pytest.approx({"MASE": 3, "QL": 3})
    pooled = replace(task, quantile_metric="WQL", pooled=True)
    assert score(pooled, too_high)["QL"] == pytest.approx(8 * 3 / (90 + 102))
    too_high[0][0, 0, 0, 0] = np.nan
    with pytest.raises(AssertionError, match="no forecast"):
        score(task, too_high)


@pytest.mark.parametrize("fault", IN_TARGETS.values())
def test_a_fault_changes_every_series_of_a_copy(fault):
    task = rising_task()
    faulty = fault(task.table, ["y"], Place.of(task, task.table, rows_after=4))
    assert task.table.equals(rising_task().table)
    for name, series in faulty.groupby("id"):
        assert series["y"].tolist() != list(range(int(name)))
        assert series["y"].tolist()[-4:] == list(range(int(name)))[-4:]
