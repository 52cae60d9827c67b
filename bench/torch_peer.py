"""The classic Transformer assembled from torch.nn layers, with fastcast's weights."""

import warnings

import torch
from torch import nn


class TorchClassic(nn.Module):
    def __init__(self, network, dropout=0.1):
        super().__init__()
        shape, self.known = network.shape, network.shape.n_known
        sizes = shape.d_model, shape.n_heads, shape.d_feedforward, dropout
        self.embed_past = nn.Linear(shape.n_channels, shape.d_model)
        self.embed_future = nn.Linear(shape.n_channels, shape.d_model)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(*sizes, batch_first=True),
            shape.encoder_layers,
            enable_nested_tensor=False,
        )
        self.decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(*sizes, batch_first=True), shape.decoder_layers
        )
        self.head = nn.Linear(shape.horizon * shape.d_model, shape.horizon * shape.n_targets)
        rates = 1e4 ** -(torch.arange(0, shape.d_model, 2, dtype=torch.float64) / shape.d_model)
        angles = torch.arange(shape.lookback)[:, None] * rates
        positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("positions", positions.float(), persistent=False)
        self.load_state_dict(in_torch_names(network.state_dict()))

    def forward(self, past, future):
        """Scaled inputs and outputs."""
        ahead = nn.functional.pad(future, (past.shape[2] - self.known, 0))
        memory = self.encoder(self.embed_past(past) + self.positions)
        decoded = self.decoder(self.embed_future(ahead), memory)
        return self.head(decoded.flatten(1)).unflatten(1, (future.shape[1], -1))


def export_torch_classic(network, path):
    """With the scaling, through the tracing exporter, whose graph ONNX Runtime runs fastest."""

    class Scaled(TorchClassic):
        def forward(self, past, future):
            mean, scale, known = network.mean, network.scale, slice(-self.known, None)
            result = super().forward((past - mean) / scale, (future - mean[known]) / scale[known])
            return result * scale[: result.shape[2]] + mean[: result.shape[2]]

    shape, names = network.shape, ["past", "future"]
    example = (
        torch.zeros(2, shape.lookback, shape.n_channels),
        torch.zeros(2, shape.horizon, shape.n_known),
    )
    with warnings.catch_warnings(action="ignore"):
        axes = {name: {0: "batch"} for name in [*names, "forecast"]}
        torch.onnx.export(
            Scaled(network).eval(),
            example,
            path,
            input_names=names,
            output_names=["forecast"],
            dynamic_axes=axes,
            dynamo=False,
        )


def in_torch_names(tensors):
    """fastcast's weights, or their gradients, under the names of TorchClassic."""
    renamed = {}
    for name, tensor in tensors.items():
        if ".cross.kv." in name:
            continue
        if ".cross.q." in name:
            tensor = torch.cat([tensor, tensors[name.replace(".q.", ".kv.")]])
        for ours, theirs in {
            "encoder.embed": "embed_past",
            "decoder.embed": "embed_future",
            "blocks": "layers",
            "attention.qkv.": "self_attn.in_proj_",
            "attention.out": "self_attn.out_proj",
            "cross.q.": "multihead_attn.in_proj_",
            "cross.out": "multihead_attn.out_proj",
            "attention_norm": "norm1",
            "cross_norm": "norm2",
            "feedforward_norm": "norm3" if name.startswith("decoder") else "norm2",
            ".up.": ".linear1.",
            ".down.": ".linear2.",
        }.items():
            name = name.replace(ours, theirs)
        renamed[name] = tensor
    return renamed
