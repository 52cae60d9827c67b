"""The nonlinear state-space model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcast.backends import blas_threads
from fastcast.control.starting import filtering_engine, follow
from fastcast.dynamics.delays import dead_times, longest_lags
from fastcast.dynamics.feedback import Feedback, find_feedback
from fastcast.dynamics.model import DynamicModel
from fastcast.dynamics.training.committee import needs_committee, taught_by_committee
from fastcast.dynamics.training.course import LagRange, Settings
from fastcast.dynamics.training.finishing import finished
from fastcast.dynamics.training.open_loop import without_feedback
from fastcast.dynamics.training.race import race
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import QUICK_RUNS, HeldBack
from fastcast.plans.rows import NODE_ACTIVATIONS
from fastcast.plans.transition import Transition
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.notices import progress

# Bounded nodes suit saturation and friction, and cubes suit springs and other smooth forces.
_ACTIVATIONS = ("tanh", "cube")
# Training takes time for the square of the weights, so larger models are refused.
_MOST_STATES, _MOST_NODES, _MOST_CHANNELS = 32, 128, 32
_FEWEST_ROWS, _SHORTEST_TRAJECTORY = 40, 12


class StateSpace(DynamicModel):
    """`[x[t + 1], y[t]] = W [x[t], u[t], 1, activation(V [x[t], u[t], 1])]`, with latent states x.

    It is trained on the error of free runs, so noise on y does not bias it. y may have NaN. The
    state is estimated from `y_past` and `u_past` by a Kalman filter: give 50 rows, and more than
    the dead time; ten are accepted.

    Args:
        states, nodes: The sizes of x and of the nonlinear layer. No nodes make a linear model.
        activation: "tanh", "cube", "sigmoid", "relu" or "sin". "auto" races the first two.
        delay: The dead time in rows, for all inputs or for each.
        feedthrough: Whether an input moves the output in the very row in which it arrives.
        random_state: The seed.

    Attributes:
        states_, nodes_, activation_: As given or chosen.
        input_lags_: For each input, the rows until it first moves the output.
        integrators_: How many of the states are exact integrators.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> model = fc.StateSpace(states=1, nodes=0, delay=0).fit(y, u)
        >>> A, B, C, D = model.linearize(y, u)
        >>> print(A[0, 0].round(2))  # the pole
        0.8
    """

    _saved = (*DynamicModel._saved, "integrators_")
    _allows_nan = True

    def __init__(
        self,
        states: int | str = "auto",
        nodes: int | str = "auto",
        *,
        activation: str = "auto",
        delay: Any = "auto",
        feedthrough: bool | str = "auto",
        random_state: int = 0,
    ) -> None:
        self.states = states
        self.nodes = nodes
        self.activation = activation
        self.delay = delay
        self.feedthrough = feedthrough
        self.random_state = random_state

    @property
    def states_(self) -> int:
        """The number of latent states, as given or chosen."""
        return self.plan_.latent

    @property
    def nodes_(self) -> int:
        """The number of nonlinear nodes, as given or chosen. A linear model has none."""
        return self.plan_.row.expansion.n_features - self.plan_.row.n_inputs

    @property
    def activation_(self) -> str:
        """The name of the nodes' activation, as given or chosen."""
        return str(self.plan_.row.expansion.activation)  # type: ignore[attr-defined]

    @property
    def input_lags_(self) -> tuple[int, ...]:
        """For each input, the rows until it first moves the output."""
        return tuple(lag for (lag,) in self.plan_.lags_by_channel()[1])

    def info(self) -> dict[str, Any]:
        chosen = ("states_", "nodes_", "activation_", "input_lags_")
        return super().info() | {name: getattr(self, name) for name in chosen}

    def _fit(self, data: Trajectories) -> None:
        feedback, is_sought = find_feedback(data), "auto" in (str(self.delay), self.feedthrough)
        delays = dead_times(data) if is_sought else np.zeros(data.channels[1], np.int64)
        with progress("Fitting", 1) as advance:
            self._train(data, feedback, delays, advance)
        feedback.note(0 in self.input_lags_)

    def _train(
        self, data: Trajectories, feedback: Feedback, delays: Array, advance: Callable[..., None]
    ) -> tuple[Transition, bool, bool]:
        """Returns the model of the early rows, whether its errors look like noise alone, and
        whether a committee taught the final one."""
        settings = self._settings(data, feedback, delays)
        require_trainable(data, depth := settings.depth)
        with blas_threads(1), np.errstate(over="ignore", invalid="ignore"):
            taught = data.standardised()
            if feedback.is_noisy:
                taught = without_feedback(taught, np.array(settings.likely_lags))
                require_trainable(taught, depth)
            split, held_back = HeldBack(taught, depth), HeldBack(data, depth, QUICK_RUNS)
            if not (held_back.early.count and held_back.held.count):
                raise ValueError(
                    f"y has only {np.count_nonzero(~data.is_missing):,} measured value(s), too few "
                    "to hold any back and compare models. Pass a log with more."
                )
            early, final, _ = result = race(split, settings, advance)
            if is_taught := not feedback.is_noisy and needs_committee(split, settings, early):
                final = taught_by_committee(split, settings, result, advance)
            early_plan, self.plan_, self.covariance_ = finished(early, final, held_back)
        self.held_back_ = held_back.table(early_plan)
        self.integrators_ = final.latent.structure.integrators
        return early_plan, early.latent.fit.is_white(), is_taught

    def _settings(self, data: Trajectories, feedback: Feedback, delays: Array) -> Settings:
        activation = checks.one_of(self.activation, "activation", ("auto", *NODE_ACTIVATIONS))
        feedthrough = checks.one_of(self.feedthrough, "feedthrough", ("auto", True, False))
        if checks.is_auto(self.delay, "delay"):
            least = int(feedthrough is False or (feedthrough == "auto" and feedback.is_instant))
            lags = [
                LagRange(least, max(least, likely), max(least, longest))
                for likely, longest in zip(
                    delays.tolist(), longest_lags(delays).tolist(), strict=True
                )
            ]
        else:
            given = [self.delay] * len(delays) if np.ndim(self.delay) == 0 else list(self.delay)
            if len(given) != len(delays):
                raise ValueError(f"delay has {len(given)} values, but u has {len(delays)} inputs.")
            lags = []
            for each, found in zip(given, delays, strict=True):
                delay = checks.whole_number(each, "delay", 0, len(data.y))
                is_barred = feedback.is_instant and not delay and feedthrough == "auto"
                is_doubted = feedthrough == "auto" and found > delay
                first = delay + (feedthrough is False or is_barred)
                last = max(first, delay + bool(is_doubted))
                lags.append(LagRange(first, last, last))
        return Settings(
            checks.whole_or_auto(self.states, "states", 1, _MOST_STATES),
            checks.whole_or_auto(self.nodes, "nodes", 0, _MOST_NODES),
            _ACTIVATIONS if activation == "auto" else (activation,),
            tuple(lags),
            checks.whole_number(self.random_state, "random_state", 0),
        )

    def _one_step_ahead(self, data: Trajectories) -> Array:
        plan, result = self.plan_, np.full(data.y.shape, np.nan)
        engine = filtering_engine(plan)
        for start, end in zip(data.starts, data.ends, strict=True):
            if (first := start + plan.u_depth) < end:
                predicted = follow(engine, plan, data.y[first:end], data.u[start:end])
                result[first + 1 : end] = predicted[1:]
        return result


def is_trainable(data: Trajectories, depth: int) -> bool:
    lengths = data.lengths - depth
    is_long = lengths.max() >= _SHORTEST_TRAJECTORY and lengths[lengths > 0].sum() >= _FEWEST_ROWS
    return bool(is_long and max(data.channels) <= _MOST_CHANNELS)


def require_trainable(data: Trajectories, depth: int) -> None:
    if not is_trainable(data, depth):
        raise ValueError(
            f"StateSpace takes up to {_MOST_CHANNELS} outputs and as many inputs, and needs "
            f"{_FEWEST_ROWS} rows after the dead time, {_SHORTEST_TRAJECTORY} of them in one "
            f"trajectory. These data have {data.channels[0]} and {data.channels[1]}, and "
            f"{len(data.y):,} rows. Use NARX, which has a reducer for many outputs."
        )
