import numpy as np
import pytest

import fastcast as fc
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from tests.plants import percent_error

MOTION = np.interp(np.arange(500), np.linspace(0, 500, 9), [0, 1, 1, 0, 2, 2, 0, 3, 0]) / 4000
COURSE = np.tile(np.append(MOTION, -MOTION), 4).cumsum()


def servo(pushes):
    """The position and the force of an axis that follows the course. It drags more one way."""
    position, speed, rows = 0.0, 0.0, []
    for wanted, push in zip(COURSE, pushes, strict=True):
        force = 3000 * (wanted - position) - 10_000 * speed + push
        rows.append((position, force))
        speed += 2e-5 * force - (0.012 if speed > 0 else 0.01) * speed
        speed -= np.clip(speed, -4e-6, 4e-6)
        position += speed
    return np.transpose(rows)


@pytest.mark.parametrize("seed", [0, 1])
def test_an_axis_that_repeats_one_motion_is_not_learned_by_heart(seed):
    model = fc.identify(*servo(0 * COURSE), random_state=seed)
    assert (model.states_, model.integrators_) == (2, 1)
    assert percent_error(model, *servo(np.arange(len(COURSE)) // 70 % 2 * 3.0)) < 2


def test_held_back_rows_are_known_to_repeat_the_others(rng):
    cycle, noise = rng.normal(size=(43, 2)).repeat(10, axis=0), rng.normal(size=(1500, 2))
    for u, repeats in (np.tile(cycle, (4, 1))[:1500] + noise / 10, True), (noise, False):
        assert HeldBack(Trajectories.read(u[:, 0], u), 0).is_repeat() == repeats
