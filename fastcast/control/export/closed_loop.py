"""The closed loop that a controller's self-test runs, with Python's answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcast.backends import current_backend
from fastcast.control.export import rounding
from fastcast.control.export.controller import ControllerProgram
from fastcast.control.export.program import Program
from fastcast.control.export.source import table
from fastcast.control.starting import start_engine
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import SINGLE, Array

# The loop lasts this many predictions, but no fewer ticks than the second number.
_PREDICTIONS, _FEWEST_TICKS = 4, 40
# The load on each control, and each set point's distance from where the plant starts, in spreads.
_LOAD, _DISTANCE = 0.05, 0.3
# How far C may be from Python, in spreads, as a double and as a float. Each solver stops anywhere
# within its tolerance, and the loop carries the difference on.
_TOLERANCE, _FLOAT_TOLERANCE = 2e-3, 2e-2
# A plant that the bounds cannot hold runs away. The loop ends halfway to this many spreads.
_ESCAPE = 20
# Past this spacing of the caller's numbers, in spreads, the type cannot hold the signals.
_COARSEST = 1e-2
# Floats are paired if the bound on a prediction's rounding passes this share of the spread.
_PAIRED_ABOVE = 3e-3


@dataclass(frozen=True)
class ClosedLoop:
    """
    Attributes:
        y, u: The rows that start the controller.
        expected: The outputs and then the inputs of each tick.
    """

    program: ControllerProgram
    y: Array
    u: Array
    setpoints: Array
    load: Array
    expected: Array

    @classmethod
    def of(cls, plan: ControlPlan, real: np.dtype, example: tuple[Array, Array]) -> "ClosedLoop":
        """Its program has paired floats if single ones would spoil a prediction."""
        observer, model, controls = Program(plan.observer, real), plan.observer, list(plan.controls)
        y, u = map(observer.rounded, example)
        controller, load = current_backend().controller(plan), np.zeros(model.u_channels)
        reduced = plan.encoder[0] + y @ plan.encoder[1:] if len(plan.encoder) else y
        start_engine(controller.observer, model, reduced, u)
        controller.restart(u[-1], np.zeros(plan.channels), np.tile(u[-1, controls], plan.horizon))
        plant, load[controls] = controller.observer.copy(), _LOAD * plan.u.spread
        program = ControllerProgram(plan, observer)
        decoder, load = program.decoder, observer.rounded(load)
        setpoints = observer.rounded(y[-1] + np.outer([_DISTANCE, -_DISTANCE], plan.y.spread))

        ticks = _ticks(plan)
        expected: list[Array] = []
        rows, inputs = ([each] for each in plant.history())
        for tick in range(ticks):
            setpoint = np.tile(setpoints[int(2 * tick >= ticks)], (plan.steps, 1))
            applied = controller.solve(setpoint, None, None)
            assert applied is not None
            columns = plant.step(applied + load, None)
            measured = y[-1] + np.inf if columns is None else decoder[0] + columns @ decoder[1:]
            if (np.abs(measured - y[-1]) > _ESCAPE * plan.y.spread).any():
                del expected[max(1, tick // 2) :]
                break
            expected.append(np.r_[measured, applied])
            rows.append(plant.history()[0])
            inputs.append(applied + load)
            measured[0] = np.nan if tick == ticks // 4 else measured[0]
            controller.observe(measured, applied)

        if not expected:
            raise ValueError(
                "The model diverges in one step from its own example rows, so the controller has "
                "no self-test. Fit it with a larger alpha or a lower degree."
            )
        if real == SINGLE:
            y_run, u_run = (np.concatenate(each[: 1 + plan.steps]) for each in (rows, inputs))
            errors = rounding.bounds(observer, y_run, u_run, is_free=True).arithmetic
            # Rounding to the caller's floats is part of that bound, and no pair would lessen it.
            errors = errors - 2 * np.finfo(real).eps * np.abs(reduced).max(axis=0)
            if not (errors @ np.abs(decoder[1:]) <= _PAIRED_ABOVE * plan.y.spread).all():
                program = replace(program, observer=replace(observer, is_paired=True))
        return cls(program, y, u, setpoints, load, np.array(expected))

    @property
    def spread(self) -> Array:
        """Of each output and input. A measured input must come back exactly."""
        plan, inputs = self.program.plan, np.zeros(len(self.load))
        inputs[list(plan.controls)] = plan.u.spread
        return np.r_[plan.y.spread, inputs]

    @property
    def resolution(self) -> Array:
        """The spacing of the caller's numbers in each output and control, in spreads."""
        spacing = np.finfo(self.program.observer.real).eps * np.abs(self.expected).max(axis=0)
        return spacing / np.where(self.spread > 0, self.spread, np.inf)

    @property
    def is_too_coarse(self) -> bool:
        return bool(self.resolution.max() > _COARSEST)

    def fields(self, name: str) -> dict[str, Any]:
        plan, real = self.program.plan, self.program.observer.real
        bounds = np.outer([-1, 1, -1, 1], np.full(len(self.load), np.inf))
        bounds[:, plan.controls] = plan.u.low, plan.u.high, plan.u.du_low, plan.u.du_high
        vectors = {
            "Y_PAST": self.y.ravel(),
            "U_PAST": self.u.ravel(),
            "SETPOINTS": self.setpoints,
            "LOAD": self.load,
            "RANGES": self.program.inward(*bounds[:2]),
            "RATES": self.program.inward(*bounds[2:]),
            "DECODER": self.program.decoder.T,
            "EXPECTED": self.expected,
            "TOLERANCE": self.spread * (_FLOAT_TOLERANCE if real == SINGLE else _TOLERANCE),
        }
        return {
            "name": name,
            "NAME": name.upper(),
            "is_too_coarse": int(self.is_too_coarse),
            "turn": (_ticks(plan) + 1) // 2,
            "past": len(self.y),
            "ticks": len(self.expected),
            "lost": _ticks(plan) // 4,
            "vectors": "\n\n".join(table(key, each, real) for key, each in vectors.items()),
        }


def _ticks(plan: ControlPlan) -> int:
    return max(_FEWEST_TICKS, _PREDICTIONS * plan.steps)
