"""The machine: its description, and the ceilings that it sets."""

import compileall
import platform
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_info

import fastcast as fc
from bench.case import Ceiling

ROOT = Path(__file__).parent.parent
_PACKAGES = "numpy scipy scikit-learn numba pandas pyarrow torch onnxruntime lightgbm derrom"
_PEERS = "jax reservoirpy mlforecast statsforecast chronos-forecasting"


def describe() -> dict[str, Any]:
    from fastcast.backends import current_backend

    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True
    )
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return {
        "cpu": _cpu_name(),
        "backend": fc.get_backend(),
        "isa": getattr(current_backend(), "isa", None),
        "threads": fc.get_num_threads(),
        "blas_kernel": ", ".join(sorted(blas)),
        "numpy_simd": np.show_config("dicts")["SIMD Extensions"].get("found"),
        "commit": commit.stdout.strip(),
        "versions": {"python": platform.python_version(), "fastcast": fc.__version__}
        | {name: _version(name) for name in [*_PACKAGES.split(), *_PEERS.split()]},
    }


@cache
def compile_package() -> None:
    """Caches fastcast's bytecode, as installing does. In a clone, with PYTHONDONTWRITEBYTECODE set,
    each command would otherwise compile it anew."""
    compileall.compile_dir(Path(fc.__file__).parent, quiet=2)


def fill_rate(shape: tuple[int, int], dtype: Any, share: float | None = None) -> Ceiling:
    """Allocating the output and writing a constant to it, on every thread."""
    threads = fc.get_num_threads() if shape[0] * shape[1] > 2**19 else 1

    def fill() -> None:
        mine, *others = np.array_split(np.empty(shape, dtype).ravel(), threads)
        with ThreadPoolExecutor(threads) as pool:
            pool.map(lambda part: part.fill(1), others)
            mine.fill(1)

    return Ceiling("fill", fill, share)


def memory_rate(X: np.ndarray, shape: tuple[int, int], share: float | None = None) -> Ceiling:
    """Reading the input once, then filling the output."""
    values, fill = np.ravel(X, "K"), fill_rate(shape, X.dtype).run
    return Ceiling("read and fill", lambda: (values @ values, fill()), share)


def product_rate(flops: float, dtype: Any, share: float | None = None) -> Ceiling:
    """So many operations at the rate of a large matrix product."""
    a, b, out = _factors(np.dtype(dtype))
    scale = flops / (2 * len(a) ** 3)
    return Ceiling("matrix product", lambda: np.matmul(a, b, out=out), share, scale)


@contextmanager
def peak_memory(process: psutil.Process) -> Iterator[SimpleNamespace]:
    """Samples the resident set while the block runs. Gives its `peak` and `growth` in bytes."""
    start, done = process.memory_info().rss, threading.Event()
    memory = SimpleNamespace(peak=start, growth=0)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.01):
                memory.peak = max(memory.peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield memory
    finally:
        done.set()
        watcher.join()
        memory.growth = memory.peak - start


@cache
def _factors(dtype: np.dtype) -> Any:
    return np.random.default_rng(0).normal(size=(3, 1800, 1800)).astype(dtype)


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def _version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None
