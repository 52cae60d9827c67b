"""Back ends run plans. `RowEvaluator` checks the arguments once, for all of them."""

from fastcast.backends.evaluator import RowEvaluator
from fastcast.backends.selection import current_backend, get_backend, use_backend
from fastcast.backends.threads import blas_threads, get_num_threads, on_threads, set_num_threads

__all__ = [
    "RowEvaluator",
    "blas_threads",
    "current_backend",
    "get_backend",
    "get_num_threads",
    "on_threads",
    "set_num_threads",
    "use_backend",
]
