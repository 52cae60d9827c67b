"""Training windows, gathered only when a batch needs them."""

from collections.abc import Callable
from dataclasses import dataclass

from fastcast.support.checks import Array


@dataclass(frozen=True)
class Batches:
    """A set of `count` windows. `take(indices)` returns their (past, future, targets)."""

    count: int
    take: Callable[[Array], tuple[Array, Array, Array]]
