"""The nonlinear autoregressive model with exogenous inputs (NARX)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastcast.backends import RowEvaluator, current_backend
from fastcast.control import Stepper, simulation
from fastcast.control.engines import make_simulator
from fastcast.dynamics.free_run import FreeRunValidator
from fastcast.dynamics.reduction import fit_reduction
from fastcast.dynamics.trajectories import Trajectories, is_several
from fastcast.features.base import FeatureMap, expansion_of
from fastcast.modelfile.estimator import Estimator
from fastcast.modelfile.registry import expect_array
from fastcast.plans.dynamics import DynamicsPlan, Reduction
from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout, RowPlan
from fastcast.ridge.factoring import qr_factor, require_room
from fastcast.ridge.fitting import fit_readout
from fastcast.ridge.rows import standard_scaling
from fastcast.ridge.solving import Alpha, RidgeProblem, alpha_candidates
from fastcast.support import checks
from fastcast.support.checks import SINGLE, Array

# A run has diverged once it is this many times larger than any training value.
_DIVERGED = 1e6
# The model keeps this many training rows for the self-test of its C export.
_EXAMPLE_ROWS = 16


class NARX(Estimator):
    """`y[t] = f(y[t - l] for l in lags, u[t - k] for k in input_lags)`, with f a ridge readout of
    features of the delayed values.

    Args:
        lags: A count, where 3 means 1, 2, 3; or a list. 0 regresses y on the inputs alone.
        input_lags: A count, where 3 means 0, 1, 2; or a list. None means 0 to the largest lag.
        features: `PolynomialFeatures`, `ELMFeatures`, or None for a linear model.
        alpha: The ridge penalty. Given a list, or "auto", free runs on held-back rows pick it.
        difference: Learn y[t] - y[t - 1].
        standardize: Scale the delayed values before they enter the feature map.
        reducer: A linear scikit-learn reducer, such as `PCA(10)`, for y with many channels.
    """

    _saved = (
        "plan_",
        "factor_",
        "alpha_",
        "flat_output_",
        "output_names_",
        "input_names_",
        "example_",
    )
    plan_: DynamicsPlan
    factor_: Factor | None

    def __init__(
        self,
        lags: int | Sequence[int] = 2,
        input_lags: int | Sequence[int] | None = None,
        *,
        features: FeatureMap | None = None,
        alpha: Alpha = "auto",
        difference: bool = False,
        standardize: bool = True,
        reducer: Any = None,
    ) -> None:
        self.lags = lags
        self.input_lags = input_lags
        self.features = features
        self.alpha = alpha
        self.difference = difference
        self.standardize = standardize
        self.reducer = reducer

    def fit(self, y: Any, u: Any = None) -> Self:
        """y and u are (time,), (time, channels), or lists of such trajectories of any lengths."""
        full = Trajectories.read(y, u)
        first_y, first_u = (each[0] if is_several(each) else each for each in (y, u))
        names = _names(first_y, "y", full.y.shape[1]), _names(first_u, "u", full.u.shape[1])
        for values, expected in zip((y, u), names, strict=True):
            _require_order(values, expected)
        lags, input_lags = self._lags(has_inputs=u is not None)
        depth = max((int(self.difference), *lags, *input_lags))
        if full.lengths.max() <= depth:
            raise ValueError(
                f"The longest trajectory has {full.lengths.max()} rows, but looking {depth} steps "
                f"back needs at least {depth + 1}. Pass longer ones, or use fewer lags."
            )
        reduction = self.reducer
        if not isinstance(reduction, Reduction | None):
            reduction = fit_reduction(reduction, full.y)
        data = _reduced(full, reduction)
        self.plan_, self.factor_, self.alpha_ = self._fit(data, lags, input_lags, depth, reduction)
        self.flat_output_ = np.ndim(first_y) == 1
        self.output_names_, self.input_names_ = names
        start = full.starts[np.argmax(full.lengths)]
        example = slice(start, start + min(full.lengths.max(), depth + _EXAMPLE_ROWS))
        self.example_ = full.y[example].copy(), full.u[example].copy()
        self._restore()
        return self

    def predict(self, y: Any, u: Any = None) -> Any:
        """Predicts each row of y from the rows before it. Rows with too little history are NaN."""
        self._require_fitted()
        plan = self.plan_
        simulation.require_inputs(plan, u)
        self._require_same_columns(y, u)
        full = Trajectories.read(y, u)
        if (full.y.shape[1], full.u.shape[1]) != (plan.full_channels, plan.u_channels):
            raise ValueError(
                f"y and u have {full.y.shape[1]} and {full.u.shape[1]} channels, but the model was "
                f"fitted on {plan.full_channels} and {plan.u_channels}."
            )
        result = self._one_step_ahead(_reduced(full, plan.reduction))
        first = y[0] if is_several(y) else y
        result = _like(result[:, 0] if np.ndim(first) == 1 else result, first)
        if not is_several(y):
            return result
        parts = np.split(result, full.ends[:-1])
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

        Args:
            y_past, u_past: End just before the first step, newest row last.
            u: The inputs from the first step on. Without inputs, give `steps`.
            on_divergence: "raise", or "nan" to fill a run with NaN from the step where it did.
        """
        self._require_fitted()
        self._require_same_columns(y_past, u, u_past)
        plan, backend = self.plan_, current_backend()
        if backend not in self._simulators:
            self._simulators[backend] = make_simulator(backend, plan)
        future, start = (
            simulation.future_inputs(plan, u, steps),
            simulation.initial_conditions(plan, y_past, u_past),
        )
        result = simulation.free_runs(plan, self._simulators[backend], start, future, on_divergence)
        result = _like(result, y_past)
        if simulation.is_batch(y_past) or simulation.is_batch(u) or simulation.is_batch(u_past):
            return result
        return result[0, :, 0] if self.flat_output_ else result[0]

    def stepper(self, y_past: Any, u_past: Any = None, *, forgetting: float = 1.0) -> Stepper:
        """The model with a state, for a control loop. In `learn`, each step multiplies the weight
        of all earlier rows by `forgetting`."""
        self._require_fitted()
        names = self.output_names_, self.input_names_
        return Stepper(self.plan_, self.factor_, self.alpha_, names, y_past, u_past, forgetting)

    def plot(self, y: Any, u: Any = None) -> Any:
        """A Matplotlib figure of a free run from the start of y, the truth, and the difference."""
        from fastcast.report.plots import run_figure

        self._require_fitted()
        data, depth = Trajectories.read(y, u), self.plan_.depth
        truth, inputs = data.y[: data.lengths[0]], data.u[: data.lengths[0]]
        y_past, (u_past, future) = truth[None, :depth], np.split(inputs, [depth])
        run = self.simulate(y_past, future, u_past=u_past, on_divergence="nan")
        return run_figure(run[0], truth[depth:])

    def _one_step_ahead(self, data: Trajectories) -> Array:
        plan, result = self.plan_, np.empty((len(data.y), self.plan_.full_channels))
        result.fill(np.nan)
        decoder = RowEvaluator(plan.reduction.decoder) if plan.reduction else None
        for first, rows in data.blocks_after(plan.depth, max(256, 2**16 // plan.row.n_inputs)):
            ahead = self._evaluator.run(data.delayed(rows, plan.lags, plan.input_lags), None, first)
            if plan.difference:
                ahead += data.delayed(rows, (1,), ())
            result[rows] = decoder.run(ahead) if decoder else ahead
        return result

    def _lags(self, has_inputs: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
        lags = checks.lag_list(self.lags, "lags", first=1)
        wanted = max((0, *lags)) + 1 if self.input_lags is None else self.input_lags
        input_lags = checks.lag_list(wanted, "input_lags", first=0) if has_inputs else ()
        if not (lags or input_lags):
            raise ValueError(
                "The model has nothing to read. Give it lags, or inputs u with input_lags."
            )
        return lags, input_lags

    def _fit(
        self,
        data: Trajectories,
        lags: tuple[int, ...],
        input_lags: tuple[int, ...],
        depth: int,
        reduction: Reduction | None,
    ) -> tuple[DynamicsPlan, Factor, float]:
        candidates, difference = alpha_candidates(self.alpha), bool(self.difference)
        n_inputs = len(lags) * data.y.shape[1] + len(input_lags) * data.u.shape[1]
        rows = data.training_rows(data.rows_after(depth), lags, input_lags, difference)
        features = RowPlan(expansion_of(self.features, n_inputs))
        require_room(features, rows)
        if self.standardize:
            features = replace(features, scaling=standard_scaling(rows, n_inputs))
        limit = _DIVERGED * (float(np.abs(data.y).max()) or 1.0)

        def plan_with(readout: Readout | None) -> DynamicsPlan:
            row = replace(features, readout=readout)
            return DynamicsPlan(
                row, lags, input_lags, data.u.shape[1], difference, limit, reduction
            )

        validator = (
            FreeRunValidator(data, depth) if candidates is None or len(candidates) > 1 else None
        )
        if validator is None or not len(validator.held_rows):
            fit = fit_readout(features, rows, candidates)
            return plan_with(fit.plan.readout), fit.factor, fit.alpha
        early = data.training_rows(validator.early_rows, lags, input_lags, difference)
        held = data.training_rows(validator.held_rows, lags, input_lags, difference)
        trial = RidgeProblem(qr_factor(features, early))
        final = RidgeProblem(qr_factor(features, held, trial.factor))
        alpha, plan = validator.choose(
            trial.alpha_grid(per_decade=2) if candidates is None else candidates,
            lambda alpha: plan_with(trial.readout(alpha)),
            lambda alpha: plan_with(final.solve(alpha)),
        )
        return plan, final.factor, alpha

    def _require_same_columns(self, y: Any, *inputs: Any) -> None:
        _require_order(y, self.output_names_)
        for u in inputs:
            _require_order(u, self.input_names_)

    def _saved_params(self) -> dict[str, Any]:
        # A file cannot hold a scikit-learn object, so the reducer is saved as its fitted maps.
        return super()._saved_params() | {"reducer": self.plan_.reduction}

    def _saved_attributes(self, trainable: bool) -> dict[str, Any]:
        attributes = super()._saved_attributes(trainable)
        if not trainable and self.factor_ is not None:
            # The self-test of a C export needs rows of the right size, but not real ones.
            rng = np.random.default_rng(0)
            attributes["example_"] = tuple(
                rng.normal(rows.mean(axis=0), rows.std(axis=0), rows.shape)
                for rows in self.example_
            )
        return attributes

    def _restore(self) -> None:
        if self.factor_ is not None:
            self.factor_.expect_fit(self.plan_.row)
        checks.real_number(self.alpha_, "alpha_", least=0)
        y, u = self.example_
        expect_array(y, "the example", None, self.plan_.full_channels)
        expect_array(u, "the example", len(y), self.plan_.u_channels)
        self._evaluator = RowEvaluator(self.plan_.row, "NARX")
        self._simulators: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_simulators": {}}


def _reduced(data: Trajectories, reduction: Reduction | None) -> Trajectories:
    if reduction is None:
        return data
    return replace(data, y=RowEvaluator(reduction.encoder, "the reducer").run(data.y))


def _names(values: Any, letter: str, count: int) -> list[str]:
    named = getattr(values, "columns", [values.name] if getattr(values, "name", None) else [])
    return list(map(str, named)) or [f"{letter}{i}" for i in range(count)]


def _require_order(values: Any, names: list[str]) -> None:
    for each in values if isinstance(values, (list, tuple)) else [values]:
        checks.require_same_order(each, names)


def _like(result: Array, given: Any) -> Array:
    """Feedback is computed in float64, but float32 comes back as float32."""
    return result.astype(SINGLE) if getattr(given, "dtype", None) == SINGLE else result
