"""A user's own object as a member."""

import pickle

import numpy as np
import pytest

import fastcast as fc
from fastcast.forecast.task import Forecast
from tests.support import load_table


class Oracle:
    """Knows the formula of the table, and checks that it is shown no future."""

    span, fits = 30, 0

    def fit(self, panel, task):
        self.fits, self.rows = self.fits + 1, panel.n_rows

    def forecast(self, panel, origins, task):
        rows = origins[:, None] + np.arange(task.horizon)
        assert np.isnan(panel.targets[:, rows]).all()
        assert (panel.lengths <= self.span + task.horizon).all()
        hours = panel.ticks_of(rows) / 3.6e12
        return (100 + 20 * np.sin(hours * np.pi / 12) + 2 * np.abs(panel.known[0, rows] - 15))[None]


class WithQuantiles(Oracle):
    name = "wide"

    def forecast(self, panel, origins, task):
        mean = super().forecast(panel, origins, task)
        return Forecast(mean, np.array([mean - 3.2 * (level - 0.5) for level in task.quantiles]))

    def update(self, panel, fresh, task):
        self.rows += fresh.sum()


def forecaster(model):
    return fc.Forecaster(6, target="load", known="temperature", model=model)


def test_a_good_object_gets_the_weight_and_conformal_bands():
    oracle = Oracle()
    result = fc.backtest(forecaster(["theta", oracle]), load_table(2000), level=80)
    assert result.metrics["model"][0] == "Oracle"
    assert result.metrics["mae"][0] < 0.85
    assert 74 < result.metrics["coverage_80"][0] < 86
    assert oracle.fits == 0
    assert result.forecaster.fitted_.ensemble.members[0].model.model.rows == 1600


def test_its_quantiles_are_sorted_and_its_update_is_called():
    table = load_table(806)
    fitted = forecaster(WithQuantiles()).fit(table[:700]).update(table[700:800])
    member = fitted.fitted_.ensemble.members[0]
    assert (member.name, member.model.model.rows) == ("wide", 800)
    assert member.spread_weight > 0
    forecast = pickle.loads(pickle.dumps(fitted)).predict(future=table[800:], level=80)
    assert (forecast["load_hi_80"] - forecast["load_lo_80"]).between(2, 3.2).all()


def test_a_wrong_shape_and_saving_are_refused_by_name(tmp_path):
    class Flat(Oracle):
        def forecast(self, panel, origins, task):
            return np.zeros(task.horizon)

    with pytest.raises(ValueError, match=r"Flat.forecast gave .*\(targets, origins, horizon\)"):
        forecaster(Flat()).fit(load_table(300))
    with pytest.raises(ValueError, match="pickle the model"):
        forecaster(Oracle()).fit(load_table(300)).save(tmp_path / "model")
