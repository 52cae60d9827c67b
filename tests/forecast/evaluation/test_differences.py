"""The intervals of differences cover as often as they claim, on errors that are dependent."""

import numpy as np
import pytest
from scipy import signal, stats

import fastcast as fc
from fastcast.forecast.evaluation.differences import Estimates
from fastcast.forecast.evaluation.layout import Layout
from fastcast.series.time.axis import TimeAxis
from tests.support import load_table, meters

TRIALS = 500


def layout_of(n_series, n_origins, horizon, stride):
    series, origins, steps = np.indices((n_series, n_origins, horizon)).reshape(3, -1)
    origins = origins * stride
    ids, ticks = np.arange(n_series), origins + steps
    return Layout(TimeAxis("row"), ids, series, origins, origins - 1, ticks, steps + 1)


def errors_of(layout, memory, rng):
    """Of unit variance. Half of it is shared by all series, and all of it lingers in time."""
    shocks = rng.normal(size=(len(layout.ids) + 1, layout.ticks.max() + 501))
    common, *own = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[:, 500:]
    return ((common + own) / np.sqrt(2))[layout.series, layout.ticks]


@pytest.mark.parametrize("metric", ["mae", "rmse"])
@pytest.mark.parametrize(
    "shape, memory",
    [((1, 180, 24, 24), 0.98), ((8, 30, 12, 12), 0.9), ((1, 400, 12, 1), 0.9), ((5, 6, 8, 8), 0.8)],
    ids=["lingering", "many series", "overlapping", "six forecasts"],
)
def test_intervals_cover_the_true_difference(shape, memory, metric, rng):
    layout, power = layout_of(*shape), 1 + (metric == "rmse")
    truth = 0.2 if metric == "rmse" else 0.2 * np.sqrt(2 / np.pi)
    covered, covered_if_independent = np.zeros(2), 0
    for _ in range(TRIALS):
        terms = [np.abs(size * errors_of(layout, memory, rng)) ** power for size in (1.2, 1)]
        estimates = Estimates.of(terms, layout, 1, metric == "rmse")
        found = [estimates.difference(0, 1, level) for level in (80, 95)]
        covered += [each.low < truth < each.high for each in found]
        assert (found[1].p_value < 0.05) == (not found[1].low < 0 < found[1].high)
        gaps = terms[0] - terms[1]
        covered_if_independent += abs(gaps.mean() - truth) < 1.96 * gaps.std() / gaps.size**0.5
    assert 0.73 < covered[0] / TRIALS < 0.86
    assert 0.91 < covered[1] / TRIALS < 0.98
    if metric == "mae":
        assert covered_if_independent / TRIALS < 0.7


def test_independent_errors_get_nearly_the_interval_of_a_t_test(rng):
    layout = layout_of(1, 2000, 1, 1)
    widths = []
    for terms in np.abs(rng.normal(size=(100, 2, 2000))):
        found = Estimates.of(list(terms), layout, 1, False).difference(0, 1, 95)
        widths.append((found.high - found.low) / (2 * 1.96 * stats.sem(terms[0] - terms[1])))
    assert 1 < np.mean(widths) < 1.1


def linear(**options):
    return fc.Forecaster(6, target="load", model="linear", **options)


@pytest.mark.parametrize("metric", ["mae", "rmse", "mape", "smape", "mase", "pinball"])
def test_differences_are_those_of_the_metrics(metric):
    models = {"plain": linear(), "weather": linear(known="temperature")}
    result = fc.backtest(models, load_table(2000), 0.4, quantiles=(0.1, 0.9))
    errors, found = result.metrics.set_index("model")[metric], result.differences(metric)
    assert len(found) == (1 if metric == "pinball" else 6)
    expected = errors[found["model"]].to_numpy() - errors[found["against"]].to_numpy()
    np.testing.assert_allclose(found["difference"], expected)
    assert (found["low"] < found["difference"]).all()
    assert found["low"][0] > 0
    others = result.differences(metric, against="plain")
    assert set(others["against"]) == {"plain"}
    assert others["high"][0] == pytest.approx(-found["low"][0])


def test_copies_of_a_series_add_no_certainty():
    one = meters(1)
    copies = one.loc[one.index.repeat(5)].assign(meter=list("abcde") * len(one))
    naive = fc.Forecaster(6, target="load", id="meter", model="seasonal_naive")
    alone, together = (fc.backtest({"a": naive}, each).differences() for each in (one, copies))
    np.testing.assert_allclose(together[["low", "high"]], alone[["low", "high"]], atol=1e-9)


def test_too_few_forecasts_give_no_interval_and_equal_models_no_difference():
    few = fc.backtest(linear(id="meter"), meters(), -12, stride=1).differences()
    assert few["difference"].notna().all()
    assert few[["low", "high", "p_value"]].isna().all(axis=None)
    same = fc.backtest({"a": linear(), "b": linear()}, load_table(400)).differences()
    assert list(same.iloc[0])[3:] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"metric": "pinball"}, "metric must be one of 'mae'"),
        ({"against": "x"}, "against must be one of 'linear', 'seasonal_naive'"),
        ({"level": 0.95}, "a percentage"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fc.backtest(linear(), load_table(400)).differences(**options)
