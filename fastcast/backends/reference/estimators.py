"""The Kalman filter and recursive least squares. Each step returns a new value."""

from dataclasses import dataclass, replace

import numpy as np

from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# csrc/kernels/dynamics/filter.hpp explains how learning clips wild errors.
LARGEST_SURPRISE, SURPRISE_RATE, LEAST_SURPRISE = 5, 0.05, 1e-6
# csrc/runtime/filter.hpp explains why a plant at rest makes the weights forget nothing.
LEVEL_RATE = 0.005


@dataclass(frozen=True)
class KalmanFilter:
    """`covariance` is of the history of rows and, once learning has begun, of the weights.
    `level` is the recent mean of each output."""

    start: FilterStart
    history: Array
    covariance: Array
    level: Array
    surprise: float = 1.0

    @classmethod
    def at(cls, start: FilterStart, history: Array) -> "KalmanFilter":
        level = start.mean[len(start.mean) - len(start.measurement) :]
        return cls(start, history, np.diag(np.resize(start.variance, len(history))), level)

    def restarted(self, history: Array) -> "KalmanFilter":
        """Forgets what was known of the state, but not of the weights."""
        n, covariance = len(history), self.covariance.copy()
        covariance[:n], covariance[:, :n] = 0, 0
        covariance[:n, :n] = self.at(self.start, history).covariance
        return replace(self, history=history, covariance=covariance)

    def stepped(
        self, plan: Transition, row: Array, slopes: Array, terms: Array, y: Array, learns: bool
    ) -> tuple["KalmanFilter", Array]:
        """Takes in the predicted `row`, its slopes by the history, and a measurement that may have
        NaN. Also returns the change of the weights."""
        start, n, P = self.start, len(self.history), self.covariance
        if learns and len(P) == n:
            P = np.pad(P, (0, len(start.weights)))
            P[n:, n:] = start.first
        if len(P) > n:
            slopes = np.hstack([slopes, np.kron(np.eye(plan.width), terms)])
        # The vector is [history, weights, row].
        size, cross = len(P), slopes @ P
        P = np.block([[P, cross.T], [cross, cross @ slopes.T + np.diag(start.process)]])
        P, held = (P + P.T) / 2, P[n:size, n:size]
        values, surprise = np.concatenate([self.history, np.zeros(size - n), row]), self.surprise
        for k in np.flatnonzero(~np.isnan(y)):
            at = size + plan.latent + k
            error, variance = y[k] - values[at], max(P[at, at], 0) + start.measurement[k]
            if learns:
                most = LARGEST_SURPRISE * np.sqrt(surprise * variance)
                error = min(max(error, -most), most)
                surprise += SURPRISE_RATE * (error**2 / variance + LEAST_SURPRISE - surprise)
            gain = P[at] / variance
            values, P = values + gain * error, P - np.outer(gain, P[at])
        if not learns:
            P[n:size, n:size] = held
        kept = np.r_[np.r_[:n, size : size + plan.width][plan.width :], n:size]
        P = P[np.ix_(kept, kept)]
        level, is_taken = self.level, learns & ~np.isnan(y)
        if (np.square(row[plan.latent :] - level) > start.measurement)[is_taken].any():
            P *= 1 - start.rate
            P[n:, n:] += start.rate * start.weights
        level = np.where(is_taken, level + LEVEL_RATE * (y - level), level)
        return KalmanFilter(start, values[kept[:n]], P, level, surprise), values[n:size]


@dataclass(frozen=True)
class LeastSquares:
    start: RlsStart
    triangle: Array
    next_floor: int = 0

    def centred_weights(self) -> Array:
        from scipy.linalg import lapack  # Here, so that the native stepper does not need SciPy.

        terms = len(self.triangle)
        return lapack.dtrtrs(self.triangle[:, :terms], self.triangle[:, terms:])[0]

    def weights(self, has_bias: bool) -> Array:
        """In the order of `Transition.weights`."""
        weights, mean = self.centred_weights(), self.start.mean
        features = len(weights) - 1
        intercept = weights[0] + mean[features:] - mean[has_bias:features] @ weights[1 + has_bias :]
        return np.vstack([intercept, weights[1 + has_bias :]]).T.ravel()

    def with_row(self, features: Array, target: Array) -> "LeastSquares | None":
        """None if the row is too large to be squared."""
        from scipy.linalg import lapack

        start, terms = self.start, len(self.triangle)
        rows = np.concatenate([[1], np.concatenate([features, target]) - start.mean])[None]
        if not np.abs(rows).max() < 1e100:
            return None
        if start.floor_rows:
            floor = start.floor[(self.next_floor + np.arange(start.floor_rows)) % terms]
            rows = np.vstack([rows, np.hstack([floor, floor @ self.centred_weights()])])
        square = np.zeros((rows.shape[1], rows.shape[1]), order="F")
        square[:terms] = np.sqrt(start.forgetting) * self.triangle
        triangle = lapack.dtpqrt(0, min(8, terms), square, rows, overwrite_a=True)[0][:terms]
        return LeastSquares(start, triangle, self.next_floor + start.floor_rows)
