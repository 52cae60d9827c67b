"""A fitted model with its state, for use in a control loop."""

from typing import Any, NoReturn, Self

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.protocol import Engine
from fastcast.control import simulation
from fastcast.control.derivatives import by_lags, run_jacobian
from fastcast.control.fitted import FittedModel
from fastcast.control.starting import start_engine
from fastcast.support import checks
from fastcast.support.atomic import PathLike
from fastcast.support.checks import Array
from fastcast.support.notices import note


class Stepper:
    """A `NARX` or `StateSpace` model with its state, advanced one step at a time. Make one with the
    model's `stepper` or with `Stepper.load`, and use it from one thread at a time.

    y and u are one row each. Given as floats or float64 arrays, `step(out=...)`, `observe` and
    `learn` allocate nothing on the native back end. A call that raises has changed nothing.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> stepper = fc.NARX(1).fit(y, u).stepper(y, u)
        >>> stepper.observe(1.0, 0.0)  # a measurement, and the input that led to it
        >>> stepper.predict(0.0).round(2).tolist()
        [0.8]
    """

    def __init__(
        self, model: FittedModel, y_past: Any, u_past: Any = None, forgetting: float = 1.0
    ) -> None:
        self._forgetting = checks.real_number(forgetting, "forgetting", 0.5, 1)
        self._model, self._plan, self._names = model, model.plan, model.names
        self._can_learn = bool(model.factor or model.covariance)
        self._attach(current_backend().engine(model.plan, *model.estimators(self._forgetting)))
        if y_past is None and u_past is None and model.state:
            self._engine.reset(*model.state)
        else:
            self.reset(y_past, u_past)

    @classmethod
    def load(
        cls,
        path: PathLike,
        y_past: Any = None,
        u_past: Any = None,
        *,
        forgetting: float | None = None,
    ) -> Self:
        """Opens a saved model without importing scikit-learn, pandas, Numba or torch. Given no
        history, a file from `Stepper.save` goes on from the state that it was saved in.
        `forgetting` defaults to that of the saved stepper, or else to 1."""
        model = FittedModel.read(path)
        default = model.forgetting or 1.0
        return cls(model, y_past, u_past, default if forgetting is None else forgetting)

    def save(self, path: PathLike, *, trainable: bool = True) -> None:
        """Writes the model with what it has learned, and the state. `Stepper.load` opens the file,
        and `fastcast.load` opens it as a model."""
        self._model.as_now(self._engine, self._forgetting).save(path, trainable=trainable)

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
        """Records a measurement and the input that led to it. A `StateSpace` corrects its state by
        it, and takes NaN for an output that was not measured."""
        if not self._observe(y, u):
            self._record("observe", self._output(y), self._input(u))

    def learn(self, y: Any, u: Any = None) -> None:
        """Updates the readout's weights, and observes."""
        if not self._can_learn:
            raise self._model.why_cannot_learn()
        if not self._learn(y, u):
            self._record("learn", self._output(y), self._input(u))

    def rollout(
        self,
        u: Any = None,
        *,
        steps: int | None = None,
        on_divergence: str = "raise",
        jacobian: bool = False,
    ) -> Any:
        """Simulates from the current state without changing it. Inputs of shape (candidates, steps,
        inputs) give (candidates, steps, outputs). `on_divergence="nan"` fills a diverged run with
        NaN instead of raising.

        With `jacobian=True` it returns the run and its derivatives by the inputs, as (steps,
        outputs, steps, inputs) for each candidate.
        """
        checks.require_same_order(u, self._names[1])
        plan, (y_past, u_past) = self._plan, self._engine.history()
        future, start = simulation.future_inputs(plan, u, steps), (y_past[None], u_past[None])
        result = simulation.free_runs(plan, self._engine, start, future, on_divergence)
        chosen = slice(None) if simulation.is_batch(u) else 0
        if jacobian is False or not checks.one_of(jacobian, "jacobian", (True, False)):
            return result[chosen]
        return result[chosen], run_jacobian(plan, self._engine, start, future)[chosen]

    def jacobian(self, u: Any = None) -> tuple[Array, Array]:
        """The derivatives of `predict(u)` by past outputs and by inputs, in your units: each
        (outputs, lags, channels), in the order of the model's lags. With `difference`, lag 1 is
        added at the end if it is not among them. For a `StateSpace`, the first is by its state, as
        (outputs, 1, states)."""
        y_past, u_past = self._engine.history()
        y = np.concatenate([y_past, np.zeros(self._plan.width)], axis=None)
        u = np.concatenate([u_past, self._input(u)], axis=None)
        return by_lags(self._plan, self._engine.slopes(y[None], u[None], 1)[0, 0])

    def reset(self, y_past: Any, u_past: Any = None) -> None:
        """Starts again from these histories, newest row last. What was learned is kept."""
        for values, names in zip((y_past, u_past), self._names, strict=True):
            checks.require_same_order(values, names)
        start_engine(self._engine, self._plan, y_past, u_past)

    def copy(self) -> Self:
        """An independent stepper with the same state and weights."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._attach(self._engine.copy())
        return twin

    __copy__ = copy

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Stepper cannot be pickled. Use its save, and Stepper.load.")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def _attach(self, engine: Engine) -> None:
        """Caches the engine's bound methods, because each lookup would allocate one."""
        self._engine, self._predict, self._step = engine, engine.predict, engine.step
        self._observe, self._learn = engine.observe, engine.learn

    def _checked(self, call: Any, u: Any, out: Any) -> Array:
        if out is not None:
            checks.require_out(out, (self._plan.y_channels,), checks.DOUBLE)
        result = call(self._input(u), None)
        if result is None:
            raise simulation.DivergenceError(
                "The next output has diverged; the state is unchanged. Observe a measurement, "
                "reset the stepper, or fit a simpler model. If it learns, raise forgetting."
            )
        if out is not None:
            out[:] = result
        return result if out is None else out

    def _record(self, call: str, y: Array, u: Array) -> None:
        """A refusal moves no history on, so one wild value in it would refuse every later row. The
        row is therefore tried alone, as if it had always held."""
        if getattr(self._engine, call)(y, u):
            return
        plan, alone = self._plan, self._engine.copy()
        if plan.latent:
            assert plan.noise
            alone.reset(plan.noise.mean, np.tile(u, plan.u_depth))
        else:
            start_engine(alone, plan, *(np.tile(row, (plan.depth, 1)) for row in (y, u)))
        if not getattr(alone, call)(y, u):
            raise ValueError(
                "The measurement or the input is so large that the model overflows; the state is "
                "unchanged. Check its unit, or leave the row out. If the stepper learns, and its "
                "model has diverged, make a new one with a higher forgetting."
            )
        outcome = "its state starts again" if plan.latent else "it learns nothing from this row"
        note(f"A wild value in the stepper's history makes the model overflow, so {outcome}.")
        if plan.latent:
            self._attach(alone)
        else:
            self._observe(y, u)

    def _input(self, u: Any) -> Array:
        simulation.require_inputs(self._plan, u)
        if u is None:
            return np.empty(0)
        return checks.as_finite(simulation.one_row(u, "u", self._names[1]), "u")

    def _output(self, y: Any) -> Array:
        row = simulation.one_row(y, "y", self._names[0])
        return checks.as_finite(row, "y", allows_nan=bool(self._plan.latent))
