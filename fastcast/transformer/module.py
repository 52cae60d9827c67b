"""The network in torch. Parameter names are those of `Architecture.layers`."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastcast.plans.rows import Scaling
from fastcast.plans.transformer import Architecture, TransformerPlan


class Dropout(nn.Module):
    """On a CPU, drawing torch's dropout masks takes a quarter of a training step. This draws 16
    bits per element from a faster generator, and leaves the global random state alone."""

    def __init__(self, rate: float, seed: int) -> None:
        super().__init__()
        self.rate, self.bits = rate, np.random.SFC64(seed)

    @property
    def is_active(self) -> bool:
        return self.training and self.rate > 0

    def mask(self, like: Tensor) -> Tensor:
        draws = self.bits.random_raw(-(-like.numel() // 4)).view(np.int16)[: like.numel()]
        threshold = round(self.rate * 2**16) - 2**15
        kept = torch.ge(torch.from_numpy(draws), threshold)
        return kept.view(torch.uint8).view(like.shape).to(like.dtype)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.is_active and x.is_cpu):
            return F.dropout(x, self.rate, self.is_active)
        return x * self.mask(x).mul_(1 / (1 - self.rate))


def attend(q: Tensor, k: Tensor, v: Tensor, dropout: Dropout) -> Tensor:
    """Maps q, k and v of shape (batch, heads, tokens, size) to (batch, tokens, width)."""
    if dropout.is_active and q.is_cpu:
        # With dropout, torch's fused attention does just this on a CPU, but with slower masks.
        mixed = dropout(torch.softmax(q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1]), -1)) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout.rate * dropout.is_active)
    return mixed.transpose(1, 2).flatten(2)


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    return tuple(part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in x.chunk(parts, -1))


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.n_heads
        self.qkv = nn.Linear(shape.d_model, 3 * shape.d_model)
        self.out = nn.Linear(shape.d_model, shape.d_model)

    def forward(self, x: Tensor, dropout: Dropout) -> Tensor:
        q, k, v = split_heads(self.qkv(x), 3, self.heads)
        return self.out(attend(q, k, v, dropout))


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.n_heads
        self.q = nn.Linear(shape.d_model, shape.d_model)
        self.kv = nn.Linear(shape.d_model, 2 * shape.d_model)
        self.out = nn.Linear(shape.d_model, shape.d_model)

    def forward(self, x: Tensor, memory: Tensor, dropout: Dropout) -> Tensor:
        (q,) = split_heads(self.q(x), 1, self.heads)
        k, v = split_heads(self.kv(memory), 2, self.heads)
        return self.out(attend(q, k, v, dropout))


class TransformerBlock(nn.Module):
    def __init__(self, shape: Architecture, reads_memory: bool) -> None:
        super().__init__()
        self.norm_first = shape.norm_first
        self.attention_norm = nn.LayerNorm(shape.d_model, shape.norm_epsilon)
        self.attention = SelfAttention(shape)
        if reads_memory:
            self.cross_norm = nn.LayerNorm(shape.d_model, shape.norm_epsilon)
            self.cross = CrossAttention(shape)
        self.feedforward_norm = nn.LayerNorm(shape.d_model, shape.norm_epsilon)
        self.up = nn.Linear(shape.d_model, shape.d_feedforward)
        self.down = nn.Linear(shape.d_feedforward, shape.d_model)

    def forward(self, x: Tensor, memory: Tensor | None, dropout: Dropout) -> Tensor:
        def residual(x: Tensor, norm: nn.Module, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
            if self.norm_first:
                return x + dropout(sublayer(norm(x)))
            return norm(x + dropout(sublayer(x)))

        x = residual(x, self.attention_norm, lambda h: self.attention(h, dropout))
        if memory is not None:
            x = residual(x, self.cross_norm, lambda h: self.cross(h, memory, dropout))
        return residual(x, self.feedforward_norm, lambda h: self.down(dropout(F.relu(self.up(h)))))


class Stack(nn.Module):
    positions: Tensor

    def __init__(self, shape: Architecture, is_decoder: bool) -> None:
        super().__init__()
        depth = shape.decoder_layers if is_decoder else shape.encoder_layers
        positions = np.split(shape.positions(), [shape.past_tokens])[is_decoder]
        self.register_buffer("positions", torch.tensor(positions).float(), persistent=False)
        self.embed = nn.Linear(shape.patch * shape.n_channels, shape.d_model)
        self.blocks = nn.ModuleList(TransformerBlock(shape, is_decoder) for _ in range(depth))
        self.norm = (
            nn.LayerNorm(shape.d_model, shape.norm_epsilon) if shape.norm_first else nn.Identity()
        )

    def forward(
        self, steps: Tensor, memory: Tensor | None, dropout: Dropout, mixed: bool
    ) -> Tensor:
        x = self.embed(steps.flatten(1).unflatten(1, (len(self.positions), -1))) + self.positions
        # Inputs and outputs stay in float32: bfloat16 would round a load to 0.4%.
        lowered = partial(torch.autocast, x.device.type, torch.bfloat16, cache_enabled=False)
        with lowered() if mixed else nullcontext():
            for block in self.blocks:
                x = block(x, memory, dropout)
        return self.norm(x.to(steps.dtype))


class TransformerModule(nn.Module):
    """Maps (batch, lookback, channels) and (batch, horizon, known), in the user's units, to
    (batch, horizon, targets)."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self, shape: Architecture, scaling: Scaling, dropout: float = 0, seed: int = 0
    ) -> None:
        super().__init__()
        self.shape, self.scaling, self.dropout = shape, scaling, Dropout(dropout, seed)
        for name in ("mean", "scale"):
            values = torch.tensor(getattr(scaling, name)).float()
            self.register_buffer(name, values, persistent=False)
        head_outputs, head_inputs = dict(shape.layers())["head"]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.encoder, self.decoder = Stack(shape, False), Stack(shape, True)
            self.head = nn.Linear(head_inputs, head_outputs)
            if shape.relative:
                self.skip = nn.Linear(shape.lookback, shape.horizon)
            self._initialise_attention()

    @classmethod
    def of(cls, plan: TransformerPlan) -> "TransformerModule":
        module = cls(plan.architecture, plan.scaling)
        module.load_state_dict({name: torch.tensor(array) for name, array in plan.weights.items()})
        return module.eval()

    def plan(self) -> TransformerPlan:
        weights = {name: each.cpu().numpy().copy() for name, each in self.state_dict().items()}
        return TransformerPlan(self.shape, self.scaling, weights)

    def forward(self, past: Tensor, future: Tensor | None = None) -> Tensor:
        known, targets = self.shape.n_channels - self.shape.n_known, self.shape.n_targets
        if future is not None:
            future = (future - self.mean[known:]) / self.scale[known:]
        scaled = self.forward_scaled((past - self.mean) / self.scale, future)
        return scaled * self.scale[:targets] + self.mean[:targets]

    def forward_scaled(self, past: Tensor, future: Tensor | None, mixed: bool = False) -> Tensor:
        shape, targets = self.shape, self.shape.n_targets
        if shape.relative:
            last = past[:, -1:, :targets]
            history = torch.cat([past[:, :-1, :targets] - last, last], dim=1)
            past = torch.cat([history, past[..., targets:]], dim=2)
        past = F.pad(past, (0, 0, -shape.lookback % shape.patch, 0))
        # Channels that are not known ahead are zero, so future targets cannot leak in.
        if future is None or not shape.n_known:
            steps = shape.future_tokens * shape.patch
            ahead = past.new_zeros(past.shape[0], steps, shape.n_channels)
        else:
            unknown = shape.n_channels - shape.n_known
            ahead = F.pad(future, (unknown, 0, 0, -shape.horizon % shape.patch))
        memory = self.encoder(past, None, self.dropout, mixed)
        decoded = self.decoder(ahead, memory, self.dropout, mixed)
        outputs = self.head(decoded.flatten(1) if shape.flat_head else decoded)
        outputs = outputs.flatten(1).unflatten(1, (-1, targets))[:, : shape.horizon]
        if shape.relative:
            return outputs + last + self.skip(history.transpose(1, 2)).transpose(1, 2)
        return outputs

    def _initialise_attention(self) -> None:
        """Initialises the projections as torch.nn.MultiheadAttention does."""
        bound = math.sqrt(6 / (4 * self.shape.d_model))
        for name, layer in self.named_modules():
            role = name.rpartition(".")[2]
            if isinstance(layer, nn.Linear) and role in ("qkv", "q", "kv", "out"):
                nn.init.zeros_(layer.bias)
                if role != "out":
                    nn.init.uniform_(layer.weight, -bound, bound)
