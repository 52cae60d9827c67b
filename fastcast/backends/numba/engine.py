"""A Stepper's engine, compiled. csrc/runtime/stepper.hpp explains its two histories."""

from copy import copy as shallow_copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends.numba.activations import compiled
from fastcast.backends.numba.estimators import Filter, LeastSquares, filter_step, regress, restart
from fastcast.backends.numba.kernels import all_finite
from fastcast.backends.numba.step import (
    TERMS,
    Model,
    add_scaled,
    advance,
    copy,
    expand,
    linearise,
    workspace,
)
from fastcast.backends.numba.structs import handle, own, struct
from fastcast.backends.numba.transition import NumbaSimulator
from fastcast.backends.reference.engine import has_shape
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import RowPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

PREDICT, STEP, OBSERVE, LEARN, RESTART = range(5)


@struct
class State:
    """
    Attributes:
        y, filtered, u: Flat histories, each with the current row at its end.
        given: The measurement or the prediction, in the user's channels.
        measured: The measurement in the model's columns.
        encoder, decoder: A reducer's intercept and then its weights, or else empty.
    """

    model: Model
    filter: Filter
    rls: LeastSquares
    y: Array
    filtered: Array
    u: Array
    given: Array
    measured: Array
    has_learned: Array
    work: Array
    encoder: Array
    decoder: Array


class NumbaEngine(NumbaSimulator):
    def __init__(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> None:
        super().__init__(plan)
        self._rls, self._filter = LeastSquares.of(plan, rls), Filter.of(plan, filter)
        y, reduction = np.zeros((plan.y_depth + 1) * plan.width), plan.reduction
        self._state = State(
            self.handle,
            handle(self._filter),
            handle(self._rls),
            y,
            y.copy(),
            np.zeros((plan.u_depth + 1) * plan.u_channels),
            np.zeros(plan.y_channels),
            np.zeros(plan.width - plan.latent),
            np.zeros(1, bool),
            workspace(self.handle),
            _affine_rows(reduction.encoder if reduction else None),
            _affine_rows(reduction.decoder if reduction else None),
        )
        self._past, self._u_past = plan.y_depth * plan.width, plan.u_depth * plan.u_channels
        self._attach()
        # This compiles the kernel too, which must not happen inside a control loop.
        _act(self._handle, RESTART)

    def _attach(self) -> None:
        self._handle = handle(self._state)
        self._given, self._input = self._state.given, self._state.u[self._u_past :]

    def predict(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, PREDICT)

    def step(self, u: Any, out: Any) -> Array | None:
        return self._predict(u, out, STEP)

    def observe(self, y: Any, u: Any) -> bool:
        return _put(self._given, y) and _put(self._input, u) and _act(self._handle, OBSERVE)

    def learn(self, y: Any, u: Any) -> bool:
        return _put(self._given, y) and _put(self._input, u) and _act(self._handle, LEARN)

    def follow(self, y: Array, u: Array, out: Array) -> int:
        for t in range(len(y)):
            if not self.observe(y[t], u[t]):
                return t
            out[t] = self._filter.predicted
        return len(y)

    def history(self) -> tuple[Array, Array]:
        return self._state.y[: self._past].copy(), self._state.u[: self._u_past].copy()

    def reset(self, y_past: Array, u_past: Array, covariance: Array | None = None) -> None:
        self._state.y[: self._past], self._state.u[: self._u_past] = y_past.ravel(), u_past.ravel()
        _act(self._handle, RESTART)
        if covariance is not None and self._filter.covariance.size:
            self._filter.covariance[: self._past, : self._past] = covariance

    def learned(self) -> Array | None:
        return self.model.weights.flatten() if self._state.has_learned[0] else None

    def covariances(self) -> tuple[Array, Array] | None:
        P, past = self._filter.covariance, slice(self._past)
        weights = slice(len(self._state.y), self._filter.size[0])
        return (P[past, past].copy(), P[weights, weights].copy()) if P.size else None

    def triangle(self) -> Array | None:
        return self._rls.triangle.copy() if self._rls.triangle.size else None

    def copy(self) -> "NumbaEngine":
        twin = shallow_copy(self)
        twin.model = replace(self.model, weights=self.model.weights.copy())
        twin.handle = handle(twin.model)
        twin._rls, twin._filter = self._rls.copy(), self._filter.copy()
        arrays = (each.copy() for each in vars(self._state).values() if type(each) is np.ndarray)
        twin._state = State(twin.handle, handle(twin._filter), handle(twin._rls), *arrays)
        twin._attach()
        return twin

    def _predict(self, u: Any, out: Any, action: int) -> Array | None:
        can_write = out is None or (has_shape(out, len(self._given)) and out.flags.writeable)
        if not (can_write and _put(self._input, u) and _act(self._handle, action)):
            return None
        if out is None:
            return self._given.copy()
        out[...] = self._given
        return out


def _affine_rows(plan: RowPlan | None) -> Array:
    return own(plan.readout_rows()) if plan else np.empty((0, 0))


def _put(row: Array, values: Any) -> bool:
    """Copies the values to the row, unless they need converting."""
    if not (has_shape(values, len(row)) or (isinstance(values, float) and len(row) == 1)):
        return values is None and not len(row)
    row[...] = values
    return True


@compiled
def _act(state: State, action: int) -> bool:
    """Returns False if it refuses, and has then changed only the current rows."""
    model, filter, rls = state.model, state.filter, state.rls
    y, u, measured, width = state.y, state.u, state.measured, len(model.weights)
    now, u_now, is_latent = len(y) - width, len(u) - model.u_channels, len(measured) < width
    if action == RESTART:
        restart(filter)
        copy(state.filtered, y)
        return True
    row, learns, is_wild = y[len(y) - len(measured) :], action == LEARN, False
    if not all_finite(u[u_now:]):
        return False
    if action in (PREDICT, STEP):
        is_bounded = advance(model, y, now, u, u_now, state.work)
        if not (is_bounded and _map(state.decoder, row, state.given)):
            return False
    elif not (_map(state.encoder, state.given, row) or is_latent):
        return False
    if action == PREDICT:
        return True
    for k in range(len(row)):
        is_wild |= abs(row[k]) > model.limit
    for k in range(len(row)):
        measured[k] = np.nan if is_wild or action == STEP else row[k]

    if learns and len(rls.triangle):
        expand(model, y, now, u, u_now, state.work)
        if not regress(rls, model, y, state.work[TERMS]):
            return False
    elif learns or is_latent:
        cannot_learn = learns and not len(filter.weights)
        if is_wild or cannot_learn or not _estimate(state, model, filter, learns):
            return False
    elif state.has_learned[0] and len(filter.covariance):
        _estimate(state, model, filter, learns)
    state.has_learned[0] |= learns
    copy(y[:now], y[width:])
    copy(u[:u_now], u[model.u_channels :])
    return True


@compiled
def _estimate(state: State, model: Model, filter: Filter, learns: bool) -> bool:
    """Steps the filter. An estimate that has diverged starts again: a latent one from the mean
    state, and a lagged one from the measurements."""
    y, u, work, width = state.y, state.u, state.work, len(model.weights)
    now, u_now, is_latent = len(y) - width, len(u) - model.u_channels, len(state.measured) < width
    estimate = (y if is_latent else state.filtered).copy()
    is_running = is_latent or state.has_learned[0]
    if not (is_running and advance(model, estimate, now, u, u_now, work)):
        copy(estimate[:now], filter.mean if is_latent else y)
        if not advance(model, estimate, now, u, u_now, work):
            return False
        restart(filter)
    linearise(model, work)
    filter_step(filter, model, estimate, state.measured, learns, work)
    if is_latent:
        copy(y, estimate)
    else:
        copy(state.filtered[:now], estimate[width:])
    return True


@compiled
def _map(affine: Array, values: Array, out: Array) -> bool:
    """Applies a reducer's map, if there is one. Returns whether the result is finite."""
    copy(out, affine[0] if len(affine) else values)
    for i in range(1, len(affine)):
        add_scaled(out, values[i - 1], affine[i])
    return all_finite(out)
