"""jax-sysid, with the training recipe of its manual, on the model that `StateSpace` fits."""

import io
from contextlib import redirect_stderr, redirect_stdout

import jax.numpy as jnp
import numpy as np
from jax_sysid.models import Model


def _row(x, u, params):
    linear, layer, readout = params
    given = jnp.concatenate([x, u, jnp.ones(1)])
    return linear @ given + readout @ jnp.tanh(layer @ given)


class JaxSysidModel:
    """For one input and one output."""

    def __init__(self, states, nodes, seed):
        rng, size = np.random.default_rng(seed), states + 2
        linear = 0.1 * rng.normal(size=(states + 1, size))
        linear[:states, :states] = 0.5 * np.eye(states)
        layer, readout = rng.normal(0, 0.3, (nodes, size)), rng.normal(0, 0.1, (states + 1, nodes))
        self._model = Model(
            states,
            1,
            1,
            state_fcn=lambda x, u, params: _row(x, u, params)[:states],
            output_fcn=lambda x, u, params: _row(x, u, params)[states:],
        )
        self._model.init(params=[linear, layer, readout])
        self._model.loss(rho_x0=1e-4, rho_th=1e-6)
        self._model.optimization(adam_epochs=1000, lbfgs_epochs=1000, iprint=-1)

    def fit(self, y, u):
        self._y, self._u = (y.mean(), y.std()), (u.mean(), u.std())
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            self._model.fit(_scaled(y, self._y), _scaled(u, self._u))

    def simulate(self, y_past, u, u_past, on_divergence):
        inputs = _scaled(np.append(u_past, u), self._u)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            start = self._model.learn_x0(inputs[: len(u_past)], _scaled(y_past, self._y))
        run = np.asarray(self._model.predict(start, inputs)[0])[len(u_past) :, 0]
        return run * self._y[1] + self._y[0]


def _scaled(values, moments):
    return ((values - moments[0]) / moments[1])[:, None]
