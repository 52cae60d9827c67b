"""How many threads the kernels and BLAS use."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from fastcast.support.checks import whole_number

T = TypeVar("T")
# The kernels take the count as a C int.
_MOST_THREADS = 2**31 - 1
_is_shared = ContextVar("fastcast_on_threads", default=False)
_chosen: int | None = None
_count = 0
_limiting = threading.Lock()


def set_num_threads(n: int | None) -> None:
    """Caps the threads of every later call. None restores the default: FASTCAST_NUM_THREADS, or
    else the CPUs that this process may use.

    Example:
        >>> import fastcast as fc
        >>> fc.set_num_threads(1)
        >>> fc.get_num_threads()
        1
        >>> fc.set_num_threads(None)
    """
    global _chosen, _count
    _chosen = None if n is None else _checked_count(n, "The number of threads")
    _count = _chosen or 0


def chosen_num_threads() -> int | None:
    """The limit that the user has set, by `set_num_threads` or FASTCAST_NUM_THREADS."""
    if _chosen is None and (text := os.environ.get("FASTCAST_NUM_THREADS", "").strip()):
        return _checked_count(int(text) if text.isdecimal() else text, "FASTCAST_NUM_THREADS")
    return _chosen


def get_num_threads() -> int:
    """The most threads that a call will use.

    Example:
        >>> import fastcast as fc
        >>> fc.get_num_threads() >= 1
        True
    """
    global _count
    if not _count:
        _count = chosen_num_threads() or usable_cpus()
    return _count


def _checked_count(n: Any, name: str) -> int:
    return whole_number(n, name, most=_MOST_THREADS)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Maps `work` over the items on threads, which pays if it mostly releases the GIL. Every thread
    uses the caller's back end. Work that is already on such a thread is not shared again."""
    items = list(items)
    threads = min(len(items), get_num_threads())
    if threads < 2 or _is_shared.get():
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), dict[int, T]()

    def drain() -> None:
        _is_shared.set(True)
        try:
            while True:
                try:
                    at, item = waiting.popleft()
                except IndexError:
                    return
                results[at] = work(item)
        finally:
            waiting.clear()  # after a failure or Ctrl-C, the others stop too

    # The calling thread works too, so a helper that is slow to start delays nothing.
    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(copy_context().run, drain) for _ in range(threads - 1)]
        copy_context().run(drain)
        for helper in helpers:
            helper.result()
    return [results[at] for at in range(len(items))]


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def blas_threads(n: int) -> Iterator[None]:
    """Limits the threads of BLAS inside the block. The limit is global to the process, so a call
    that overlaps another leaves it unchanged."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    # threadpoolctl's own `limit` describes every library first, which small calls would feel.
    changed = []
    try:
        for library in _blas_libraries():
            if (before := library.get_num_threads()) not in (n, None):
                changed.append((library, before))
                library.set_num_threads(n)
        yield
    finally:
        for library, before in reversed(changed):
            library.set_num_threads(before)
        _limiting.release()
