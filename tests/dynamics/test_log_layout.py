"""Logs whose index or shape contradicts the order of their rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastcast as fc

U = np.random.default_rng(0).uniform(-1, 1, 300)
Y = lfilter([0.2], [1, -0.8], U)
SECONDS = pd.date_range("2024-01-01", periods=300, freq="s")


def narx():
    return fc.NARX(1, loss="one_step", alpha=1e-9)


def logs(index=SECONDS):
    return pd.Series(Y, index), pd.Series(U, index)


@pytest.mark.parametrize(
    "index",
    [
        SECONDS + pd.to_timedelta(np.resize([0, 0.2, -0.1], 300), "s"),
        SECONDS - SECONDS[0],
        pd.bdate_range("2024-01-01", periods=300, freq="C", holidays=["2024-05-01"]),
        pd.period_range("2000-01", periods=300, freq="M"),
        pd.date_range("2000-01-01", periods=300, freq="MS"),
        pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Berlin"),
    ],
    ids=["jitter", "durations", "business days", "periods", "months", "clock change"],
)
def test_an_even_index_changes_nothing(index):
    np.testing.assert_array_equal(
        narx().fit(*logs(index)).plan_.weights(), narx().fit(Y, U).plan_.weights()
    )


@pytest.mark.parametrize("fit", [fc.identify, fc.StateSpace().fit, narx().fit])
def test_an_index_that_contradicts_the_rows_is_refused(fit):
    y, u = logs()
    with pytest.raises(ValueError, match="sort_index"):
        fit(y[::-1], u[::-1])
    with pytest.raises(ValueError, match=r"00:00:10 follows 2024-01-01 00:00:08.* 1 s"):
        fit(y.drop(SECONDS[9]), u.drop(SECONDS[9]))
    with pytest.raises(ValueError, match=r"row of y is at 2024-01-01 00:00:05.*align"):
        fit([y, y.iloc[5:]], [u, u.iloc[:-5]])


def test_other_indexes_and_rates_are_checked():
    gapped = pd.date_range("2024-01-01", periods=301, freq="D").delete(9)
    for index in (gapped.astype("timestamp[ns][pyarrow]"), gapped.to_period("D")):
        with pytest.raises(ValueError, match="evenly spaced"):
            narx().fit(*logs(index))
    with pytest.raises(ValueError, match="lacks a time"):
        narx().fit(*logs(SECONDS.insert(9, pd.NaT)[:-1]))
    slow = logs(pd.date_range("2025-01-01", periods=300, freq="4s"))
    with pytest.raises(ValueError, match="steps from 1 to 4 s"):
        narx().fit(*map(list, zip(logs(), slow, strict=True)))


def test_a_history_must_be_in_order_and_end_evenly():
    (y, u), model = logs(), narx().fit(Y, U)
    with pytest.raises(ValueError, match="sort_index"):
        model.stepper(y[::-1], u[::-1])
    for start in (model.stepper, model.linearize):
        with pytest.raises(ValueError, match="y_past ends at 2024-01-01 00:01:39, but u_past at"):
            start(y.iloc[:100], u)
    with pytest.raises(ValueError, match="evenly spaced"):
        model.simulate(y, u.drop(SECONDS[9]), u_past=u)
    np.testing.assert_array_equal(
        model.simulate(y.drop(SECONDS[9]), u, u_past=u), model.simulate(Y, U, u_past=U)
    )


@pytest.mark.parametrize("fit", [fc.identify, fc.StateSpace().fit, fc.NARX().fit])
def test_a_transposed_log_is_refused(fit):
    with pytest.raises(ValueError, match=r"300 channels but only 2 row.*transpose"):
        fit(np.stack([Y, -Y]), np.stack([U, U**2]))
