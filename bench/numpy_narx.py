"""A fitted NARX or StateSpace as one would write it in NumPy, which is faster than derrom and
reservoirpy."""

import numpy as np

from bench.row_peers import UFUNCS, monomial_factors, monomials_of


class NumpyNARX:
    """For lags 1 to n and the current input. A state is the last n outputs, newest first."""

    def __init__(self, model) -> None:
        row = model.plan_.row
        self.lags, self.channels = model.plan_.y_depth, model.plan_.y_channels
        scaling = row.scaling
        self.mean, self.gain = (scaling.mean, 1 / scaling.scale) if scaling else (None, None)
        self.weights, self.intercept = row.readout.weights, row.readout.intercept
        self.layer = row.expansion if np.size(getattr(row.expansion, "bias", ())) else None
        self.factors = None
        if hasattr(row.expansion, "degree"):
            self.factors = monomial_factors(row.n_inputs, row.expansion.degree)

    def features(self, taps):
        x = taps if self.mean is None else (taps - self.mean) * self.gain
        if self.layer:
            hidden = UFUNCS[self.layer.activation](x @ self.layer.weights + self.layer.bias)
            return np.concatenate([x, hidden], axis=-1)
        return x if self.factors is None else monomials_of(x, self.factors)

    def output(self, taps):
        return self.features(taps) @ self.weights + self.intercept

    def state_after(self, y, u=None):
        return y[: -self.lags - 1 : -1].ravel()

    def step(self, state, u):
        """The output and the next state."""
        y = self.output(np.concatenate([state, u], axis=-1))
        return y, np.concatenate([y, state[..., : -self.channels]], axis=-1)

    def run(self, state, u):
        """u is (steps, inputs), or (runs, steps, inputs)."""
        state = np.broadcast_to(state, (*u.shape[:-2], len(state)))
        outputs = np.empty((*u.shape[:-1], self.channels))
        for t in range(u.shape[-2]):
            outputs[..., t, :], state = self.step(state, u[..., t, :])
        return outputs

    def free_runs(self, states, steps):
        """For an unscaled polynomial with no inputs. Runs lie along the last axis, where NumPy's
        loops are long, and the state is updated in place."""
        x, width = np.vstack([np.ones(len(states)), states.T]), self.channels
        weights, outputs = self.weights.T.copy(), np.empty((steps, width, len(states)))
        weights[:, 0] += self.intercept
        first, *others = self.factors
        for output in outputs:
            features = x.take(first, axis=0)
            for factor in others:
                features *= x.take(factor, axis=0)
            np.dot(weights, features, out=output)
            x[1 + width :] = x[1:-width]
            x[1 : 1 + width] = output
        return outputs.transpose(2, 0, 1)

    def taps(self, y, u):
        return np.hstack(
            [*(y[self.lags - lag : -lag] for lag in range(1, self.lags + 1)), u[self.lags :]]
        )

    def fit(self, y, u, alpha):
        """The readout from the normal equations, with the scaling found anew."""
        taps, targets = self.taps(y, u), y[self.lags :]
        self.mean, self.gain = taps.mean(axis=0), 1 / taps.std(axis=0)
        features = self.features(taps)
        center = features.mean(axis=0)
        features -= center
        gram = features.T @ features + alpha * np.eye(len(center))
        self.weights = np.linalg.solve(gram, features.T @ targets)
        self.intercept = targets.mean(axis=0) - center @ self.weights
        return self

    def slopes(self, taps, nudge=1e-6):
        """(outputs, taps), by central differences in one batch."""
        nudges = nudge * np.eye(len(taps))
        ahead, behind = np.split(self.output(taps + np.vstack([nudges, -nudges])), 2)
        return ((ahead - behind) / (2 * nudge)).T


class NumpyStateSpace(NumpyNARX):
    """For tanh nodes and the current input. A row is the next state, then the outputs."""

    def __init__(self, model) -> None:
        super().__init__(model)
        self.states, self.noise = model.states_, model.plan_.noise

    def step(self, state, u):
        row = self.output(np.concatenate([state, u], axis=-1))
        return row[..., self.states :], row[..., : self.states]

    def state_after(self, y, u):
        """By an extended Kalman filter."""
        n, noise, inputs = self.states, self.noise, self.states + u.shape[1]
        state, covariance = noise.mean[:n], np.diag(noise.variance[:n])
        process, sensor = np.diag(noise.process), np.diag(noise.measurement)
        linear, nonlinear = self.weights[:n], self.weights[inputs:]
        layer, gain = self.layer.weights[:n], 1 if self.gain is None else self.gain[:n, None]
        for measured, held in zip(y, u, strict=True):
            features = self.features(np.concatenate([state, held]))
            row = features @ self.weights + self.intercept
            slopes = gain * (linear + layer * (1 - features[inputs:] ** 2) @ nonlinear)
            joint = slopes.T @ covariance @ slopes + process
            correction = np.linalg.solve(joint[n:, n:] + sensor, joint[n:, :n])
            state = row[:n] + (measured - row[n:]) @ correction
            covariance = joint[:n, :n] - joint[:n, n:] @ correction
        return state
