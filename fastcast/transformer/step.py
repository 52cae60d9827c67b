"""One optimiser step, on a CPU or replayed from a CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from fastcast.transformer.module import TransformerModule
from fastcast.transformer.recipe import Recipe

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mae": F.l1_loss,
    "mse": F.mse_loss,
    "huber": F.huber_loss,
}
_STEPS_BEFORE_CAPTURE = 3


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if str(name) != "cpu" and not torch.cuda.is_available():
        raise RuntimeError(
            f"device={name!r}, but torch {torch.__version__} finds no CUDA device. Install a CUDA "
            "build of torch on a machine with a GPU, or pass device='cpu'."
        )
    return torch.device(name)


def uses_bfloat16(precision: str, device: torch.device, d_model: int) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # On narrow layers the conversions cost more than the products save.
    return d_model >= 128 and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class Step:
    """Takes a scaled (past, future, y) batch on the module's device, and returns its loss."""

    def __init__(self, module: TransformerModule, recipe: Recipe) -> None:
        self.module, self.loss = module, LOSSES[recipe.loss]
        device = module.mean.device
        self.mixed = uses_bfloat16(recipe.precision, device, module.shape.d_model)
        self.on_cuda = device.type == "cuda"
        # A graph reads the rate from a tensor, so that the schedule needs no new capture.
        self.rate = torch.tensor(float(recipe.learning_rate), device=device)
        kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        self.optimizer = kind(
            module.parameters(),
            lr=self.rate,
            weight_decay=recipe.weight_decay,
            fused=True,
            capturable=self.on_cuda,
        )
        self._graph: torch.cuda.CUDAGraph | None = None
        self._side: torch.cuda.Stream | None = None
        self._static: list[Tensor] = []
        self._batch_size, self._warmed = recipe.batch_size, 0

    def __call__(self, *batch: Tensor) -> Tensor:
        if not self.on_cuda or len(batch[0]) != self._batch_size:
            return self._eager(*batch)
        if self._warmed < _STEPS_BEFORE_CAPTURE:
            return self._warm_up(*batch)
        if self._graph is None:
            self._static, self._graph = [each.clone() for each in batch], torch.cuda.CUDAGraph()
            self.optimizer.zero_grad()
            # torch's default is one stream for the process, on the first GPU that captured. By
            # default, too, any other thread's use of a GPU would spoil the capture.
            with torch.cuda.graph(
                self._graph, stream=self._side, capture_error_mode="thread_local"
            ):
                self._static_loss = self._eager(*self._static)
            # The graph writes to these tensors, so they must outlive any later eager step.
            self._static_gradients = [each.grad for each in self.module.parameters()]
        for static, fresh in zip(self._static, batch, strict=True):
            static.copy_(fresh)
        self._graph.replay()
        return self._static_loss.clone()

    def _eager(self, past: Tensor, future: Tensor, y: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(self.module.forward_scaled(past, future, self.mixed), y)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _warm_up(self, *batch: Tensor) -> Tensor:
        """Runs a step on a side stream, to create the lazy state that graph capture needs."""
        self._warmed += 1
        main = torch.cuda.current_stream(self.rate.device)
        side = self._side = self._side or torch.cuda.Stream(self.rate.device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            loss = self._eager(*batch)
        main.wait_stream(side)
        return loss
