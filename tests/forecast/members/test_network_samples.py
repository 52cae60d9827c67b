"""How often the network learns from each sample."""

import numpy as np

import fastcast as fc
from fastcast.forecast.demo import demo_table
from fastcast.forecast.members.network.optimizer import LEAST_USES, USUAL_USES, _uses


def test_a_window_counts_by_its_scale_within_its_series_whatever_the_unit():
    scales = np.array([1, 3, 1000, 3000, np.nan, 1e-6, 1, 0])
    expected = [0.5, 1.5, 0.5, 1.5, 1, LEAST_USES / USUAL_USES, 2, 1]
    uses = _uses(scales, np.array([0, 0, 1, 1, 1, 2, 2, 3]))
    np.testing.assert_allclose(uses / USUAL_USES, expected, rtol=1e-5)


def test_a_window_that_is_drawn_twice_has_the_inputs_that_it_has_alone(rng):
    targets = ["load", "temperature"]
    fitted = fc.Forecaster(4, target=targets, model="network").fit(demo_table(days=10)).fitted_
    inputs, panel, task = fitted.ensemble.members[0].model.inputs, fitted.history, fitted.task
    origins, targets = rng.integers(40, 43, 30), rng.integers(0, 2, 30)
    steps, ages = rng.integers(0, 4, (30, 2)), rng.choice([5, inputs.span], 30)

    def rows(at):
        tables = inputs.of(panel, targets[at], origins[at], task, steps[at], ages[at]).tables
        return np.hstack([table[index] for table, index in tables])

    np.testing.assert_array_equal(rows(slice(None)), np.vstack([rows([at]) for at in range(30)]))
