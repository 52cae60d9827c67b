"""The peer assembled from torch.nn computes what the classic Transformer does."""

import numpy as np
import torch

import fastcast as fc
from bench.torch_peer import TorchClassic, in_torch_names


def test_outputs_and_gradients_equal_those_of_torch_nn():
    rng = np.random.default_rng(0)
    past, y, future = (rng.random((6, *size)) for size in ((24, 7), (4, 1), (4, 2)))
    model = fc.Transformer.classic(epochs=1, device="cpu").fit(past, y, future)
    theirs, ours = TorchClassic(model.module_, dropout=0).double(), model.module_.double()
    past, y, future = map(torch.tensor, (past, y, future))
    outputs = ours.forward_scaled(past, future), theirs(past, future)
    torch.testing.assert_close(*outputs, atol=1e-10, rtol=0)
    for output in outputs:
        torch.nn.functional.mse_loss(output, y).backward()
    gradients = [
        {name: each.grad for name, each in net.named_parameters()} for net in (ours, theirs)
    ]
    torch.testing.assert_close(in_torch_names(gradients[0]), gradients[1], atol=1e-10, rtol=0)
