"""The plan of an autoregressive model with exogenous inputs."""

from functools import cached_property

import numpy as np

from fastcast.modelfile.registry import expect, record
from fastcast.plans.rows import RowPlan
from fastcast.support.checks import Array


@record("reduction")
class Reduction:
    """Affine maps from the user's channels to the few that the model runs in, and back."""

    encoder: RowPlan
    decoder: RowPlan


@record("dynamics_plan")
class DynamicsPlan:
    """y[t] = row([y[t - l] for l in lags] + [u[t - k] for k in input_lags]), plus y[t - 1] if
    `difference`. A run has diverged once an output is larger than `limit`."""

    row: RowPlan
    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    u_channels: int
    difference: bool
    limit: float
    reduction: Reduction | None = None

    def __post_init__(self) -> None:
        sizes = (self.u_channels, *self.input_lags, *(lag - 1 for lag in self.lags))
        expect(all(type(size) is int and 0 <= size < 2**31 for size in sizes), "impossible lags")
        expect(self.row.readout and sum(map(len, self.taps)) == self.row.n_inputs, "wrong taps")
        if self.reduction:
            encoder, decoder = self.reduction.encoder, self.reduction.decoder
            fits = encoder.n_outputs == decoder.n_inputs == self.y_channels
            expect(fits and encoder.n_inputs == decoder.n_outputs, "the reducer does not fit")
            expect(encoder.readout and decoder.readout, "the reducer is incomplete")

    @cached_property
    def y_channels(self) -> int:
        return self.row.n_outputs

    @cached_property
    def full_channels(self) -> int:
        return self.reduction.decoder.n_outputs if self.reduction else self.y_channels

    @cached_property
    def y_depth(self) -> int:
        return max((int(self.difference), *self.lags))

    @cached_property
    def u_depth(self) -> int:
        return max((0, *self.input_lags))

    @cached_property
    def depth(self) -> int:
        return max(self.y_depth, self.u_depth)

    @cached_property
    def taps(self) -> tuple[Array, Array]:
        """The offset of each regressor from the current row, in the flat histories of y and u."""
        return _taps(self.lags, self.y_channels), _taps(self.input_lags, self.u_channels)


def _taps(lags: tuple[int, ...], channels: int) -> Array:
    return (np.arange(channels) - np.array(lags, np.int64)[:, None] * channels).ravel()
