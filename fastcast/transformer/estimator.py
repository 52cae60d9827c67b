"""The Transformer's estimator, which imports torch only when it needs to."""

from dataclasses import fields
from importlib import import_module
from typing import Any, Self

import numpy as np

from fastcast.backends import current_backend, get_num_threads
from fastcast.modelfile.estimator import Estimator
from fastcast.plans.transformer import Architecture, TransformerPlan
from fastcast.support import checks
from fastcast.support.atomic import PathLike
from fastcast.support.checks import Array, whole_number
from fastcast.support.indexing import slices
from fastcast.support.memory import require_memory
from fastcast.transformer.batches import Batches
from fastcast.transformer.recipe import Recipe

# Attention is quadratic in the tokens, so patch="auto" keeps the past to this many.
_TOKENS = 24
_BATCH_VALUES = 2**20
_CLASSIC: dict[str, Any] = {
    "d_model": 128,
    "n_heads": 8,
    "encoder_layers": 8,
    "decoder_layers": 8,
    "d_feedforward": "auto",
    "dropout": 0.1,
    "patch": 1,
    "norm_first": False,
    "decoder_positions": False,
    "flat_head": True,
    "relative": False,
    "scaling": "minmax",
    "epochs": 50,
    "batch_size": 256,
    "learning_rate": 2e-4,
    "weight_decay": 1e-9,
    "loss": "mse",
    "optimizer": "adam",
    "halve_every": 10,
    "patience": None,
}


def _with_torch(name: str, purpose: str) -> Any:
    checks.import_extra("torch", "torch", purpose)
    return import_module(f"fastcast.transformer.{name}")


class Transformer(Estimator):
    """An encoder-decoder Transformer from windows of the past to windows of the future.

    Args:
        d_feedforward: A width, or "auto" for 4 times the number of channels.
        patch: Time steps in a token, or "auto" for at most 24 tokens of the past.
        norm_first: Normalise before each block and at the end, rather than after each block.
        decoder_positions: Add sinusoidal positions to the decoder's input, as to the encoder's.
        flat_head: One linear map reads all decoder tokens, rather than each token on its own.
        relative: Subtract each target's last value from its earlier ones, and add a linear skip
            connection from its past to the forecast.
        scaling: "standard" or "minmax", learned from the training windows.
        epochs: Each draws at most 50,000 windows.
        loss: "mae", "mse" or "huber".
        optimizer: "adamw" or "adam".
        halve_every: Epochs between halvings of the rate. None warms up and follows a cosine.
        validation_fraction: The last windows, held back to choose the best epoch.
        patience: Stop after so many epochs without a better one. None never stops early.
        precision: "float32", "bfloat16", or "auto" for bfloat16 where it is faster.
        device: "auto", "cpu" or "cuda", for training.

    Example:
        >>> import numpy as np
        >>> import fastcast as fc
        >>> windows = np.lib.stride_tricks.sliding_window_view(np.sin(np.arange(100) / 4), 16)
        >>> past, y = windows[:, :12, None], windows[:, 12:]  # 12 steps of one channel, and 4 more
        >>> fc.Transformer(epochs=1).fit(past, y).predict(past[-1:]).shape
        (1, 4)
    """

    _saved = ("plan_", "history_", "flat_output_")
    plan_: TransformerPlan
    history_: dict[str, list[float]]

    def __init__(
        self,
        *,
        d_model: int = 64,
        n_heads: int = 4,
        encoder_layers: int = 2,
        decoder_layers: int = 1,
        d_feedforward: int | str = 128,
        dropout: float = 0.1,
        patch: int | str = "auto",
        norm_first: bool = True,
        decoder_positions: bool = True,
        flat_head: bool = False,
        relative: bool = True,
        scaling: str = "standard",
        epochs: int = 20,
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.05,
        loss: str = "mae",
        optimizer: str = "adamw",
        halve_every: int | None = None,
        validation_fraction: float = 0.15,
        patience: int | None = 8,
        precision: str = "auto",
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.d_model = d_model
        self.n_heads = n_heads
        self.encoder_layers = encoder_layers
        self.decoder_layers = decoder_layers
        self.d_feedforward = d_feedforward
        self.dropout = dropout
        self.patch = patch
        self.norm_first = norm_first
        self.decoder_positions = decoder_positions
        self.flat_head = flat_head
        self.relative = relative
        self.scaling = scaling
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.loss = loss
        self.optimizer = optimizer
        self.halve_every = halve_every
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.precision = precision
        self.device = device
        self.random_state = random_state

    @classmethod
    def classic(cls, **changes: Any) -> Self:
        """A widely used load-forecasting recipe, minus its leak of future targets."""
        return cls(**_CLASSIC | changes)

    def fit(self, past: Any, y: Any, future: Any = None) -> Self:
        """Trains on windows in time order. Views are copied only a batch at a time.

        Args:
            past: (windows, lookback, channels). Channels run targets, observed, known.
            y: (windows, horizon) or (windows, horizon, targets).
            future: (windows, horizon, known): the last channels of `past`, over the horizon.
        """
        past, y = _windows(past, "past"), checks.as_numbers(y, "y")
        flat, y = y.ndim == 2, _windows(y[..., None] if y.ndim == 2 else y, "y")
        future = y[..., :0] if future is None else _windows(future, "future")
        if len(y) != len(past) or future.shape[:2] != y.shape[:2] or not (y.size and past.size):
            raise ValueError(
                f"past {past.shape}, y {y.shape} and future {future.shape} must hold the same "
                "windows, at least one, and y and future the same horizon."
            )
        if y.shape[2] + future.shape[2] > past.shape[2]:
            raise ValueError(
                f"past has {past.shape[2]} channels, but must hold the {y.shape[2]} targets first "
                f"and the {future.shape[2]} known covariates last. A target cannot be known ahead."
            )
        for name, values in (("past", past), ("future", future), ("y", y)):
            for part in slices(len(values), max(1, _BATCH_VALUES // max(1, values[0].size))):
                checks.require_finite(values[part], name, part.start)
        share = checks.real_number(self.validation_fraction, "validation_fraction", 0, 0.9)
        held = int(len(y) * share)
        # The last training windows would otherwise share targets with the first held-back ones.
        gap = min(y.shape[1] - 1, (len(y) - held) // 4) if held else 0

        def batches(first: int, count: int) -> Batches:
            return Batches(count, lambda at: (past[first + at], future[first + at], y[first + at]))

        validation = batches(len(y) - held, held) if held else None
        self.fit_batches(batches(0, len(y) - held - gap), validation)
        self.flat_output_ = flat
        return self

    def fit_batches(self, training: Batches, validation: Batches | None) -> Self:
        """Trains on windows that are gathered on demand."""
        names = (field.name for field in fields(Recipe))
        recipe = Recipe(**{name: checks.python_value(getattr(self, name)) for name in names})
        shape = self._architecture(*training.take(np.arange(1)))
        trainer = _with_torch("training", "Training a Transformer")
        self.plan_, self.history_ = trainer.train(shape, recipe, training, validation)
        self.flat_output_ = False
        self._restore()
        return self

    def predict(self, past: Any, future: Any = None, engine: str = "auto") -> Array:
        """Returns forecasts shaped like y. `engine` is "auto" (the current back end) or "torch"."""
        self._require_fitted()
        shape, past = self.plan_.architecture, _windows(past, "past")
        ahead = len(past), shape.horizon, shape.n_known
        future = np.empty((*ahead[:2], 0)) if future is None else _windows(future, "future")
        if past.shape[1:] != (shape.lookback, shape.n_channels) or future.shape != ahead:
            raise ValueError(
                f"This model takes past of shape {(len(past), shape.lookback, shape.n_channels)} "
                f"and future of shape {ahead}, but got {past.shape} and {future.shape}."
            )
        kernel, out = self._kernel(engine), np.empty((len(past), shape.horizon, shape.n_targets))
        values = shape.past_tokens * shape.d_model + shape.lookback * shape.n_channels
        step = max(64, _BATCH_VALUES // values)
        for start in range(0, len(past), step):
            part = slice(start, start + step)
            if not kernel(past[part], future[part], out[part], get_num_threads()):
                checks.require_finite(past[part], "past", start)
                checks.require_finite(future[part], "future", start)
                raise ValueError("The windows overflow float32. Pass them in the units of the fit.")
        out = out.astype(checks.float_type(past.dtype), copy=False)
        return out[..., 0] if self.flat_output_ else out

    @property
    def module_(self) -> Any:
        """A torch module with a copy of the weights: `module_(past, future)`, in your units."""
        self._require_fitted()
        if "torch" not in self._engines:
            module = _with_torch("module", "The torch module")
            self._engines["torch"] = module.TransformerModule.of(self.plan_)
        return self._engines["torch"]

    def export_onnx(self, path: PathLike) -> None:
        """Writes a graph for any batch size, with float32 inputs "past" and perhaps "future"."""
        self._require_fitted()
        _with_torch("onnx", "Exporting to ONNX").export(self.plan_, path, self.flat_output_)

    def plot_history(self) -> Any:
        """A Matplotlib figure of the training and validation loss."""
        from fastcast.report.plots import loss_figure

        self._require_fitted()
        return loss_figure(self.history_["train"], self.history_["validation"], self.loss)

    def _kernel(self, engine: str) -> Any:
        if engine != "auto":
            checks.one_of(engine, "engine", ("auto", "torch"))
            return _with_torch("training", "engine='torch'").torch_kernel(self.module_)
        backend = current_backend()
        if backend not in self._engines:
            self._engines[backend] = backend.transformer_kernel(self.plan_)
        return self._engines[backend]

    def _architecture(self, past: Array, future: Array, y: Array) -> Architecture:
        (_, lookback, channels), (_, horizon, targets) = past.shape, y.shape
        automatic = {"patch": -(-lookback // _TOKENS), "d_feedforward": 4 * channels}
        sizes: dict[str, Any] = {}
        for name in ("d_model", "n_heads", "encoder_layers", "decoder_layers", *automatic):
            value = getattr(self, name)
            value = automatic.get(name, value) if value == "auto" else value
            sizes[name] = whole_number(value, name)
        if sizes["d_model"] % sizes["n_heads"]:
            raise ValueError(
                f"d_model={self.d_model} must be a multiple of n_heads={self.n_heads}."
            )
        switches = {
            name: checks.one_of(getattr(self, name), name, (True, False))
            for name in ("norm_first", "decoder_positions", "flat_head", "relative")
        }
        sizes |= {"n_channels": channels, "n_targets": targets, "n_known": future.shape[2]}
        shape = Architecture(lookback=lookback, horizon=horizon, **sizes, **switches)
        tokens = shape.past_tokens + shape.future_tokens
        depth = shape.encoder_layers + shape.decoder_layers
        per_token = 16 * shape.d_model + 2 * shape.d_feedforward + 3 * shape.n_heads * tokens
        patch_values = shape.patch * channels
        require_memory(
            16 * patch_values * shape.d_model, f"A patch of {shape.patch:,} steps", "Shorten it."
        )
        require_memory(
            4 * depth * per_token * (int(self.batch_size) * tokens + shape.d_model),
            f"Training on batches of {self.batch_size} windows of {tokens} tokens",
            "Use a larger patch, a smaller batch_size or a smaller network.",
        )
        return shape

    def _restore(self) -> None:
        self._engines: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_engines": {}}


def _windows(values: Any, name: str) -> Array:
    values = checks.as_numbers(values, name)
    if values.ndim != 3:
        raise ValueError(
            f"{name} must be 3-D, (windows, steps, channels), but has shape {values.shape}. Use "
            f"{name}[None] for one window or {name}[..., None] for one channel."
        )
    return values if values.flags.aligned else values.copy()
