"""A trained Transformer as plain arrays."""

from collections.abc import Iterator

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import Scaling
from fastcast.support.checks import Array


@record("transformer_architecture")
class Architecture:
    """The shape of the network. Channels run targets, observed, known.

    Attributes:
        patch: Time steps in a token.
        norm_first: Normalise before each block and at the end, rather than after each block.
        flat_head: One linear map reads all decoder tokens, rather than each token on its own.
        relative: Subtract each target's last value from its earlier ones, and add a linear skip
            connection from its past to the forecast.
        norm_epsilon: Layer normalisation adds this to the variance.
        position_base: The base of the wavelengths in the sinusoidal position encoding.
    """

    lookback: int
    horizon: int
    n_channels: int
    n_targets: int
    n_known: int
    d_model: int
    n_heads: int
    encoder_layers: int
    decoder_layers: int
    d_feedforward: int
    patch: int
    norm_first: bool
    decoder_positions: bool
    flat_head: bool
    relative: bool
    norm_epsilon: float = 1e-5
    position_base: float = 10_000.0

    def __post_init__(self) -> None:
        sizes = {name: size for name, size in vars(self).items() if type(size) is not bool}
        constants = sizes.pop("norm_epsilon"), sizes.pop("position_base")
        expect(all(0 < each < np.inf for each in constants), "constants must be positive")
        expect(all(type(size) is int for size in sizes.values()), "sizes must be whole numbers")
        expect(sizes.pop("n_known") >= 0 and min(sizes.values()) > 0, "sizes must be positive")
        expect(self.d_model % self.n_heads == 0, "the heads must divide the width")
        expect(self.n_targets + self.n_known <= self.n_channels, "too few channels")

    @property
    def past_tokens(self) -> int:
        return -(-self.lookback // self.patch)

    @property
    def future_tokens(self) -> int:
        return -(-self.horizon // self.patch)

    def positions(self) -> Array:
        """The sinusoidal position encoding of the encoder's tokens, then of the decoder's."""
        index = np.arange(self.d_model)
        tokens = np.arange(self.past_tokens + self.future_tokens)[:, None]
        angles = tokens / self.position_base ** (index // 2 * 2 / self.d_model)
        table = np.where(index % 2, np.cos(angles), np.sin(angles))
        table[self.past_tokens :] *= self.decoder_positions
        return table

    def layers(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each layer's name and the shape of its weight, in the order that they run."""
        d, wide = self.d_model, self.d_feedforward
        for stack, depth in (("encoder", self.encoder_layers), ("decoder", self.decoder_layers)):
            yield f"{stack}.embed", (d, self.patch * self.n_channels)
            for block in (f"{stack}.blocks.{i}" for i in range(depth)):
                yield f"{block}.attention_norm", (d,)
                yield f"{block}.attention.qkv", (3 * d, d)
                yield f"{block}.attention.out", (d, d)
                if stack == "decoder":
                    yield f"{block}.cross_norm", (d,)
                    yield f"{block}.cross.q", (d, d)
                    yield f"{block}.cross.kv", (2 * d, d)
                    yield f"{block}.cross.out", (d, d)
                yield f"{block}.feedforward_norm", (d,)
                yield f"{block}.up", (wide, d)
                yield f"{block}.down", (d, wide)
            if self.norm_first:
                yield f"{stack}.norm", (d,)
        steps, tokens = (self.horizon, self.future_tokens) if self.flat_head else (self.patch, 1)
        yield "head", (steps * self.n_targets, tokens * d)
        if self.relative:
            yield "skip", (self.horizon, self.lookback)


@record("transformer_plan")
class TransformerPlan:
    """`weights` has "<layer>.weight" and "<layer>.bias" for each of the architecture's layers."""

    architecture: Architecture
    scaling: Scaling
    weights: dict[str, Array]

    def __post_init__(self) -> None:
        expect(len(self.scaling.mean) == self.architecture.n_channels, "the scaling does not fit")
        for name, shape in self.architecture.layers():
            expect_array(self.weights[f"{name}.weight"], f"{name}.weight", *shape)
            expect_array(self.weights[f"{name}.bias"], f"{name}.bias", shape[0])
