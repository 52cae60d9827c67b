"""The Transformer's forward pass, written as its formulas."""

import numpy as np

from fastcast.plans.transformer import TransformerPlan
from fastcast.support.checks import Array


class Layers:
    """The operations of a plan, which a back end may replace with faster ones."""

    dtype: type[np.floating] = np.float64

    def __init__(self, plan: TransformerPlan) -> None:
        self.shape, self.weights = plan.architecture, plan.weights
        self.positions: Array = self.shape.positions().astype(self.dtype)

    def linear(self, name: str, x: Array) -> Array:
        return np.tensordot(x, self.weights[f"{name}.weight"].T, 1) + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: Array) -> Array:
        spread = np.sqrt(x.var(-1, keepdims=True) + self.shape.norm_epsilon)
        unit = (x - x.mean(-1, keepdims=True)) / spread
        return unit * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        q, k, v = (np.stack(np.split(each, self.shape.n_heads, axis=-1)) for each in (q, k, v))
        logits = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
        scores = np.exp(logits - logits.max(-1, keepdims=True))
        return np.concatenate(scores / scores.sum(-1, keepdims=True) @ v, axis=-1)


def forward(
    plan: TransformerPlan, past: Array, future: Array, layers: Layers | None = None
) -> Array:
    """Returns (windows, horizon, targets) forecasts in the user's units."""
    shape, n, layers = plan.architecture, len(past), layers or Layers(plan)
    linear, norm, attend, width = layers.linear, layers.norm, layers.attend, shape.d_model

    def split(x: Array) -> list[Array]:
        return [x[..., at : at + width] for at in range(0, x.shape[-1], width)]

    def sublayer(block: str, kind: str, x: Array, memory: Array) -> Array:
        if kind == "feedforward":
            return linear(f"{block}.down", np.maximum(linear(f"{block}.up", x), 0))
        if kind == "attention":
            qkv = split(linear(f"{block}.attention.qkv", x))
        else:
            qkv = [linear(f"{block}.cross.q", x), *split(linear(f"{block}.cross.kv", memory))]
        return linear(f"{block}.{kind}.out", attend(*qkv))

    def stack(name: str, depth: int, steps: Array, positions: Array, memory: Array) -> Array:
        x = linear(f"{name}.embed", steps.reshape(n, len(positions), -1)) + positions
        for block in (f"{name}.blocks.{i}" for i in range(depth)):
            for kind in ("attention", *["cross"] * (name == "decoder"), "feedforward"):
                if shape.norm_first:
                    x = x + sublayer(block, kind, norm(f"{block}.{kind}_norm", x), memory)
                else:
                    x = norm(f"{block}.{kind}_norm", x + sublayer(block, kind, x, memory))
        return norm(f"{name}.norm", x) if shape.norm_first else x

    mean, scale, targets = plan.scaling.mean, plan.scaling.scale, slice(shape.n_targets)
    known = slice(shape.n_channels - shape.n_known, None)
    behind, ahead = (
        np.zeros((n, tokens * shape.patch, shape.n_channels), layers.dtype)
        for tokens in (shape.past_tokens, shape.future_tokens)
    )
    behind[:, -shape.lookback :] = (past - mean) / scale
    ahead[:, : shape.horizon, known] = (future - mean[known]) / scale[known]
    baseline = np.zeros(1)
    if shape.relative:
        last, history = behind[:, -1:, targets].copy(), behind[:, -shape.lookback :, targets]
        history[:, :-1] -= last
        baseline = last + linear("skip", history.swapaxes(1, 2)).swapaxes(1, 2)

    early, late = layers.positions[: shape.past_tokens], layers.positions[shape.past_tokens :]
    memory = stack("encoder", shape.encoder_layers, behind, early, behind)
    decoded = stack("decoder", shape.decoder_layers, ahead, late, memory)
    outputs = linear("head", decoded.reshape(n, -1) if shape.flat_head else decoded)
    outputs = outputs.reshape(n, -1, shape.n_targets)[:, : shape.horizon]
    return (outputs + baseline) * scale[targets] + mean[targets]
