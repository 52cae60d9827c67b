"""A fitted model with its state, for use in a control loop."""

from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.protocol import Engine
from fastcast.control import simulation
from fastcast.control.derivatives import Jacobian
from fastcast.control.engines import make_engine, regressors
from fastcast.modelfile.file import ModelFile
from fastcast.modelfile.registry import cannot_learn
from fastcast.plans.dynamics import DynamicsPlan
from fastcast.plans.factor import Factor, RlsStart
from fastcast.support import checks
from fastcast.support.atomic import PathLike
from fastcast.support.checks import Array


class Stepper:
    """A NARX model with its state, advanced one step at a time. Make one with `NARX.stepper` or
    `Stepper.load`, and use it from one thread at a time.

    y and u are one row each. Given as floats or float64 arrays, `step(out=...)`, `observe` and
    `learn` allocate nothing on the native back end. A call that raises has changed nothing.
    """

    def __init__(
        self,
        plan: DynamicsPlan,
        factor: Factor | None,
        alpha: float,
        names: tuple[list[str], list[str]],
        y_past: Any,
        u_past: Any = None,
        forgetting: float = 1.0,
    ) -> None:
        if factor is not None:
            factor.expect_fit(plan.row)
        forgetting = checks.real_number(forgetting, "forgetting", 0.5, 1)
        self._plan, self._names, self._can_learn = plan, names, factor is not None
        start = factor.rls_start(alpha, forgetting) if factor else RlsStart.unused(plan.row)
        self._attach(make_engine(current_backend(), plan, start))
        self.reset(y_past, u_past)

    @classmethod
    def load(
        cls, path: PathLike, y_past: Any, u_past: Any = None, *, forgetting: float = 1.0
    ) -> Self:
        """Opens a saved NARX without importing scikit-learn, pandas, Numba or torch."""
        file = ModelFile.read(path)
        if file.kind != "NARX":
            raise ValueError(f"{path} holds a {file.kind}, but a Stepper needs a NARX.")
        plan, factor, alpha = map(file.decode, ("plan_", "factor_", "alpha_"))
        names = file.decode("output_names_"), file.decode("input_names_")
        return cls(plan, factor, alpha, names, y_past, u_past, forgetting)

    # For speed, each method passes its arguments on unchecked, and checks them only on a refusal.

    def predict(self, u: Any = None) -> Array:
        """Returns the next output without changing the state."""
        result = self._predict(u, None)
        return self._checked(self._predict, u, None) if result is None else result

    def step(self, u: Any = None, out: Array | None = None) -> Array:
        """Predicts the next output and records it as if it had been measured."""
        result = self._step(u, out)
        return self._checked(self._step, u, out) if result is None else result

    def observe(self, y: Any, u: Any = None) -> None:
        """Records a measurement and the input that led to it."""
        if not (self._observe(y, u) or self._observe(self._output(y), self._input(u))):
            _refuse_measurement()

    def learn(self, y: Any, u: Any = None) -> None:
        """Updates the weights by recursive least squares, then observes."""
        if not self._can_learn:
            raise cannot_learn("learn")
        if not (self._learn(y, u) or self._learn(self._output(y), self._input(u))):
            _refuse_measurement()

    def rollout(
        self, u: Any = None, *, steps: int | None = None, on_divergence: str = "raise"
    ) -> Array:
        """Simulates from the current state without changing it. Inputs of shape (candidates, steps,
        inputs) give (candidates, steps, outputs). `on_divergence="nan"` fills a diverged run with
        NaN instead of raising."""
        checks.require_same_order(u, self._names[1])
        y_past, u_past = self._engine.history()
        future = simulation.future_inputs(self._plan, u, steps)
        start = y_past[None], u_past[None]
        result = simulation.free_runs(
            self._plan, self._engine.simulate, start, future, on_divergence
        )
        return result if simulation.is_batch(u) else result[0]

    def jacobian(self, u: Any = None) -> tuple[Array, Array]:
        """The derivatives of `predict(u)` by past outputs and by inputs, in your units: each
        (outputs, lags, channels), in the order of the model's lags. With `difference`, lag 1 is
        added at the end if it is not among them."""
        assert self._plan.row.readout
        learned = self._engine.learned()
        weights = self._plan.row.readout.weights.T if learned is None else learned[:, 1:]
        taps = regressors(self._plan, *self._engine.history(), self._input(u))
        return self._differentiate(taps, weights)

    def reset(self, y_past: Any, u_past: Any = None) -> None:
        """Starts again from these histories, newest row last. What was learned is kept."""
        for values, names in zip((y_past, u_past), self._names, strict=True):
            checks.require_same_order(values, names)
        y, u = simulation.initial_conditions(self._plan, y_past, u_past)
        if len(y) != 1 or len(u) != 1:
            raise ValueError(
                "A stepper follows one run. Pass y_past and u_past as (steps, channels)."
            )
        self._engine.reset(y, u)

    def copy(self) -> Self:
        """An independent stepper with the same state and weights."""
        twin = object.__new__(type(self))
        twin._plan, twin._names, twin._can_learn = self._plan, self._names, self._can_learn
        twin._attach(self._engine.copy())
        return twin

    __copy__ = copy

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Stepper cannot be pickled. Save its NARX, and use Stepper.load.")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    @cached_property
    def _differentiate(self) -> Jacobian:
        return Jacobian(self._plan)

    def _attach(self, engine: Engine) -> None:
        """Caches the engine's bound methods, because each lookup would allocate one."""
        self._engine, self._predict, self._step = engine, engine.predict, engine.step
        self._observe, self._learn = engine.observe, engine.learn

    def _checked(self, call: Any, u: Any, out: Any) -> Array:
        if out is not None:
            checks.require_out(out, (self._plan.full_channels,), checks.DOUBLE)
        result = call(self._input(u), None)
        if result is None:
            raise simulation.DivergenceError(
                "The next output has diverged; the state is unchanged. Observe a measurement, "
                "reset the stepper, or fit with a larger alpha."
            )
        if out is not None:
            out[:] = result
        return result if out is None else out

    def _input(self, u: Any) -> Array:
        simulation.require_inputs(self._plan, u)
        checks.require_same_order(u, self._names[1])
        return np.empty(0) if u is None else _one_row(u, "u", self._plan.u_channels)

    def _output(self, y: Any) -> Array:
        checks.require_same_order(y, self._names[0])
        return _one_row(y, "y", self._plan.full_channels)


def _one_row(values: Any, name: str, channels: int) -> Array:
    row = checks.as_finite(values, name).flatten()
    if len(row) != channels:
        raise ValueError(
            f"{name} must be one row of {channels} value(s), but has shape {np.shape(values)}."
        )
    return row


def _refuse_measurement() -> NoReturn:
    raise ValueError(
        "The measurement, or the features of those before it, overflow; the state is unchanged. "
        "If an earlier one was wild, observe good ones or reset the stepper."
    )
