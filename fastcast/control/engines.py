"""Chooses a back end's simulator and Stepper engine, or a Python loop over its row kernels."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcast.backends.evaluator import compile_plan
from fastcast.backends.protocol import Backend, Engine, RowKernel, Simulator
from fastcast.plans.dynamics import DynamicsPlan
from fastcast.plans.factor import RlsStart
from fastcast.plans.rows import Readout
from fastcast.support.checks import DOUBLE, Array


def make_simulator(backend: Backend, plan: DynamicsPlan) -> Simulator:
    return _constructor(backend, plan, "simulator", PythonSimulator)(plan)


def make_engine(backend: Backend, plan: DynamicsPlan, start: RlsStart) -> Engine:
    return _constructor(backend, plan, "engine", PythonEngine)(plan, start)


def _constructor(backend: Backend, plan: DynamicsPlan, name: str, fallback: type) -> Any:
    """The back end's optional method of this name if it can run the plan, or else the fallback."""
    compiled = getattr(backend, name, None) if plan.row.expansion.has_kernel else None
    return compiled or partial(fallback, backend)


def with_learned(plan: DynamicsPlan, weights: Array, mean: Array) -> DynamicsPlan:
    """The plan that an engine's `learned` weights stand for."""
    feature_mean, target_mean = np.split(mean, [weights.shape[1] - 1])
    intercept = weights[:, 0] + target_mean - weights[:, 1:] @ feature_mean
    return replace(plan, row=replace(plan.row, readout=Readout(weights[:, 1:].T.copy(), intercept)))


class PythonSimulator:
    def __init__(self, backend: Backend, plan: DynamicsPlan) -> None:
        self.plan, self._kernel = plan, compile_plan(backend, plan.row, DOUBLE)

    def __call__(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        plan, (y_taps, u_taps), width = self.plan, self.plan.taps, self.plan.y_channels
        ys, us = np.hstack([y_past, np.zeros_like(out)]), np.hstack([u_past, u])
        alive, valid_steps[:] = np.ones(len(out), bool), 0
        for step in range(out.shape[1] // width):
            y_at, u_at = y_past.shape[1] + step * width, u_past.shape[1] + step * plan.u_channels
            y = ys[:, y_at : y_at + width]
            self._kernel(np.hstack([ys[:, y_at + y_taps], us[:, u_at + u_taps]]), y, threads)
            if plan.difference:
                y += ys[:, y_at - width : y_at]
            alive &= (np.abs(y) <= plan.limit).all(axis=1)
            y[~alive] = 0
            valid_steps += alive
            if not alive.any():
                break
        out[...] = ys[:, y_past.shape[1] :]


class PythonEngine:
    """Never modifies its arrays in place, so a shallow copy is independent."""

    def __init__(self, backend: Backend, plan: DynamicsPlan, start: RlsStart) -> None:
        self._backend, self._plan, self._start = backend, plan, start
        self._simulator: Simulator | None = make_simulator(backend, plan)
        self._expand = compile_plan(backend, replace(plan.row, readout=None), DOUBLE)
        reduction = plan.reduction
        self._encoder = compile_plan(backend, reduction.encoder, DOUBLE) if reduction else None
        self._decoder = compile_plan(backend, reduction.decoder, DOUBLE) if reduction else None
        self._triangle: Any = np.asfortranarray(
            np.pad(start.triangle, [(0, plan.y_channels), (0, 0)])
        )
        self._next_floor = 0
        self._weights: Array | None = None
        self._y: Array = np.empty(0)
        self._u: Array = np.empty(0)

    def predict(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, commit=False)

    def step(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, commit=True)

    def observe(self, y: Any, u: Any) -> bool:
        if not (_is_row(y, self._plan.full_channels) and _is_row(u, self._plan.u_channels)):
            return False
        if (y := _mapped(self._encoder, y, self._plan.y_channels)) is None:
            return False
        self._commit(y, u)
        return True

    def learn(self, y: Any, u: Any) -> bool:
        plan, start, terms = self._plan, self._start, len(self._start.floor)
        if not (_is_row(y, plan.full_channels) and _is_row(u, plan.u_channels)):
            return False
        if (y := _mapped(self._encoder, y, plan.y_channels)) is None:
            return False
        features = np.empty((1, terms - 1))
        self._expand(regressors(plan, self._y, self._u, u)[None], features, 1)
        target = y - self._y[-len(y) :] if plan.difference else y
        row = np.concatenate([[1], np.concatenate([features[0], target]) - start.mean])
        if not np.abs(row).max() < 1e100:
            return False
        rows = row[None]
        if start.floor_rows:
            floor = start.floor[(self._next_floor + np.arange(start.floor_rows)) % terms]
            weights = self._solved() if self._weights is None else self._weights
            rows = np.vstack([row, np.hstack([floor, floor @ weights.T])])
        decayed = np.sqrt(start.forgetting) * self._triangle
        self._triangle = _lapack().dtpqrt(0, min(8, terms), decayed, rows, overwrite_a=True)[0]
        self._weights, self._simulator = self._solved(), None
        self._next_floor += start.floor_rows
        self._commit(y, u)
        return True

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        if self._simulator is None:
            assert self._weights is not None
            learned = with_learned(self._plan, self._weights, self._start.mean)
            self._simulator = make_simulator(self._backend, learned)
        self._simulator(y_past, u_past, u, out, valid_steps, threads)

    def history(self) -> tuple[Array, Array]:
        return self._y, self._u

    def reset(self, y_past: Array, u_past: Array) -> None:
        self._y, self._u = y_past.flatten(), u_past.flatten()

    def learned(self) -> Array | None:
        return self._weights

    def copy(self) -> "PythonEngine":
        return copy(self)

    def _solved(self) -> Array:
        terms = len(self._start.floor)
        return _lapack().dtrtrs(self._triangle[:, :terms], self._triangle[:terms, terms:])[0].T

    def _predict(self, u: Any, out: Any, commit: bool) -> Array | None:
        plan = self._plan
        out = np.empty(plan.full_channels) if out is None else out
        can_write = _has_shape(out, plan.full_channels) and out.flags.writeable
        if not (can_write and _is_row(u, plan.u_channels)):
            return None
        u, y, valid_steps = u.copy(), np.empty((1, plan.y_channels)), np.empty(1, np.int64)
        self.simulate(self._y[None], self._u[None], u[None], y, valid_steps, 1)
        if not valid_steps[0] or (full := _mapped(self._decoder, y[0], len(out))) is None:
            return None
        out[:] = full
        if commit:
            self._commit(y[0], u)
        return out

    def _commit(self, y: Array, u: Array) -> None:
        self._y = np.concatenate([self._y, y])[len(y) :]
        self._u = np.concatenate([self._u, u])[len(u) :]


def regressors(plan: DynamicsPlan, y_past: Array, u_past: Array, u: Array) -> Array:
    """Gathers the lagged values that the model reads, from flat histories and the current input."""
    y_taps, u_taps = plan.taps  # offsets into the past are negative
    return np.concatenate([y_past[y_taps], np.concatenate([u, u_past])[u_taps]])


def _lapack() -> Any:
    """Imports LAPACK on first use, so that the native stepper does not need SciPy."""
    from scipy.linalg import lapack

    return lapack


def _mapped(kernel: RowKernel | None, row: Array, width: int) -> Array | None:
    """The row after the encoder or decoder, if there is one. None means that it overflowed."""
    if kernel is None:
        return row
    out = np.empty((1, width))
    return out[0] if kernel(row[None].copy(), out, 1) else None


def _has_shape(values: Any, n: int) -> bool:
    return type(values) is np.ndarray and values.dtype == DOUBLE and values.shape == (n,)


def _is_row(values: Any, n: int) -> bool:
    return _has_shape(values, n) and np.count_nonzero(np.isfinite(values)) == n
