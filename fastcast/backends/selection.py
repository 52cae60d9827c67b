"""Selects the back end that runs the kernels."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from fastcast.backends.protocol import Backend
from fastcast.support.checks import is_on_gpu, one_of

_CLASSES = {
    "native": "NativeBackend",
    "numba": "NumbaBackend",
    "cuda": "CudaBackend",
    "reference": "ReferenceBackend",
}

chosen_backend: ContextVar[Backend | None] = ContextVar("fastcast_backend", default=None)


@cache
def named_backend(name: str, **options: str) -> Backend:
    return getattr(import_module(f"fastcast.backends.{name}"), _CLASSES[name])(**options)


@cache
def _default_backend() -> Backend:
    if name := os.environ.get("FASTCAST_BACKEND"):
        return named_backend(one_of(name.strip().lower(), "FASTCAST_BACKEND", _CLASSES))
    return cpu_backend()


@cache
def cpu_backend() -> Backend:
    """The fastest back end that needs no GPU."""
    try:
        return named_backend("native")
    except ImportError as error:
        instead = "Running on the slower Numba back end, whose first calls take seconds to compile."
        warnings.warn(f"{error} {instead}", stacklevel=2)
        return named_backend("numba")


def current_backend() -> Backend:
    return chosen_backend.get() or _default_backend()


def get_backend() -> str:
    """The name of the back end in use.

    Example:
        >>> import fastcast as fc
        >>> fc.get_backend() in ("native", "numba", "cuda", "reference")
        True
    """
    return current_backend().name


@contextmanager
def use_backend(name: str, *, isa: str | None = None) -> Iterator[None]:
    """Runs the block, in this thread, on the named back end. Raises if that is missing.

    `isa` caps the native back end's instruction set, as FASTCAST_ISA does.

    Example:
        >>> import fastcast as fc
        >>> with fc.use_backend("reference"):
        ...     print(fc.get_backend())
        reference
    """
    one_of(name, "The back end", _CLASSES)
    if isa and name != "native":
        raise ValueError(f"isa applies to the native back end, not to {name!r}.")
    token = chosen_backend.set(named_backend(name, isa=isa) if isa else named_backend(name))
    try:
        yield
    finally:
        chosen_backend.reset(token)


@contextmanager
def on_device_of(X: Any) -> Iterator[None]:
    """Runs the block on the GPU that holds X. For a host array, it changes nothing."""
    if not is_on_gpu(X):
        yield
        return
    gpu: Any = named_backend("cuda")
    with use_backend("cuda"), gpu.device_of(X):
        yield
