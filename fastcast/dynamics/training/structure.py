"""The weights of a latent model, and what is assumed of them. The data are standardised."""

from dataclasses import dataclass, replace

import numpy as np

from fastcast.dynamics.training.simulation_error import Prior
from fastcast.plans.rows import ELM, Readout, RowPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# A standardised run has diverged beyond this.
LIMIT = 1e6
# The least prior deviations of a node's effect on an output, and of its input weights.
NODE_EFFECT, NODE_WEIGHT = 0.3, 2.0
# The squared effect of a node's input weight, for damping. Most nodes are small corrections.
NODE_METRIC = 0.03
# An integrator may start anywhere: this is its variance, where other states have 1.
INTEGRATOR_VARIANCE = 1e4


@dataclass(frozen=True)
class Structure:
    """[next state, output] = [1, state, input, nodes] @ readout, with
    nodes = activation([1, state, input] @ layer).

    The last `integrators` states add to themselves exactly, and only the outputs read them.
    """

    readout: Array
    layer: Array
    states: int
    activation: str = "tanh"
    integrators: int = 0

    @classmethod
    def linear(cls, model: Array, states: int) -> "Structure":
        return cls(model, np.empty((len(model), 0)), states)

    @property
    def nodes(self) -> int:
        return self.layer.shape[1]

    @property
    def plain(self) -> int:
        """The states that are not integrators."""
        return self.states - self.integrators

    def plan(self) -> Transition:
        n, width, inputs = self.states, self.readout.shape[1], len(self.layer) - 1 - self.states
        layer = ELM(self.layer[1:].copy(), self.layer[0].copy(), self.activation)
        row = RowPlan(layer, None, Readout(self.readout[1:].copy(), self.readout[0].copy()))
        used = np.r_[np.arange(width) < n, np.ones(inputs, bool)]
        return Transition(row, (1,), (0,) * (inputs > 0), inputs, False, LIMIT, used=used, latent=n)

    def as_in(self, plan: Transition) -> "Structure":
        layer = plan.row.expansion
        assert isinstance(layer, ELM)
        weights = np.vstack([layer.bias, layer.weights])
        return replace(self, readout=plan.row.readout_rows(), layer=weights)

    def prior(self, gains: Array, with_nodes: bool = True) -> Prior:
        """`gains` is the squared effect on the outputs of a unit change in each column."""
        linear, integrators = len(self.layer), slice(1 + self.plain, 1 + self.states)
        free, free_layer = np.ones(self.readout.shape, bool), np.ones(self.layer.shape, bool)
        free[integrators, : self.states] = free_layer[integrators] = False
        metric = np.broadcast_to(gains, self.readout.shape)
        # The nodes that are there already show how large an effect the data call for. About half
        # of their weights are fixed by the data, and the others are near zero.
        effects = (np.square(self.readout) * gains)[linear:]
        variance = NODE_EFFECT**2 + 2 * effects.sum() / max(np.count_nonzero(effects), 1)
        precision = metric * (np.arange(len(self.readout)) >= linear)[:, None] / variance
        # A node that is steep already may stay so: the prior has heavy tails.
        steepness = NODE_WEIGHT**2 + np.square(self.layer).sum(axis=0)
        by_layer = free_layer, NODE_METRIC / steepness * NODE_WEIGHT**2, 1 / steepness
        is_free, metrics, precisions = (
            np.append(each.T, np.broadcast_to(other, self.layer.shape)[: linear * with_nodes])
            for each, other in zip((free, metric, precision), by_layer, strict=True)
        )
        return Prior(is_free, metrics, precisions, 1 / self.start_variance())

    def start_variance(self) -> Array:
        return np.where(np.arange(self.states) < self.plain, 1.0, INTEGRATOR_VARIANCE)

    def in_coordinates(self, basis: Array, origin: Array) -> "Structure":
        """With the new states z, where state = origin + z @ basis."""
        states, readout, layer = slice(1, 1 + self.states), self.readout.copy(), self.layer.copy()
        for weights in (readout, layer):
            weights[0] += origin @ weights[states]
            weights[states] = basis @ weights[states]
        readout[0, : self.states] -= origin
        readout[:, : self.states] = readout[:, : self.states] @ np.linalg.inv(basis)
        integrators = slice(1 + self.plain, 1 + self.states)
        readout[integrators, : self.states] = np.eye(self.integrators, self.states, self.plain)
        layer[integrators] = 0
        return replace(self, readout=readout, layer=layer)

    def with_idle_state(self) -> "Structure":
        """With a new first state, which nothing feeds or reads."""
        readout = np.insert(np.insert(self.readout, 1, 0, axis=0), 0, 0, axis=1)
        layer = np.insert(self.layer, 1, 0, axis=0)
        return replace(self, readout=readout, layer=layer, states=self.states + 1)

    def with_idle_nodes(self, layer: Array) -> "Structure":
        """With these further nodes, which nothing reads."""
        readout = np.vstack([self.readout, np.zeros((layer.shape[1], self.readout.shape[1]))])
        return replace(self, readout=readout, layer=np.hstack([self.layer, layer]))

    def poles(self) -> Array:
        """Of the linear part."""
        return np.linalg.eigvals(self.readout[1 : 1 + self.states, : self.states])
