"""Every form that a tuned peer may choose is right, and the sweep follows its seed."""

import numpy as np
import pytest

from bench import report, row_peers
from bench.case import CASES, SEED, Race
from bench.cases.sweep.draws import draw_sweep
from bench.row_races import Shape
from bench.timing import time_race
from fastcast import FeatureRidge


@pytest.mark.parametrize("size", [{"degree": 1}, {"degree": 2}, {"degree": 3}, {"nodes": 9}])
def test_every_form_in_numpy(monkeypatch, size):
    monkeypatch.setattr(row_peers, "fastest", lambda candidates, quick: list(candidates()))
    shape = Shape(700, 4, **size)
    X, y = shape.data(shape.rows)
    model = FeatureRidge(shape.features(), 1.0).fit(X, y)
    expansion, readout = model.plan_.expansion, model.plan_.readout
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    scores = row_peers.numpy_score(expansion, readout.weights, readout.intercept, scaled, False)
    fits = row_peers.numpy_fit(expansion, X, y, 1.0, False)
    assert len(scores) > 1 and len(fits) > 1
    for score in scores:
        np.testing.assert_allclose(score(), model.predict(X), atol=1e-12)
    for fit in fits:
        np.testing.assert_allclose(fit(), readout.weights, atol=1e-9)


def test_the_fastest_candidate_is_kept():
    assert row_peers.fastest(lambda: [lambda: sum(range(10**5)), lambda: 7], False)() == 7


def test_a_peer_beside_is_checked_and_shown_but_changes_no_verdict():
    def work(count):
        return lambda: min(sum(range(count)), 1)

    race = Race(work(10_000), {"named": work(300_000)}, 2, beside={"stronger": work(2)})
    result = time_race(race, rounds=1, pause=0)
    assert result["met"] and result["peer"] == "named"
    assert "stronger" in report.table_rows("case", result)[1]
    with pytest.raises(AssertionError, match="stronger"):
        Race(work(2), {}, beside={"stronger": lambda: 2}).verify()


def test_a_seed_replaces_the_sweeps_cases():
    drawn = []
    for seed in (SEED, 1, SEED):
        draw_sweep(seed)
        drawn.append([name for name in CASES if name.startswith("sweep/")])
    assert drawn[0] == drawn[2] != drawn[1]
    assert len(drawn[0]) == len(drawn[1])
