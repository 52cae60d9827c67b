"""Decides which work goes to the GPU. This needs no GPU."""

from fastcast.backends.operands import hidden_layer
from fastcast.plans.rows import ACTIVATIONS, ELM, Linear, Polynomial, RowPlan

# A CPU core does this many multiply-adds in about half a millisecond, which is a few times what
# two copies, a launch and a wait should cost. It is an estimate, not measured on a card.
LEAST_WORK = 2**24


def runs_on_gpu(plan: RowPlan) -> bool:
    """A custom activation does, if it takes CuPy arrays."""
    expansion = plan.expansion
    if isinstance(expansion, ELM):
        return callable(expansion.activation) or expansion.activation in ACTIVATIONS
    return isinstance(expansion, Linear | Polynomial)


def work_of_a_row(plan: RowPlan) -> int:
    """In multiply-adds."""
    readout = plan.readout.weights.size if plan.readout else 0
    return plan.expansion.n_features + hidden_layer(plan.expansion).weights.size + readout


def is_worth_sending(multiply_adds: int) -> bool:
    """Whether work on host arrays repays the trip to the GPU."""
    return multiply_adds >= LEAST_WORK
