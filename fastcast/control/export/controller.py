"""A predictive controller as C: its observer's program, and the tables of its solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcast.backends.reference import active_set, gauss_newton
from fastcast.control.export.program import Program
from fastcast.control.export.source import filled, literal, table
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import SINGLE, Array

# Stands for an open bound. Sums and differences of it do not overflow a float.
OPEN = 1e30
# The solver's constants in a double, as in Python, and in a float, whose rounding they must clear.
_CONSTANTS = {
    "STEP_TOLERANCE": (gauss_newton.STEP_TOLERANCE, 5e-4),
    "COST_TOLERANCE": (gauss_newton.COST_TOLERANCE, 1e-6),
    "LEAST_DAMPING": (gauss_newton.LEAST_DAMPING, 1e-7),
    "TINY": (active_set.TINY, 1e-6),
    "LEAST_SLOPE": (active_set.TINY, 1e-7),
    "LEAST_CURVATURE": (1e-11, 1e-6),
    "LEAST_KEPT": (1e-7, 1e-2),
    "FASTEST_RATE": (gauss_newton.FASTEST_RATE,) * 2,
    "TRUSTED_DAMPING": (gauss_newton.TRUSTED_DAMPING,) * 2,
    "SUFFICIENT_DECREASE": (gauss_newton.SUFFICIENT_DECREASE,) * 2,
}


@dataclass(frozen=True)
class ControllerProgram:
    plan: ControlPlan
    observer: Program

    def files(self, name: str, comments: dict[str, str]) -> tuple[str, str]:
        """The header and the source. The observer's own names begin with `name`_observer."""
        inner = self.observer.fields(f"{name}_observer") | {"header": name}
        outer = inner | comments | self._fields() | {"name": name, "NAME": name.upper()}
        outer["declarations"] = filled(self.observer.headers(), inner)
        solver = filled(["prediction.c", "active_set.c", "controller.c"], outer)
        return filled(
            ["controller.h"], outer
        ), f"{filled(self.observer.sources(), inner)}\n{solver}"

    @property
    def decoder(self) -> Array:
        """The affine map from the columns that the observer measures to the outputs."""
        return np.delete(self.plan.output, slice(1, 1 + self.plan.model.latent), axis=0)

    def inward(self, low: Array, high: Array) -> Array:
        """Bounds that are rounded toward each other, so that what obeys them obeys the user's."""
        low, high = np.clip([low, high], -OPEN, OPEN)
        least, most = (each.astype(self.observer.real) for each in (low, high))
        least = np.where(least < low, np.nextafter(least, np.inf), least)
        most = np.where(most > high, np.nextafter(most, -np.inf), most)
        return np.array([np.minimum(least, most), most])

    def _fields(self) -> dict[str, Any]:
        plan, real = self.plan, self.observer.real
        constants = {key: pair[int(real == SINGLE)] for key, pair in _CONSTANTS.items()}
        constants["RESIDUAL_RATE"] = plan.residual_rate
        lines = [f"#define {key} {literal(real.type(each))}" for key, each in constants.items()]
        lines.append(f"#define MOST_TRIALS {gauss_newton.MOST_TRIALS}")
        lines.append(f"#define MOVED_STATES {plan.model.n_starts} /* the rest are disturbances */")
        return {
            "f": "f" * (real == SINGLE),
            "channels": plan.channels,
            "controls": len(plan.controls),
            "horizon": plan.horizon,
            "steps": plan.steps,
            "variables": plan.horizon * len(plan.controls),
            "rows": plan.steps * plan.channels,
            "run_inputs": (plan.model.u_depth + plan.steps) * plan.model.u_channels,
            "has_reducer": int(len(plan.encoder) > 0),
            "bounds_outputs": int(plan.y.penalty.any()),
            "max_iterations": min(plan.max_iterations, 2**31 - 1),
            "constants": "\n".join(lines),
            "control_tables": "\n\n".join(
                table(key, each if each.dtype.kind == "i" else each.clip(-OPEN, OPEN), real)
                for key, each in self._tables().items()
            ),
        }

    def _tables(self) -> dict[str, Array]:
        """INPUT_OF lists the controls and then the measured inputs, and PLACE_OF is its inverse."""
        plan, u, y, decoder = self.plan, self.plan.u, self.plan.y, self.decoder
        inputs = np.array(plan.controls + plan.measured)
        origin = decoder[0] + self.observer.origin[plan.observer.latent :] @ decoder[1:]
        origin = self.observer.rounded(origin)
        tables = {"INPUT_OF": inputs, "PLACE_OF": np.argsort(inputs)}
        tables["U_LOW"], tables["U_HIGH"] = self.inward(u.low, u.high)
        tables["DU_LOW"], tables["DU_HIGH"] = self.inward(u.du_low, u.du_high)
        tables |= {
            "MOVE_LOW": u.du_low / u.spread,
            "MOVE_HIGH": u.du_high / u.spread,
            "U_SPREAD": u.spread,
            "U_CENTRE": u.centre,
            "DU_WEIGHT": u.weight * u.spread**2 / plan.unit,
            "Y_ORIGIN": origin,
            "Y_SPREAD": y.spread,
            "Y_LOW": (y.low - origin) / y.spread,
            "Y_HIGH": (y.high - origin) / y.spread,
            "LEAST_TARGET": (y.least_target - origin) / y.spread,
            "MOST_TARGET": (y.most_target - origin) / y.spread,
            "BAND": y.band / y.spread,
            "Y_WEIGHT": y.weight * y.spread**2 / plan.unit,
            "PENALTY": y.penalty * y.spread**2 / plan.unit,
            "OUTPUT": (decoder[1:] / y.spread).T,
        }
        if len(encoder := plan.encoder):
            intercept = encoder[0] + origin @ encoder[1:]
            tables["REDUCER"] = np.column_stack([intercept, encoder[1:].T * y.spread])
        return tables
