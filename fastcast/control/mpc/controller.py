"""The predictive controller that users hold."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.protocol import Controller
from fastcast.control.fitted import FittedModel
from fastcast.control.mpc.observer import starting_state
from fastcast.control.mpc.operating_point import OperatingPoint
from fastcast.control.mpc.planning import Settings, control_plan
from fastcast.control.ranges import Ranges
from fastcast.control.simulation import as_runs, one_row
from fastcast.control.starting import start_engine
from fastcast.plans.control import STATUSES
from fastcast.plans.learning import FilterStart
from fastcast.support import checks
from fastcast.support.atomic import PathLike
from fastcast.support.checks import Array

Bounds = tuple[Any, Any] | None


class MPC:
    """Model predictive control on a fitted `NARX` or `StateSpace`. In each tick, call `solve`,
    apply its input, and pass the measurement that follows to `observe`. Use it from one thread at
    a time.

    It minimises the sum of `y_weight * (y - setpoint)**2 + du_weight * du**2` over the horizon. An
    observer estimates constant disturbances, so that neither they nor a wrong gain leave an offset.
    Given floats or float64 arrays, `solve(out=...)` and `observe` allocate nothing on the native
    back end.

    Args:
        y_past, u_past: The latest rows, newest last, as for the model's `simulate`.
        horizon: The steps that are planned. If the dead time is more than half of it, the
            prediction goes on for that dead time, with the last input and set point held. It
            also goes on if the loop would otherwise be unstable, as with an inverse response.
        u_bounds, du_bounds: Hard bounds (low, high) on the inputs and on their change in one step.
            Each side is a number, one for each input, or None. If the last input lies too far
            outside `u_bounds` for both to hold, `u_bounds` does.
        y_bounds: Soft bounds on the outputs, which are passed only slightly or of necessity.
        y_weight, du_weight: A number, or one for each channel. None is one over the square of the
            channel's spread in the training data.
        measured: The positions or names of inputs that are disturbances, not controls.
        max_iterations: The most Gauss-Newton steps in one `solve`.
        observer_steps: The time constant of the estimate of disturbances. A longer one is calmer,
            a shorter one meets a load sooner. None chooses by the plant's delay and noise.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> controller = fc.MPC(fc.NARX(1).fit(y, u), y, u, u_bounds=(-1, 1))
        >>> level = y[-1]
        >>> for tick in range(50):
        ...     (valve,) = controller.solve(0.5)
        ...     level = 0.8 * level + 0.2 * valve  # the plant
        ...     controller.observe(level, valve)
        >>> print(round(level, 2), controller.status_)
        0.5 ok
    """

    def __init__(
        self,
        model: Any,
        y_past: Any,
        u_past: Any,
        horizon: int = 20,
        *,
        u_bounds: Bounds = None,
        du_bounds: Bounds = None,
        y_bounds: Bounds = None,
        y_weight: Any = None,
        du_weight: Any = None,
        measured: Sequence[int | str] | None = (),
        max_iterations: int = 100,
        observer_steps: int | None = None,
    ) -> None:
        if not (isinstance(model, FittedModel) or hasattr(model, "stepper")):
            raise TypeError(
                f"MPC takes a fitted NARX or StateSpace, not a {type(model).__name__}. For a "
                "file, use MPC.load."
            )
        fitted = model if isinstance(model, FittedModel) else FittedModel.of(model)
        if not fitted.plan.u_channels:
            raise ValueError("The model has no inputs to control. Fit it with inputs u.")
        if not fitted.plan.row.expansion.has_kernel:
            raise ValueError("MPC needs a degree above 0, or an activation that is given by name.")
        bounds, weights = (u_bounds, du_bounds, y_bounds), (y_weight, du_weight)
        given = Settings(horizon, *bounds, *weights, measured, max_iterations, observer_steps)
        point = OperatingPoint.of(
            fitted.plan, Ranges.of(fitted.plan, fitted.example, fitted.limits)
        )
        self._names, self._example, self._backend = fitted.names, fitted.example, current_backend()
        self._plan = control_plan(fitted.plan, point, fitted.names[1], given)
        self._attach(self._backend.controller(self._plan))
        self.reset(y_past, u_past)

    @classmethod
    def load(cls, path: PathLike, y_past: Any, u_past: Any, *args: Any, **options: Any) -> Self:
        """A controller on a saved model, with the other arguments of `MPC`. It imports neither
        scikit-learn, SciPy, pandas, Numba nor torch."""
        return cls(FittedModel.read(path), y_past, u_past, *args, **options)

    # For speed, each method passes its arguments on unchecked, and checks them only on a refusal.

    def solve(self, setpoint: Any, out: Array | None = None, *, measured: Any = None) -> Array:
        """Returns the row of inputs to apply now. It is within the bounds whatever `status_` says.

        Args:
            setpoint: A number, a row, or a row for each step of the horizon.
            measured: The measured inputs from this step on, in the same forms. None holds those
                last observed.
        """
        result = self._solve(setpoint, out, measured)
        return self._checked_solve(setpoint, out, measured) if result is None else result

    def observe(self, y: Any, u: Any) -> None:
        """Records the measurement that followed, and the inputs that were really applied.

        NaN or infinity marks a missing value. The prediction stands in for a missing output, the
        plan for a missing control, and the last value for a missing measured input.
        """
        if not self._observe(y, u):
            self._observe(one_row(y, "y", self._names[0]), one_row(u, "u", self._names[1]))

    def reset(self, y_past: Any, u_past: Any) -> None:
        """Starts again from these histories, with no estimate of the disturbances."""
        plan, model = self._plan, self._plan.model
        for values, names in zip((y_past, u_past), self._names, strict=True):
            checks.require_same_order(values, names)
        if u_past is None or not (last := as_runs(u_past, "u_past", model.u_channels, 1)).size:
            raise ValueError("u_past needs a row, since the first move is from its last input.")
        engine = self._backend.engine(model, None, FilterStart.of(model) if model.latent else None)
        start_engine(engine, model, y_past, u_past)
        (history, inputs), covariances = engine.history(), engine.covariances()
        row, covariance = starting_state(
            model, plan.observer, history, covariances[0] if covariances else None
        )
        held = np.clip(last[0, -1, list(plan.controls)], plan.u.low, plan.u.high)
        self._engine.observer.reset(row, inputs, covariance)
        self._engine.restart(last[0, -1], np.zeros(plan.channels), np.tile(held, plan.horizon))

    @property
    def plan_(self) -> Array:
        """The (horizon, inputs) of the last solve. Row 0 is the input that it returned."""
        return self._engine.planned()

    @property
    def prediction_(self) -> Array:
        """The (steps, outputs) that the last solve expects, or NaN if it has none."""
        return self._engine.predicted().reshape(self._plan.steps, -1)

    @property
    def converged_(self) -> bool:
        """Whether the last solve found a minimum."""
        return self._engine.converged

    @property
    def iterations_(self) -> int:
        """The Gauss-Newton steps of the last solve."""
        return self._engine.iterations

    @property
    def status_(self) -> str:
        """The first of these that applies:

        - "diverged": the prediction or its slopes blew up, and the input is only a safe one.
        - "no_measurement": a value was missing from the last `observe`.
        - "unconverged": the solver stopped early, with the best plan so far.
        - "out_of_reach": the prediction ends over 2% of an output's spread from its set point.
        - "ok".
        """
        return STATUSES[self._engine.status]

    def __reduce__(self) -> NoReturn:
        raise TypeError("An MPC cannot be pickled or copied. Save its model, and use MPC.load.")

    def _attach(self, engine: Controller) -> None:
        """Caches the engine's bound methods, because each lookup would allocate one."""
        self._engine, self._solve, self._observe = engine, engine.solve, engine.observe

    def _checked_solve(self, setpoint: Any, out: Array | None, measured: Any) -> Array:
        plan, (outputs, inputs) = self._plan, self._names
        if out is not None:
            checks.require_out(out, (len(inputs),), checks.DOUBLE)
        if measured is not None and not plan.measured:
            raise ValueError("This controller has no measured inputs. Name them in MPC(measured=).")
        if measured is not None:
            measured = self._steps(measured, "measured", [inputs[k] for k in plan.measured])
        result = self._solve(self._steps(setpoint, "setpoint", outputs), None, measured)
        assert result is not None
        if out is not None:
            out[:] = result
        return result if out is None else out

    def _steps(self, given: Any, name: str, names: list[str]) -> Array:
        """A row for each step of the prediction."""
        checks.require_same_order(given, names)
        values, n = checks.as_finite(given, name), len(names)
        horizon, steps = self._plan.horizon, self._plan.steps
        if values.ndim < 2:
            values = values.reshape((-1, 1) if n == 1 else (1, -1))
        is_shaped = values.ndim == 2 and (values.shape[1] == n or values.size == 1)
        if not (is_shaped and len(values) in (1, horizon, steps)):
            raise ValueError(
                f"{name} must be a number, a row of {n}, or ({horizon}, {n}) with a row for each "
                f"step of the horizon, but has shape {np.shape(given)}."
            )
        return values[np.minimum(np.arange(steps), len(values) - 1)] + np.zeros(n)
