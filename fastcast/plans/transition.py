"""The plan of a dynamical model, which lagged and latent models both become."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import ELM, Readout, RowPlan
from fastcast.support.checks import Array


@record("reduction")
class Reduction:
    """Affine maps from the user's channels to the few that the model runs in, and back."""

    encoder: RowPlan
    decoder: RowPlan


@record("noise_model")
class Noise:
    """The variances that tune a Kalman filter.

    Attributes:
        process: What each step adds to each column of a row.
        measurement: Of each measured column.
        mean, variance: Of each column before anything is measured.
    """

    process: Array
    measurement: Array
    mean: Array
    variance: Array

    def __post_init__(self) -> None:
        expect_array(self.measurement, "the measurement noise", None)
        for values in (self.process, self.mean, self.variance):
            expect_array(values, "the noise model", len(self.mean))
        is_positive = (self.measurement > 0).all() and min(*self.process, *self.variance) >= 0
        expect(is_positive, "a variance is negative")


@record("dynamics_plan")
class Transition:
    """r[t] = row([r[t - l] for l in lags] + [u[t - k] for k in input_lags]), plus r[t - 1] if
    `difference`. The state is the last `y_depth` rows r and the last `u_depth` inputs.

    In a lagged model, r is the output. In a latent one, r is the next state and then the output.

    Attributes:
        limit: A run has diverged once a value is larger than this.
        used: Which of those regressors, channel by channel, `row` reads. None means all.
        latent: The leading columns of r that are not measured.
        terms: Which features may have a weight. None means all.
        fewest_rows: A history of this many rows starts a run, even if the model looks further
            back. Its oldest row then stands for those before it.
    """

    row: RowPlan
    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    u_channels: int
    difference: bool
    limit: float
    reduction: Reduction | None = None
    used: Array | None = None
    latent: int = 0
    noise: Noise | None = None
    terms: Array | None = None
    fewest_rows: int | None = None

    def __post_init__(self) -> None:
        sizes = (self.u_channels, self.latent, *self.input_lags, *(lag - 1 for lag in self.lags))
        expect(all(type(size) is int and 0 <= size < 2**31 for size in sizes), "impossible lags")
        regressors = len(self.lags) * self.width + len(self.input_lags) * self.u_channels
        for mask, size in ((self.used, regressors), (self.terms, self.row.expansion.n_features)):
            expect(mask is None or (mask.dtype == bool and mask.shape == (size,)), "a wrong mask")
        expect(self.row.readout and sum(map(len, self.taps)) == self.row.n_inputs, "wrong taps")
        if self.latent:
            is_plain = self.lags == (1,) and not (self.difference or self.reduction)
            fits = is_plain and self.latent < self.width
            expect(fits and (self.taps[0] < self.latent - self.width).all(), "wrong latent states")
        if self.noise:
            sizes = len(self.noise.mean), len(self.noise.measurement) + self.latent
            expect(sizes == (self.width, self.width), "the noise model does not fit")
        if self.reduction:
            encoder, decoder = self.reduction.encoder, self.reduction.decoder
            fits = encoder.n_outputs == decoder.n_inputs == self.width
            expect(fits and encoder.n_inputs == decoder.n_outputs, "the reducer does not fit")
            expect(encoder.readout and decoder.readout, "the reducer is incomplete")

    @cached_property
    def width(self) -> int:
        return self.row.n_outputs

    @cached_property
    def y_channels(self) -> int:
        return self.reduction.decoder.n_outputs if self.reduction else self.width - self.latent

    @cached_property
    def y_depth(self) -> int:
        return max((int(self.difference), *self.lags))

    @cached_property
    def u_depth(self) -> int:
        return max((0, *self.input_lags))

    @cached_property
    def depth(self) -> int:
        return max(self.y_depth, self.u_depth)

    @property
    def n_starts(self) -> int:
        """The leading values of the flat history of rows that the next steps can depend on."""
        return self.latent or self.y_depth * self.width

    @cached_property
    def taps(self) -> tuple[Array, Array]:
        """The offset of each regressor from the current row, in the flat histories of r and u."""
        y, u = _taps(self.lags, self.width), _taps(self.input_lags, self.u_channels)
        return (y, u) if self.used is None else (y[self.used[: len(y)]], u[self.used[len(y) :]])

    def lags_by_channel(self) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
        """The lags that are read of each column of r, and of each input."""
        y, u = (
            [tuple(sorted((-(taps[taps % count == k] // count)).tolist())) for k in range(count)]
            for taps, count in zip(self.taps, (self.width, self.u_channels), strict=True)
        )
        return y, u

    def state_order(self) -> tuple[Array, Array]:
        """The state vector that users see, as offsets like `taps`. First comes the latent state, or
        else the past rows from the newest. Then come each input's past values from the newest, as
        far back as it is read."""
        columns = np.arange(self.latent or self.width)
        rows = columns - self.width * np.arange(1, self.y_depth + 1)[:, None]
        inputs = [
            channel - lag * self.u_channels
            for channel, lags in enumerate(self.lags_by_channel()[1])
            for lag in range(1, max(lags, default=0) + 1)
        ]
        return rows.ravel(), np.array(inputs, np.int64)

    def weights(self, with_nodes: bool = False) -> Array:
        """As one vector: for each column its intercept and weights; then the nodes' biases, and
        their weights input by input."""
        parts = [self.row.readout_rows().T.ravel()]
        if with_nodes and isinstance(layer := self.row.expansion, ELM):
            parts += [layer.bias, layer.weights.ravel()]
        return np.concatenate(parts)

    def with_weights(self, weights: Array) -> "Transition":
        """The inverse of `weights`, with or without the nodes."""
        expansion = self.row.expansion
        skipped = int(expansion.include_bias)
        count = self.width * (1 + expansion.n_features - skipped)
        rows = weights[:count].reshape(self.width, -1).T.copy()
        intercept, rows[0] = rows[0].copy(), 0
        if len(weights) > count:
            assert isinstance(expansion, ELM)
            layer = weights[count:].reshape(1 + expansion.n_inputs, -1).copy()
            expansion = ELM(layer[1:], layer[0], expansion.activation)
        readout = Readout(rows[1 - skipped :], intercept)
        return replace(self, row=RowPlan(expansion, self.row.scaling, readout))

    def free_weights(self) -> Array:
        """Which of `weights()` may be other than zero."""
        expansion = self.row.expansion
        terms = np.ones(expansion.n_features, bool) if self.terms is None else self.terms
        return np.tile(np.append(True, terms[int(expansion.include_bias) :]), self.width)

    def by_history(self, slopes: Array) -> tuple[Array, Array]:
        """Spreads (..., width, regressors) slopes over the flat history of rows, and over that of
        the inputs with the current one at its end."""
        (y_taps, u_taps), shape = self.taps, slopes.shape[:-1]
        by_y = np.zeros((*shape, self.y_depth * self.width))
        by_u = np.zeros((*shape, (self.u_depth + 1) * self.u_channels))
        by_y[..., y_taps] = slopes[..., : len(y_taps)]
        by_u[..., u_taps - self.u_channels] = slopes[..., len(y_taps) :]
        if self.difference:
            by_y[..., -self.width :] += np.eye(self.width)
        return by_y, by_u


def _taps(lags: tuple[int, ...], channels: int) -> Array:
    return (np.arange(channels) - np.array(lags, np.int64)[:, None] * channels).ravel()
