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

from fastcast.backends.protocol import TransformerKernel
from fastcast.plans.transformer import Architecture, TransformerPlan
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices
from fastcast.support.notices import progress
from fastcast.transformer.batches import Batches
from fastcast.transformer.module import TransformerModule
from fastcast.transformer.recipe import Recipe, learn_scaling, linear_start, sample, scaled
from fastcast.transformer.step import Step, choose_device

_EPOCH_WINDOWS = 50_000
_VALIDATION_WINDOWS = 4096
# Training has diverged once the loss exceeds this multiple of max(1, initial loss).
_DIVERGED = 20

History = dict[str, list[float]]


def train(
    shape: Architecture, recipe: Recipe, training: Batches, validation: Batches | None
) -> tuple[TransformerPlan, History]:
    device = choose_device(recipe.device)
    with _own_random_state(device, recipe.random_state), torch.enable_grad():
        module = _initial_module(shape, recipe, training).to(device)
        trainer = _Trainer(module, recipe, training, validation)
        try:
            trainer.all_epochs()
        except KeyboardInterrupt:
            if not trainer.history["train"]:
                raise
            done = len(trainer.history["train"])
            warnings.warn(f"Interrupted after {done} epochs; keeping the best.", stacklevel=4)
    return trainer.best, trainer.history


@contextmanager
def _own_random_state(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout on a GPU draws from the device's generator, which is put back afterwards."""
    if device.type == "cpu":
        yield
        return
    with torch.cuda.device(device), torch.random.fork_rng([torch.cuda.current_device()]):
        torch.cuda.manual_seed(seed)
        yield


def _initial_module(shape: Architecture, recipe: Recipe, training: Batches) -> TransformerModule:
    past, _, y = sample(training, shape)
    scaling, targets = learn_scaling(past, recipe.scaling), slice(shape.n_targets)
    module = TransformerModule(shape, scaling, recipe.dropout, recipe.random_state)
    if shape.relative:
        # The model starts as the best linear one, and attention learns its residuals.
        start = linear_start(*(scaled(each[..., targets], scaling, targets) for each in (past, y)))
        state = {"weight": start.weights.T, "bias": start.intercept}
        module.skip.load_state_dict({name: torch.tensor(each) for name, each in state.items()})
        for parameter in module.head.parameters():
            torch.nn.init.zeros_(parameter)
    return module


def as_tensors(module: TransformerModule, *batch: Array) -> list[Tensor]:
    """Scales past, future and optionally y, and moves them to the module's device."""
    shape = module.shape
    channels = slice(None), slice(shape.n_channels - shape.n_known, None), slice(shape.n_targets)
    arrays = (
        scaled(each, module.scaling, part) for each, part in zip(batch, channels, strict=False)
    )
    return [torch.from_numpy(each).to(module.mean.device) for each in arrays]


def torch_kernel(module: TransformerModule) -> TransformerKernel:
    scaling, targets = module.scaling, slice(module.shape.n_targets)

    @torch.inference_mode()
    def kernel(past: Array, future: Array, out: Array, threads: int) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            behind, ahead = as_tensors(module, past, future)
            result = module.eval().forward_scaled(behind, ahead).cpu().numpy()
            out[...] = result * scaling.scale[targets] + scaling.mean[targets]
        return bool(np.isfinite(out).all())

    return kernel


class _Trainer:
    def __init__(
        self,
        module: TransformerModule,
        recipe: Recipe,
        training: Batches,
        validation: Batches | None,
    ) -> None:
        self.module, self.recipe, self.step = module, recipe, Step(module, recipe)
        self.training, self.validation = training, validation
        self.history: History = {"train": [], "validation": [], "learning_rate": []}
        self.best = module.plan()
        # A high learning rate makes the weights noisy, and their moving average forecasts better.
        self.averaged = module if recipe.halve_every else deepcopy(module).requires_grad_(False)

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
                self.module.train()
                for done, part in enumerate(batches):
                    self.step.rate.fill_(recipe.rate(epoch + done / len(batches)))
                    batch = as_tensors(self.module, *self.training.take(order[part]))
                    total = total + self.step(*batch) * len(batch[0]) / size  # type: ignore[assignment]
                    self._update_average(1 / min(memory, 1 + epoch * len(batches) + done))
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
                    self.best, best_loss, best_epoch = self.averaged.plan(), loss, epoch
                row = train, loss if self.validation else math.nan, recipe.rate(epoch)
                for values, value in zip(self.history.values(), row, strict=True):
                    values.append(value)
                if recipe.patience and epoch - best_epoch >= recipe.patience:
                    return

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        """Moves the exponential moving average this share of the way to the current weights."""
        if self.averaged is not self.module:
            weights = (list(each.parameters()) for each in (self.averaged, self.module))
            get_ema_multi_avg_fn(1 - share)(*weights, None)

    @torch.inference_mode()
    def _loss_on(self, windows: Batches, most: int) -> float:
        chosen, total = at_most(np.arange(windows.count), most), 0.0
        self.averaged.eval()
        for part in slices(len(chosen), 512):
            past, future, y = as_tensors(self.module, *windows.take(chosen[part]))
            total += float(self.step.loss(self.averaged.forward_scaled(past, future), y)) * len(y)
        return total / len(chosen)
