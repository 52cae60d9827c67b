"""A latent model in training, and the ways in which it grows. The data are standardised."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import schur

from fastcast.backends import current_backend
from fastcast.backends.reference.rows import ACTIVATIONS
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.training.segments import Segments
from fastcast.dynamics.training.selection import forward_selection
from fastcast.dynamics.training.simulation_error import LEAST_NOISE, Fit, Prior, fitted_starts
from fastcast.dynamics.training.subspace import least_squares
from fastcast.plans.rows import ELM, Readout, RowPlan
from fastcast.plans.transition import Noise, Transition
from fastcast.support.checks import Array

# A standardised run has diverged beyond this.
LIMIT = 1e6
# The least prior deviations of a node's effect on an output, and of its input weights.
NODE_EFFECT, NODE_WEIGHT = 0.3, 2.0
# The squared effect of a node's input weight, for damping. Most nodes are small corrections.
NODE_METRIC = 0.03
# An integrator may start anywhere: this is its variance, where other states have 1.
INTEGRATOR_VARIANCE = 1e4
# New nodes are chosen from a pool that has about this many weights.
POOL_WEIGHTS = 160
# Over an input of this deviation, a tanh is nearly a line and a cube.
GENTLE_STEEPNESS = 0.4
# A pair of nodes this steep, a deviation to each side of an input's mean, can follow a square.
CURVE_STEEPNESS = 0.6
# A model is stressed by runs of this many steps, on stretches of the inputs this long, times these
# gains. Plants are often driven harder than in their logs, but a run lost there counts for little.
STRESS_STEPS, STRESS_STRETCH, LARGER_ESCAPE = 3072, 192, 0.02
STRESS_GAINS = np.array([1, 1, 1, 1, 1, 1, 1.3, 1.3, 1.6, 1.6, 2, 2])
# A state has run away once it is this many times as large as any in training.
ESCAPE = 6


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

    def poles(self) -> Array:
        """Of the linear part."""
        return np.linalg.eigvals(self.readout[1 : 1 + self.states, : self.states])


@dataclass(frozen=True)
class Latent:
    """A structure with its runs. Its states have a mean near 0 and a variance near 1."""

    structure: Structure
    fit: Fit
    gains: Array

    @classmethod
    def of(cls, structure: Structure, segments: Segments, starts: Array | None = None) -> "Latent":
        """Whitens the states, and measures their gains."""
        centres = np.zeros((len(segments.y), structure.states))
        plan, prior = structure.plan(), structure.prior(np.ones(structure.readout.shape[1]), False)
        if starts is None:
            starts = fitted_starts(plan, prior, segments, centres, 1e-3)
        latent = cls(structure, Fit.of(plan, prior, segments, starts, centres), np.ones(plan.width))
        return latent._whitened() if np.isfinite(latent.fit.error) else latent

    def trained(self, iterations: int, tolerance: float = 1e-4) -> "Latent":
        fit = self.fit.trained(iterations, tolerance)
        return Latent(self.structure.as_in(fit.plan), fit, self.gains)

    def on(self, segments: Segments) -> "Latent":
        centres = np.zeros((len(segments.y), self.structure.states))
        return replace(self, fit=self.fit.on(segments, centres))

    def renormalised(self) -> "Latent":
        if not np.isfinite(self.fit.error):
            return self
        again = Latent.of(self.structure, self.fit.segments, self.fit.starts)
        return replace(again, fit=replace(again.fit, damping=self.fit.damping))

    def filtered_plan(self) -> Transition:
        """With a filter that is not tuned."""
        return replace(self.fit.plan, noise=self.noise(1.0))

    def noise(self, process_ratio: float) -> Noise:
        """Each state's noise moves the outputs by this many times the variance of their own."""
        # Errors that drift are not the sensor's, and a filter can see through them.
        measurement = self.fit.output_variances() / self.fit.correlation_time()
        measurement, n = np.maximum(measurement, LEAST_NOISE), self.structure.states
        process, none = process_ratio * measurement.mean() / self.gains[:n], 0 * measurement
        variance = np.r_[self.structure.start_variance(), none]
        return Noise(np.r_[process, none], measurement, 0 * variance, variance)

    def states(self) -> Array:
        """(rows, states): the state before each row of the segments."""
        segments, width = self.fit.segments, self.fit.plan.width
        rows = self.fit.runs.rows.reshape(len(segments.y), -1, width)[:, :-1]
        return rows[segments.is_inside][:, : self.structure.states]

    def with_integrators(self, count: int) -> "Latent | None":
        """Makes the `count` poles nearest 1 exact. None if that would split a complex pair."""
        structure, n = self.structure, self.structure.states
        distances = np.sort(np.abs(structure.poles() - 1))
        radius = np.mean(np.append(distances, 10)[count - 1 : count + 1])
        A = structure.readout[1 : 1 + n, :n].T
        _, vectors, found = schur(A, sort=lambda real, imag: np.hypot(real - 1, imag) < radius)
        if found != count:
            return None
        basis = np.roll(vectors.T, -count, axis=0)
        exact = replace(structure, integrators=count).in_coordinates(basis, np.zeros(n))
        return Latent.of(exact, self.fit.segments, self.fit.starts @ basis.T)

    def with_state(self, rng: np.random.Generator, pole: float) -> "Latent":
        """Adds a first-order filter of the states, inputs and nodes, which nothing reads yet."""
        old, grown = self.structure, self.structure.with_idle_state()
        readout = grown.readout
        readout[2:, 0] = rng.normal(size=len(readout) - 2) * (1 - pole)
        readout[len(old.layer) + 1 :, 0] *= 0.3
        readout[2 + old.plain : 2 + old.states, 0], readout[1, 0] = 0, pole
        return Latent.of(grown, self.fit.segments, np.insert(self.fit.starts, 0, 0, axis=1))

    def with_delay_state(self, channel: int, segments: Segments) -> "Latent":
        """The same runs on `segments`, where this input comes a row sooner: a state holds it."""
        grown = self.structure.with_idle_state()
        row = 1 + grown.states + channel
        for weights in (grown.readout, grown.layer):
            weights[1], weights[row] = weights[row], 0
        grown.readout[row, 0] = 1
        starts = np.insert(self.fit.starts, 0, self.fit.segments.u[:, channel], axis=1)
        return Latent.of(grown, segments, starts)

    def without_nodes(self) -> "Latent":
        """Each node gives way to the plane that fits it best along the runs."""
        return self._imitated(self.structure.layer[:, :0], self.structure.activation)

    def with_tanh_nodes(self) -> "Latent":
        """Each node gives way to a tanh of the same signal, which near zero bends as a cube."""
        layer = self.structure.layer
        spread = np.maximum((self._regressors() @ layer).std(axis=0), 1e-3)
        return self._imitated(layer * GENTLE_STEEPNESS / spread, "tanh")

    def _imitated(self, layer: Array, activation: str) -> "Latent":
        """By other nodes and the linear part, as well as they can along the runs."""
        old, given = self.structure, self._regressors()
        new = _with_layer(
            replace(old, readout=old.readout[: len(layer)], layer=layer[:, :0]), layer
        )
        terms = np.hstack([given, ACTIVATIONS[activation](given @ layer)])
        read = np.r_[: 1 + old.plain, 1 + old.states : terms.shape[1]]
        nodes = ACTIVATIONS[old.activation](given @ old.layer)
        new.readout[read] += least_squares(terms[:, read], nodes) @ old.readout[len(layer) :]
        return Latent.of(replace(new, activation=activation), self.fit.segments, self.fit.starts)

    def with_curves_as_nodes(self, activation: str, segments: Segments) -> "Latent":
        """For a linear model whose inputs are curves of those in `segments`: a pair of nodes on
        each of these takes its curve's place."""
        old, u = self.structure, self._inputs(segments)
        first, inputs = 1 + old.states, u.shape[1]
        layer = np.zeros((len(old.layer), 2 * inputs))
        layer[0], layer[first:] = np.tile([-1, 1], inputs), np.eye(inputs).repeat(2, axis=1)
        layer *= CURVE_STEEPNESS
        nodes = ACTIVATIONS[activation](layer[0] + u @ layer[first:])
        terms = np.hstack([np.ones((len(u), 1)), u, nodes])
        weights = least_squares(terms, self._inputs()) @ old.readout[first:]
        readout = np.vstack([old.readout[0] + weights[0], old.readout[1:first], weights[1:]])
        new = replace(old, readout=readout, layer=layer, activation=activation)
        return Latent.of(new, segments, self.fit.starts)

    def _regressors(self) -> Array:
        states = self.states()
        return np.hstack([np.ones((len(states), 1)), states, self._inputs()])

    def without_state(self) -> "Latent":
        """Balanced truncation: holds the direction that matters least at its mean."""
        whitened = self.renormalised()
        old, fit, n = whitened.structure, whitened.fit, self.structure.states
        terms, plain = len(old.readout), old.plain
        free = fit.prior._replace(free=np.ones(fit.plan.width * terms, bool))
        gram = replace(fit, prior=free).equations().gram[: plain * terms, : plain * terms]
        by_terms = np.nan_to_num(gram).reshape(plain, terms, plain, terms)
        basis = np.eye(n)
        basis[:plain, :plain] = np.linalg.eigh(np.einsum("itjt->ij", by_terms))[1].T
        turned = old.in_coordinates(basis, np.zeros(n))
        readout, layer = np.delete(turned.readout, 1, 0)[:, 1:], np.delete(turned.layer, 1, 0)
        smaller = replace(turned, readout=readout, layer=layer, states=n - 1)
        return Latent.of(smaller, fit.segments, (fit.starts @ basis.T)[:, 1:])

    def escapes(self) -> float:
        """1 if the states run away on stretches of the inputs in a new order, and a little if they
        do so only on larger inputs."""
        plan, inputs, rng = self.fit.plan, self._inputs(), np.random.default_rng(0)
        stretch, runs = min(STRESS_STRETCH, max(1, len(inputs) // 4)), len(STRESS_GAINS)
        first = rng.integers(max(1, len(inputs) - stretch), size=(runs, STRESS_STEPS // stretch, 1))
        u = inputs[(first + np.arange(stretch)).reshape(runs, -1)] * STRESS_GAINS[:, None, None]
        states, starts = self.states(), np.zeros((runs, plan.width))
        starts[:, : plan.latent] = states[first[:, 0, 0]]
        kernels, plain = current_backend().transition(plan), self.structure.plain
        rows, valid_steps = simulate_batch(kernels, plan.width, starts, np.empty((1, 0)), u)
        largest = np.abs(states[:, :plain]).max(initial=0) * STRESS_GAINS
        reached = np.abs(rows[:, ::16, :plain]).max(axis=(1, 2), initial=0)
        is_lost = (valid_steps < u.shape[1]) | (reached > ESCAPE * largest)
        return 1.0 if is_lost[STRESS_GAINS == 1].any() else LARGER_ESCAPE * float(is_lost.sum())

    def _inputs(self, segments: Segments | None = None) -> Array:
        segments = segments or self.fit.segments
        shape = *segments.is_inside.shape, self.fit.plan.u_channels
        return segments.u.reshape(shape)[segments.is_inside]

    def with_activation(self, activation: str) -> "Latent":
        """For a model that has no nodes yet."""
        return self._with(replace(self.structure, activation=activation))

    def with_nodes(self, count: int, rng: np.random.Generator) -> "Latent":
        """Adds those of a pool of random nodes that promise the most, with no effect yet."""
        old, width = self.structure, self.fit.plan.width
        pool = self._random_nodes(max(2 * count, POOL_WEIGHTS // width), rng)
        trial = self._with(_with_layer(old, pool), with_nodes=False).fit
        information, gradient = trial.information()
        information += np.diag(
            (trial.noise_variance() * trial.prior.precision + 1e-9 * trial.prior.metric)[
                trial.prior.free
            ]
        )
        node_of = np.tile(np.arange(len(old.readout) + pool.shape[1]) - len(old.readout), width)
        groups = np.maximum(node_of[trial.prior.free], -1)
        chosen = forward_selection(information, gradient[:, None], groups, count)[0]
        return self._with(_with_layer(old, pool[:, chosen]))

    def _with(self, structure: Structure, with_nodes: bool = True) -> "Latent":
        """For a structure that gives the same runs."""
        prior = structure.prior(self.gains, with_nodes)
        fit = replace(self.fit, plan=structure.plan(), prior=prior, converged=False)
        return Latent(structure, replace(fit, damping=max(fit.damping, 1e-5)), self.gains)

    def _random_nodes(self, count: int, rng: np.random.Generator) -> Array:
        """Physical nonlinearities mostly read one signal: an input, a state or its change, an
        output, or what another node reads. Each node is centred on a row of the data."""
        structure, inputs = self.structure, self._inputs()
        values = np.hstack([self.states(), inputs])[rng.integers(len(inputs), size=512)]
        size = values.shape[1]
        changes = structure.readout[1 : 1 + size].copy()
        changes[: structure.states, : structure.states] -= np.eye(structure.states)
        plain = [np.eye(size), changes / (np.abs(changes).max(axis=0) + 1e-300)]
        signals = np.hstack(plain + [structure.layer[1:]] * 2)
        weights = signals[:, rng.integers(signals.shape[1], size=count)]
        is_mixed = rng.random(count) < 0.4
        weights[:, is_mixed] = rng.normal(size=(size, is_mixed.sum()))
        weights[structure.plain : structure.states] = 0
        # Most bend over the signal's range, and a few are nearly steps, as friction is.
        steepness = np.exp(rng.normal(0.2, 0.8, count)) * np.where(rng.random(count) < 0.15, 8, 1)
        steepness = np.full(count, 0.6) if structure.activation == "cube" else steepness
        weights *= steepness / np.maximum((values @ weights).std(axis=0), 1e-3)
        return np.vstack([-np.einsum("ji,ij->j", values[:count], weights), weights])

    def _whitened(self) -> "Latent":
        structure, states = self.structure, self.states()
        origin, plain = states.mean(axis=0), structure.plain
        covariance = np.atleast_2d(np.cov(states.T, bias=True))
        basis = np.diag(np.sqrt(np.maximum(covariance.diagonal(), 1e-12)))
        if plain:
            sizes, directions = np.linalg.eigh(covariance[:plain, :plain])
            sizes = np.maximum(sizes, 1e-12 * max(sizes[-1], 1e-12))
            basis[:plain, :plain] = (directions * np.sqrt(sizes)).T
        starts = (self.fit.starts - origin) @ np.linalg.inv(basis)
        whitened = Latent.as_given(
            structure.in_coordinates(basis, origin), self.fit.segments, starts
        )
        return whitened if np.isfinite(whitened.fit.error) else replace(self, fit=whitened.fit)

    @classmethod
    def as_given(cls, structure: Structure, segments: Segments, starts: Array) -> "Latent":
        """Keeps the states as they are, and measures their gains."""
        n, gains = structure.states, np.ones(structure.readout.shape[1])
        prior = structure.prior(gains, False)
        prior = prior._replace(free=np.ones_like(prior.free))
        fit = Fit.of(structure.plan(), prior, segments, starts, np.zeros_like(starts))
        if not np.isfinite(fit.error):
            return cls(structure, fit, gains)
        # The mean effect of the weights that feed a state. A state that nothing reads gets that
        # of an output.
        effects = fit.equations().gram.diagonal()[:-1].reshape(-1, len(structure.readout))
        gains = effects[:, 1 : len(structure.layer)].mean(axis=1) / fit.segments.count
        gains[:n], gains[n:] = np.clip(np.nan_to_num(gains[:n]), 0.1, 1e12), 1
        return cls(structure, replace(fit, prior=structure.prior(gains)), gains)


def _with_layer(structure: Structure, layer: Array) -> Structure:
    readout = np.vstack([structure.readout, np.zeros((layer.shape[1], structure.readout.shape[1]))])
    return replace(structure, readout=readout, layer=np.hstack([structure.layer, layer]))
