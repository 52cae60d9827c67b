"""A Stepper's engine in Python. csrc/runtime/stepper.hpp explains its two histories."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends.reference.estimators import KalmanFilter, LeastSquares
from fastcast.backends.reference.rows import evaluate
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import RowPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array


class PythonEngine:
    """Never modifies its arrays in place, so a shallow copy is independent."""

    def __init__(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> None:
        self._plan, self._kernels, self._has_learned = plan, ReferenceTransition(plan), False
        self._y, self._u = np.zeros(plan.y_depth * plan.width), np.empty(0)
        self._rls = rls and LeastSquares(rls, rls.triangle)
        self._filter = filter and KalmanFilter.at(filter, self._y)

    def predict(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, commit=False)

    def step(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, commit=True)

    def observe(self, y: Any, u: Any) -> bool:
        return self._record(y, u, learns=False) is not None

    def learn(self, y: Any, u: Any) -> bool:
        return self._record(y, u, learns=True) is not None

    def follow(self, y: Array, u: Array, out: Array) -> int:
        for t in range(len(y)):
            if (predicted := self._record(y[t], u[t], learns=False)) is None:
                return t
            out[t] = predicted
        return len(y)

    def simulate(self, *runs: Any) -> None:
        self._kernels.simulate(*runs)

    def slopes(self, y: Array, u: Array, steps: int) -> Array:
        return self._kernels.slopes(y, u, steps)

    def history(self) -> tuple[Array, Array]:
        return self._y, self._u

    def reset(self, y_past: Array, u_past: Array, covariance: Array | None = None) -> None:
        self._y, self._u = y_past.flatten(), u_past.flatten()
        self._filter = self._filter and self._filter.restarted(self._y)
        if self._filter and covariance is not None:
            whole = self._filter.covariance.copy()
            whole[: len(covariance), : len(covariance)] = covariance
            self._filter = replace(self._filter, covariance=whole)

    def learned(self) -> Array | None:
        return self._plan.weights() if self._has_learned else None

    def covariances(self) -> tuple[Array, Array] | None:
        if self._filter is None:
            return None
        n, covariance = len(self._y), self._filter.covariance
        return covariance[:n, :n], covariance[n:, n:]

    def triangle(self) -> Array | None:
        return self._rls.triangle if self._rls else None

    def copy(self) -> "PythonEngine":
        return copy(self)

    def _predict(self, u: Any, out: Any, commit: bool) -> Array | None:
        plan = self._plan
        out = np.empty(plan.y_channels) if out is None else out
        can_write = has_shape(out, plan.y_channels) and out.flags.writeable
        if not (can_write and _is_row(u, plan.u_channels)):
            return None
        if (row := self._next_row(self._y, u := u.copy())) is None:
            return None
        decoder = plan.reduction.decoder if plan.reduction else None
        if (y := _mapped(decoder, row[plan.latent :])) is None:
            return None
        out[:] = y
        if commit:
            if self._is_filtering:
                self._estimate(np.full(plan.width - plan.latent, np.nan), u, learns=False)
            self._commit(row, u)
        return out

    def _record(self, y: Any, u: Any, learns: bool) -> Array | None:
        """Returns what the filter predicted, or the measurement where none runs."""
        plan = self._plan
        if not (_is_row(y, plan.y_channels, bool(plan.latent)) and _is_row(u, plan.u_channels)):
            return None
        if (y := _mapped(plan.reduction.encoder if plan.reduction else None, y)) is None:
            return None
        is_wild = (np.abs(y) > plan.limit).any()
        result: Array | None = y
        if learns and self._rls:
            result = self._regress(self._rls, y, u)
        elif learns or plan.latent:
            result = None if is_wild else self._estimate(y, u, learns)
        elif self._is_filtering:
            self._estimate(y * np.nan if is_wild else y, u, learns)
        if result is not None:
            self._commit(y, u)
        return result

    @property
    def _is_filtering(self) -> bool:
        return bool(self._filter and (self._plan.latent or self._has_learned))

    def _estimate(self, y: Array, u: Array, learns: bool) -> Array | None:
        plan, filter = self._plan, self._filter
        assert filter
        row = self._next_row(filter.history, u) if self._is_filtering else None
        if row is None:
            filter = filter.restarted(filter.start.mean if plan.latent else self._y)
            if (row := self._next_row(filter.history, u)) is None:
                return None
        runs = np.append(filter.history, row)[None], np.append(self._u, u)[None]
        slopes = plan.by_history(self.slopes(*runs, 1)[0, 0])[0]
        terms = self._terms(filter.history, u)
        self._filter, change = filter.stepped(plan, row, slopes, terms, y, learns)
        if learns:
            self._adopt(plan.weights() + change)
        return row[plan.latent :]

    def _regress(self, rls: LeastSquares, y: Array, u: Array) -> Array | None:
        plan, has_bias = self._plan, self._plan.row.expansion.include_bias
        target = y - self._y[-len(y) :] if plan.difference else y
        if (updated := rls.with_row(self._terms(self._y, u)[1 - has_bias :], target)) is None:
            return None
        self._rls = updated
        self._adopt(updated.weights(has_bias))
        return y

    def _adopt(self, weights: Array) -> None:
        self._plan, self._has_learned = self._plan.with_weights(weights), True
        self._kernels = ReferenceTransition(self._plan)

    def _terms(self, history: Array, u: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            x = self._kernels.regressors(history, np.append(self._u, u), np.array(0))
            return self._kernels.terms(x)

    def _next_row(self, history: Array, u: Array) -> Array | None:
        row, valid_steps = np.empty((1, self._plan.width)), np.empty(1, np.int64)
        self.simulate(history[None], self._u[None], u[None], row, valid_steps, 1)
        return row[0] if valid_steps[0] else None

    def _commit(self, row: Array, u: Array) -> None:
        is_estimated = self._plan.latent and self._filter
        self._y = is_estimated.history if is_estimated else np.append(self._y, row)[len(row) :]
        self._u = np.append(self._u, u)[len(u) :]


def _mapped(plan: RowPlan | None, row: Array) -> Array | None:
    """The row after the encoder or decoder, if there is one. None means that it overflowed."""
    if plan is None:
        return row
    with np.errstate(over="ignore", invalid="ignore"):
        result = evaluate(plan, row[None])[0]
    return result if np.isfinite(result).all() else None


def has_shape(values: Any, *shape: int) -> bool:
    return type(values) is np.ndarray and values.dtype == DOUBLE and values.shape == shape


def _is_row(values: Any, n: int, allows_nan: bool = False) -> bool:
    if not has_shape(values, n):
        return False
    return not np.count_nonzero(np.isinf(values) if allows_nan else ~np.isfinite(values))
