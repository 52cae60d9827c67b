"""What NARX and StateSpace share: everything that reads a fitted transition."""

from operator import le
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastcast.backends import current_backend
from fastcast.control import Stepper, simulation
from fastcast.control.derivatives import state_matrices
from fastcast.control.fitted import FittedModel
from fastcast.control.ranges import Ranges
from fastcast.control.starting import initial_conditions
from fastcast.dynamics.formulas import Formulas
from fastcast.dynamics.screening import note_idle_inputs, screened
from fastcast.dynamics.trajectories import Trajectories, is_several
from fastcast.dynamics.validation import LEAD_ROWS, note_if_useless
from fastcast.modelfile.registry import expect_array
from fastcast.plans.learning import WeightCovariance
from fastcast.plans.transition import Transition
from fastcast.support import checks
from fastcast.support.checks import SINGLE, Array
from fastcast.support.notices import note

# The model keeps this many training rows, beyond its lags, for the self-test of its C export.
_EXAMPLE_ROWS = 16
# Made-up rows tell the real ones no closer than this share of the range, which a file holds anyway.
_EXAMPLE_BLUR = 0.01
# A run may pass the training range by this share of its width without a note.
_RANGE_MARGIN = 0.15
# No more rows of a run than these are compared with that range, so that the check costs little.
_CHECKED_ROWS = 1024


class Linearisation(NamedTuple):
    """x[t + 1] = A x[t] + B u[t] and y[t] = C x[t] + D u[t], for small changes."""

    A: Array
    B: Array
    C: Array
    D: Array


class DynamicModel(Formulas):
    _saved: ClassVar[tuple[str, ...]] = (
        "plan_",
        "covariance_",
        "held_back_",
        "range_",
        "state_",
        "forgetting_",
        "flat_output_",
        "output_names_",
        "input_names_",
        "example_",
    )
    _allows_nan: ClassVar[bool] = False
    plan_: Transition
    # A model from an older file has none of these.
    covariance_: WeightCovariance | None = None
    held_back_: Array | None = None
    range_: Array | None = None
    state_: tuple[Array, ...] | None = None
    forgetting_: float | None = None

    def fit(self, y: Any, u: Any = None) -> Self:
        """y and u are (time,), (time, channels), or lists of such trajectories of any lengths."""
        data = Trajectories.read(y, u, self._allows_nan)
        if getattr(self, "reducer", None) is None:
            data.require_time_first()
        names = column_names(y, u, data)
        if self._screens:
            data = screened(data, names[0])
        self._fit(data)
        return self._finish(data, names, is_flat(y))

    def predict(self, y: Any, u: Any = None) -> Any:
        """Predicts each row of y from the rows before it. Rows with too little history are NaN."""
        data = self._read(y, u)
        result = self._one_step_ahead(data)
        result = _like(result[:, 0] if is_flat(y) else result, y[0] if is_several(y) else y)
        if not is_several(y):
            return result
        parts = np.split(result, data.ends[:-1])
        return parts if isinstance(y, list | tuple) else np.stack(parts)

    def simulate(
        self,
        y_past: Any,
        u: Any = None,
        *,
        u_past: Any = None,
        steps: int | None = None,
        on_divergence: str = "raise",
    ) -> Array:
        """Simulates a free run, feeding each output back. Any 3-D argument makes it a batch.

        A note says so if the inputs or the outputs leave the range of the training data.

        Args:
            y_past, u_past: End just before the first step, newest row last.
            u: The inputs from the first step on. Without inputs, give `steps`.
            on_divergence: "raise", or "nan" to fill a run with NaN from the step where it did.
        """
        self._require_fitted()
        self._require_same_columns(y_past, u, u_past)
        plan = self.plan_
        future = simulation.future_inputs(plan, u, steps)
        start = initial_conditions(plan, y_past, u_past)
        result = simulation.free_runs(plan, self._kernels(), start, future, on_divergence)
        self._note_extrapolation(result, future)
        result = _like(result, y_past)
        if simulation.is_batch(y_past) or simulation.is_batch(u) or simulation.is_batch(u_past):
            return result
        return result[0, :, 0] if self.flat_output_ else result[0]

    def score(self, y: Any, u: Any = None) -> float:
        """R² of a free run through each trajectory, averaged over the outputs: 1 is perfect, 0 is
        as good as y's mean, and a run that diverges gives minus infinity. The first 50 rows, or a
        fifth if that is less, only start the run."""
        runs, truth = map(np.concatenate, zip(*self._runs_through(y, u), strict=True))
        if np.isnan(runs).any():
            return -np.inf
        errors, variance = np.nanmean(np.square(runs - truth), axis=0), np.nanvar(truth, axis=0)
        unexplained = np.divide(errors, variance, out=np.sign(errors), where=variance > 0)
        return float(1 - unexplained.mean())

    @property
    def validation_(self) -> Any:
        """A pandas table with a row for each length of free run on the held-back rows: the RMSE of
        the model, of the training mean and of holding the last value, as shares of the outputs'
        standard deviations. None if the fit held nothing back."""
        import pandas as pd

        self._require_fitted()
        if self.held_back_ is None:
            return None
        steps = pd.Index(self.held_back_[:, 0].astype(np.int64), name="steps")
        return pd.DataFrame(self.held_back_[:, 1:], steps, ["model", "mean", "persistence"])

    def linearize(self, y_past: Any, u_past: Any = None) -> Linearisation:
        """A, B, C and D in your units, about the state after this history, with its last input
        held. The state is the latent one, or the past outputs from the newest; and then each
        input's past values, from the newest, as far back as the model reads them."""
        self._require_fitted()
        self._require_same_columns(y_past, u_past)
        plan = self.plan_
        simulation.require_inputs(plan, u_past, "u_past")
        y, u = initial_conditions(plan, y_past, u_past)
        if len(y) != 1 or len(u) != 1:
            raise ValueError("linearize takes one history, as (steps, channels).")
        if plan.u_channels:
            held = simulation.as_runs(u_past, "u_past", plan.u_channels, 1)[:, -1]
            u = np.hstack([u, held])
        slopes = self._kernels().slopes(np.hstack([y, np.zeros((1, plan.width))]), u, 1)
        return Linearisation(*state_matrices(plan, slopes[0, 0]))

    def stepper(self, y_past: Any, u_past: Any = None, *, forgetting: float = 1.0) -> Stepper:
        """The model with a state, for a control loop. In `learn`, each step multiplies the weight
        of all earlier rows by `forgetting`."""
        return Stepper(FittedModel.of(self), y_past, u_past, forgetting)

    def plot(self, y: Any, u: Any = None) -> Any:
        """A Matplotlib figure of a free run from the start of y, the truth, and the difference."""
        from fastcast.report.plots import run_figure

        lead = None if self.plan_.latent else self.plan_.depth
        return run_figure(*self._runs_through(y, u, lead)[0], self.output_names_)

    @property
    def _screens(self) -> bool:
        return True

    def _fit(self, data: Trajectories) -> None:
        """Sets the plan, the held-back errors and what learning needs."""
        raise NotImplementedError

    def _one_step_ahead(self, data: Trajectories) -> Array:
        raise NotImplementedError

    def _finish(self, data: Trajectories, names: tuple[list[str], list[str]], flat: bool) -> Self:
        self.flat_output_, (self.output_names_, self.input_names_) = flat, names
        start = data.starts[np.argmax(data.lengths)]
        example = slice(start, start + min(data.lengths.max(), self.plan_.depth + _EXAMPLE_ROWS))
        self.example_ = data.filled_y[example].copy(), data.u[example].copy()
        self.range_, self.state_, self.forgetting_ = _rounded_outward(data.limits), None, None
        self._restore()
        note_idle_inputs(data, names[1])
        lags = self.plan_.lags_by_channel()[1]
        if unread := [name for name, each in zip(names[1], lags, strict=True) if not each]:
            note(
                f"The model does not read {', '.join(unread)}, which showed no effect in the logs."
            )
        if self.held_back_ is not None:
            note_if_useless(self.plan_, self.held_back_, "the held-back rows")
        return self

    def _read(self, y: Any, u: Any) -> Trajectories:
        self._require_fitted()
        plan = self.plan_
        simulation.require_inputs(plan, u)
        self._require_same_columns(y, u)
        data = Trajectories.read(y, u, self._allows_nan)
        if data.channels != (plan.y_channels, plan.u_channels):
            raise ValueError(
                f"y and u have {data.y.shape[1]} and {data.u.shape[1]} channels, but the model was "
                f"fitted on {plan.y_channels} and {plan.u_channels}."
            )
        return data

    def _runs_through(self, y: Any, u: Any, lead: int | None = None) -> list[tuple[Array, Array]]:
        """A free run and the truth, for each trajectory that is longer than its start."""
        data, plan, pairs = self._read(y, u), self.plan_, []
        fewest = plan.fewest_rows if plan.latent else plan.depth
        for first, end in zip(data.starts, data.ends, strict=True):
            start = first + np.argmin(data.is_missing[first:end].all(axis=1))
            rows = (
                min(max(LEAD_ROWS, plan.depth + 10), (end - start) // 5) if lead is None else lead
            )
            if (cut := start + max(rows, fewest or 0)) < end:
                y_past, u_past = data.y[None, start:cut], data.u[first:cut]
                run = self.simulate(y_past, data.u[cut:end], u_past=u_past, on_divergence="nan")
                pairs.append((run[0], data.y[cut:end]))
        if not pairs:
            raise ValueError(f"y needs more than the {fewest} rows that start a run.")
        return pairs

    def _note_extrapolation(self, y: Array, u: Array) -> None:
        if self._bounds is None or not y.size:
            return
        if y.shape[:2] == (1, 1):
            # On a single step, NumPy's calls would take longer than the model does.
            values = y.ravel().tolist() + u.ravel().tolist()
            if all(map(le, self._low, values)) and all(map(le, values, self._high)):
                return
        names = self.output_names_ + self.input_names_
        for runs, first in ((u, y.shape[2]), (y, 0)):
            rows = runs.reshape(runs.shape[0] * runs.shape[1], runs.shape[2])
            rows = rows[:: -1 - len(rows) // _CHECKED_ROWS]
            low, high = self._bounds[:, first : first + rows.shape[1]]
            if np.count_nonzero(is_beyond := (rows < low) | (rows > high)):
                at = int(np.argmax(is_beyond.any(axis=0)))
                assert self.range_ is not None
                least, most = self.range_[:, first + at]
                note(
                    f"The run takes {names[first + at]} beyond the training range, {least:.4g} to "
                    f"{most:.4g}, where the model may be far off. Fit on data that cover it."
                )
                return

    def _kernels(self) -> Any:
        if (backend := current_backend()) not in self._compiled:
            self._compiled[backend] = backend.transition(self.plan_)
        return self._compiled[backend]

    def _require_same_columns(self, y: Any, *inputs: Any) -> None:
        _require_order(y, self.output_names_)
        for u in inputs:
            _require_order(u, self.input_names_)

    def _saved_attributes(self, trainable: bool) -> dict[str, Any]:
        attributes = super()._saved_attributes(trainable)
        if not trainable:
            attributes["example_"] = self._made_up_example()
        return attributes

    def _made_up_example(self) -> tuple[Array, ...]:
        """The self-test of a C export needs rows of the right size, but not real ones. Their mean
        and deviation are blurred, since those of a plant at rest would give its rows away."""
        rows = np.hstack(self.example_)
        blur = _EXAMPLE_BLUR * Ranges.of(self.plan_, self.example_, self.range_).size
        mean, spread = blur * np.rint(rows.mean(axis=0) / blur), np.maximum(rows.std(axis=0), blur)
        made_up = np.random.default_rng(0).normal(mean, spread, rows.shape)
        return tuple(np.hsplit(made_up, [self.plan_.y_channels]))

    def _restore(self) -> None:
        plan, (y, u) = self.plan_, self.example_
        expect_array(y, "the example", None, plan.y_channels)
        expect_array(u, "the example", len(y), plan.u_channels)
        if self.held_back_ is not None:
            expect_array(self.held_back_, "the held-back errors", None, 4)
        self._compiled: dict[Any, Any] = {}
        self._bounds: Array | None = None
        if self.range_ is not None:
            expect_array(self.range_, "the range", 2, plan.y_channels + plan.u_channels)
            low, high = self.range_
            margin = _RANGE_MARGIN * (high - low) + 1e-9 * np.abs(self.range_).max(axis=0)
            self._bounds = np.array([low - margin, high + margin])
            self._low, self._high = self._bounds.tolist()
        FittedModel.of(self)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_compiled": {}}


def is_flat(y: Any) -> bool:
    return np.ndim(y[0] if is_several(y) else y) == 1


def column_names(y: Any, u: Any, data: Trajectories) -> tuple[list[str], list[str]]:
    """Those of the first trajectory, whose order the others must keep."""

    def names_of(values: Any, letter: str, count: int) -> list[str]:
        first = values[0] if is_several(values) else values
        named = getattr(first, "columns", [first.name] if getattr(first, "name", None) else [])
        names = list(map(str, named)) or [f"{letter}{i}" for i in range(count)]
        _require_order(values, names)
        return names

    return names_of(y, "y", data.channels[0]), names_of(u, "u", data.channels[1])


def _rounded_outward(limits: Array) -> Array:
    """To about a hundredth of their distance, so that a file does not hold the extreme rows."""
    width = np.maximum(limits[1] - limits[0], 1e-9 * np.abs(limits).max(axis=0) + 1e-300)
    step = 10 ** np.floor(np.log10(width) - 2)
    return np.array([np.floor(limits[0] / step) * step, np.ceil(limits[1] / step) * step])


def _require_order(values: Any, names: list[str]) -> None:
    for each in values if isinstance(values, (list, tuple)) else [values]:
        checks.require_same_order(each, names)


def _like(result: Array, given: Any) -> Array:
    """Feedback is computed in float64, but float32 comes back as float32."""
    return result.astype(SINGLE) if getattr(given, "dtype", None) == SINGLE else result
