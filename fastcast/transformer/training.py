"""The training loop."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fastcast.backends.protocol import WindowKernel
from fastcast.plans.transformer import Architecture, TransformerPlan
from fastcast.support.checks import Array
from fastcast.support.indexing import Batches, at_most, slices
from fastcast.support.notices import progress
from fastcast.transformer.module import Network
from fastcast.transformer.recipe import Recipe, learn_scaling, linear_start, sample, scaled
from fastcast.transformer.step import Step, choose_device

_EPOCH_WINDOWS = 50_000
_VALIDATION_WINDOWS = 4096
_DIVERGED = 20

History = dict[str, list[float]]


def train(
    shape: Architecture, recipe: Recipe, training: Batches, validation: Batches | None
) -> tuple[TransformerPlan, History]:
    device = choose_device(recipe.device)
    with _own_random_state(device, recipe.random_state), torch.enable_grad():
        network = _initial_network(shape, recipe, training).to(device)
        run = _Run(network, recipe, training, validation)
        try:
            run.all_epochs()
        except KeyboardInterrupt:
            if not run.history["train"]:
                raise
            done = len(run.history["train"])
            warnings.warn(f"Interrupted after {done} epochs; keeping the best.", stacklevel=4)
    return run.best, run.history


@contextmanager
def _own_random_state(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout on a GPU draws from the device's generator, which is put back afterwards."""
    if device.type == "cpu":
        yield
        return
    with torch.cuda.device(device), torch.random.fork_rng([torch.cuda.current_device()]):
        torch.cuda.manual_seed(seed)
        yield


def _initial_network(shape: Architecture, recipe: Recipe, training: Batches) -> Network:
    past, _, y = sample(training, shape)
    scaling, targets = learn_scaling(past, recipe.scaling), slice(shape.n_targets)
    network = Network(shape, scaling, recipe.dropout, recipe.random_state)
    if shape.relative:
        # It starts as the best linear model, and attention learns what that leaves over.
        start = linear_start(*(scaled(each[..., targets], scaling, targets) for each in (past, y)))
        state = {"weight": start.weights.T, "bias": start.intercept}
        network.skip.load_state_dict({name: torch.tensor(each) for name, each in state.items()})
        for parameter in network.head.parameters():
            torch.nn.init.zeros_(parameter)
    return network


def as_tensors(network: Network, *batch: Array) -> list[Tensor]:
    """Past, future and perhaps y, scaled and on the network's device."""
    shape = network.shape
    channels = slice(None), slice(shape.n_channels - shape.n_known, None), slice(shape.n_targets)
    arrays = (
        scaled(each, network.scaling, part) for each, part in zip(batch, channels, strict=False)
    )
    return [torch.from_numpy(each).to(network.mean.device) for each in arrays]


def torch_kernel(network: Network) -> WindowKernel:
    scaling, targets = network.scaling, slice(network.shape.n_targets)

    @torch.inference_mode()
    def kernel(past: Array, future: Array, out: Array, threads: int) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            behind, ahead = as_tensors(network, past, future)
            result = network.eval().forward_scaled(behind, ahead).cpu().numpy()
            out[...] = result * scaling.scale[targets] + scaling.mean[targets]
        return bool(np.isfinite(out).all())

    return kernel


class _Run:
    def __init__(
        self, network: Network, recipe: Recipe, training: Batches, validation: Batches | None
    ) -> None:
        self.network, self.recipe, self.step = network, recipe, Step(network, recipe)
        self.training, self.validation = training, validation
        self.history: History = {"train": [], "validation": [], "learning_rate": []}
        self.best = network.plan()
        # Under a high rate the weights jitter, and their running mean forecasts better.
        self.judged = network if recipe.halve_every else deepcopy(network).requires_grad_(False)

    def all_epochs(self) -> None:
        recipe, rng = self.recipe, np.random.default_rng(self.recipe.random_state)
        size = min(self.training.count, _EPOCH_WINDOWS)
        batches = list(slices(size, recipe.batch_size))
        limit = _DIVERGED * max(1, self._loss_on(self.training, 512))
        memory = max(1, len(batches) * min(1, recipe.epochs / 10))
        best_loss, best_epoch = math.inf, 0
        with progress("Training", recipe.epochs * len(batches)) as advance:
            for epoch in range(recipe.epochs):
                order, total = rng.permutation(self.training.count)[:size], 0.0
                status = f"epoch {epoch + 1}" + f", best loss {best_loss:.4g}" * bool(epoch)
                self.network.train()
                for done, part in enumerate(batches):
                    self.step.rate.fill_(recipe.rate(epoch + done / len(batches)))
                    batch = as_tensors(self.network, *self.training.take(order[part]))
                    total = total + self.step(*batch) * len(batch[0]) / size  # type: ignore[assignment]
                    self._follow(1 / min(memory, 1 + epoch * len(batches) + done))
                    advance(status=status)
                train = loss = float(total)
                if self.validation:
                    loss = self._loss_on(self.validation, _VALIDATION_WINDOWS)
                if not (train < limit and math.isfinite(loss)):
                    raise ValueError(
                        f"Training diverged: the loss reached {train:.3g} in epoch {epoch + 1}. "
                        f"Lower learning_rate from {recipe.learning_rate:g}."
                    )
                if loss < best_loss or not self.validation:
                    self.best, best_loss, best_epoch = self.judged.plan(), loss, epoch
                row = train, loss if self.validation else math.nan, recipe.rate(epoch)
                for values, value in zip(self.history.values(), row, strict=True):
                    values.append(value)
                if recipe.patience and epoch - best_epoch >= recipe.patience:
                    return

    @torch.no_grad()
    def _follow(self, share: float) -> None:
        """Moves the running mean this share of the way to the current weights."""
        if self.judged is not self.network:
            weights = (list(each.parameters()) for each in (self.judged, self.network))
            get_ema_multi_avg_fn(1 - share)(*weights, None)

    @torch.inference_mode()
    def _loss_on(self, windows: Batches, most: int) -> float:
        chosen, total = at_most(np.arange(windows.count), most), 0.0
        self.judged.eval()
        for part in slices(len(chosen), 512):
            past, future, y = as_tensors(self.network, *windows.take(chosen[part]))
            total += float(self.step.loss(self.judged.forward_scaled(past, future), y)) * len(y)
        return total / len(chosen)
