"""Back ends run plans. Everything that is not arithmetic happens once, in `Runner`."""

from fastcast.backends.runner import Runner
from fastcast.backends.selection import current_backend, get_backend, use_backend
from fastcast.backends.threads import blas_threads, get_num_threads, on_threads, set_num_threads

__all__ = [
    "Runner",
    "blas_threads",
    "current_backend",
    "get_backend",
    "get_num_threads",
    "on_threads",
    "set_num_threads",
    "use_backend",
]
