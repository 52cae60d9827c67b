"""A latent model in training, and the ways in which it grows. The data are standardised."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import schur

from fastcast.backends import current_backend
from fastcast.backends.reference.rows import ACTIVATIONS
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.training.nodes import LEAST_SPREAD, random_nodes
from fastcast.dynamics.training.segments import Segments
from fastcast.dynamics.training.selection import forward_selection
from fastcast.dynamics.training.simulation_error import LEAST_NOISE, Fit, fitted_starts
from fastcast.dynamics.training.structure import Structure
from fastcast.dynamics.training.subspace import least_squares
from fastcast.plans.transition import Noise, Transition
from fastcast.support.checks import Array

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
# A run that escapes stays away, so one row in so many shows it.
STRESS_STRIDE = 16
# The variance of the noise that first starts are fitted for: small, so that the rows decide.
START_NOISE = 1e-3
# A new state is mostly a linear filter: nodes feed it this share of what other signals do.
NODE_FEED = 0.3
# A pool's nodes repeat one another, and this damping keeps their equations solvable.
POOL_DAMPING = 1e-9
# New weights make a model less linear, so that it goes on with at least this damping.
GROWN_DAMPING = 1e-5
# The limits of a state's gain. One that nothing reads yet still needs damping.
GAIN_RANGE = 0.1, 1e12
# The least variance of a state, so that one which never moves can be whitened too.
LEAST_VARIANCE = 1e-12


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
            starts = fitted_starts(plan, prior, segments, centres, START_NOISE)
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
        readout[len(old.layer) + 1 :, 0] *= NODE_FEED
        readout[2 + old.plain : 2 + old.states, 0], readout[1, 0] = 0, pole
        return Latent.of(grown, self.fit.segments, np.insert(self.fit.starts, 0, 0, axis=1))

    def with_idle_states(self, count: int) -> "Latent":
        """The same runs, with further states that nothing feeds or reads."""
        structure = self.structure
        for _ in range(count):
            structure = structure.with_idle_state()
        starts = np.pad(self.fit.starts, ((0, 0), (count, 0)))
        return Latent.as_given(structure, self.fit.segments, starts)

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
        spread = np.maximum((self._regressors() @ layer).std(axis=0), LEAST_SPREAD)
        return self._imitated(layer * GENTLE_STEEPNESS / spread, "tanh")

    def _imitated(self, layer: Array, activation: str) -> "Latent":
        """By other nodes and the linear part, as well as they can along the runs."""
        old, given = self.structure, self._regressors()
        new = replace(old, readout=old.readout[: len(layer)], layer=layer[:, :0])
        new = new.with_idle_nodes(layer)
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
        reached = np.abs(rows[:, ::STRESS_STRIDE, :plain]).max(axis=(1, 2), initial=0)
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
        pool = random_nodes(
            old, self._regressors()[:, 1:], max(2 * count, POOL_WEIGHTS // width), rng
        )
        trial = self._with(old.with_idle_nodes(pool), with_nodes=False).fit
        information, gradient = trial.information()
        information += np.diag(
            (trial.noise_variance() * trial.prior.precision + POOL_DAMPING * trial.prior.metric)[
                trial.prior.free
            ]
        )
        node_of = np.tile(np.arange(len(old.readout) + pool.shape[1]) - len(old.readout), width)
        groups = np.maximum(node_of[trial.prior.free], -1)
        chosen = forward_selection(information, gradient[:, None], groups, count)[0]
        return self._with(old.with_idle_nodes(pool[:, chosen]))

    def _with(self, structure: Structure, with_nodes: bool = True) -> "Latent":
        """For a structure that gives the same runs."""
        prior = structure.prior(self.gains, with_nodes)
        fit = replace(self.fit, plan=structure.plan(), prior=prior, converged=False)
        return Latent(structure, replace(fit, damping=max(fit.damping, GROWN_DAMPING)), self.gains)

    def _whitened(self) -> "Latent":
        structure, states = self.structure, self.states()
        origin, plain = states.mean(axis=0), structure.plain
        covariance = np.atleast_2d(np.cov(states.T, bias=True))
        basis = np.diag(np.sqrt(np.maximum(covariance.diagonal(), LEAST_VARIANCE)))
        if plain:
            sizes, directions = np.linalg.eigh(covariance[:plain, :plain])
            sizes = np.maximum(sizes, LEAST_VARIANCE * max(sizes[-1], LEAST_VARIANCE))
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
        # The mean effect of the weights that feed a state.
        effects = fit.equations().gram.diagonal()[:-1].reshape(-1, len(structure.readout))
        gains = effects[:, 1 : len(structure.layer)].mean(axis=1) / fit.segments.count
        gains[:n], gains[n:] = np.clip(np.nan_to_num(gains[:n]), *GAIN_RANGE), 1
        return cls(structure, replace(fit, prior=structure.prior(gains)), gains)
