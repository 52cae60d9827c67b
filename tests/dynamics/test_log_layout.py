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
        pd.bdate_range("2024-01-01", periods=300),
        pd.date_range("2000-01-01", periods=300, freq="MS"),
        pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Berlin"),
    ],
    ids=["jitter", "durations", "business days", "months", "clock change"],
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
    with pytest.raises(ValueError, match=r"Row 0 of y is at 2024-01-01 00:00:05.*align"):
        fit([y, y.iloc[5:]], [u, u.iloc[:-5]])


def test_a_history_must_be_in_order_and_end_evenly():
    (y, u), model = logs(), narx().fit(Y, U)
    with pytest.raises(ValueError, match="sort_index"):
        model.stepper(y[::-1], u[::-1])
    with pytest.raises(ValueError, match="evenly spaced"):
        model.simulate(y, u.drop(SECONDS[9]), u_past=u)
    np.testing.assert_array_equal(
        model.simulate(y.drop(SECONDS[9]), u, u_past=u), model.simulate(Y, U, u_past=U)
    )


@pytest.mark.parametrize("fit", [fc.identify, fc.StateSpace().fit, fc.NARX().fit])
def test_a_transposed_log_is_refused(fit):
    with pytest.raises(ValueError, match=r"300 channels but only 2 row.*transpose"):
        fit(np.stack([Y, -Y]), np.stack([U, U**2]))
