"""The benchmark's own checks can fail."""

import numpy as np
import pytest

from bench.case import Race
from bench.regression import verdict


def test_a_wrong_answer_stops_a_race():
    Race(lambda: np.ones(3), {"peer": lambda: np.ones(3)}).verify()
    for wrong in (1.001, np.nan):
        with pytest.raises(AssertionError, match="differ"):
            Race(lambda wrong=wrong: np.full(3, wrong), {"peer": lambda: np.ones(3)}).verify()


def test_a_slowdown_is_told_from_noise():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.04, (300, 7)))
    assert np.mean([verdict(list(each), 10)["slower"] for each in noise]) < 0.01
    assert np.mean([verdict(list(1.2 * each), 10)["slower"] for each in noise]) > 0.95
