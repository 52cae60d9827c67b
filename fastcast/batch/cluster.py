"""Running on a Dask cluster."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from fastcast.backends import blas_threads, set_num_threads, use_backend
from fastcast.backends.selection import chosen_backend
from fastcast.backends.threads import chosen_num_threads, usable_cpus
from fastcast.support.checks import import_extra, whole_number
from fastcast.support.memory import require_memory

# An idle worker that has imported Dask, Arrow and pandas takes at least this much.
_WORKER_BYTES = 150 * 10**6
# A local task is given up when it has outlived so many workers and loses one more.
_ALLOWED_FAILURES = 2


def checked_workers(workers: Any) -> int:
    count = whole_number(workers, "workers")
    fix = f"Use fewer, such as one for each of its {usable_cpus()} cores."
    require_memory(count * _WORKER_BYTES, f"{count:,} workers", fix)
    return count


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """Connects to the cluster at `scheduler`, or starts one that listens only on loopback."""
    distributed = import_extra("distributed", "dask", "Running on a cluster")
    if scheduler:
        with distributed.Client(scheduler, timeout=15, set_as_default=False) as client:
            yield client
        return
    local = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        # A task's error is raised here, so the workers need not log its traceback too.
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={
            "dashboard_address": "127.0.0.1:0",
            "dashboard": False,
            "allowed_failures": _ALLOWED_FAILURES,
        },
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


def _tasks_per_host(client: Any) -> dict[str, int]:
    """For each worker's address, how many tasks run at once on its machine."""
    threads = client.nthreads()
    host = {address: address.rpartition(":")[0] for address in threads}
    totals: Counter[str] = Counter()
    for address, count in threads.items():
        totals[host[address]] += count
    return {address: totals[host[address]] for address in threads}


@dataclass(frozen=True)
class TaskRunner:
    """Runs a task with the back end and the thread limit that its caller chose, if any.

    Attributes:
        neighbours: The tasks on each worker's machine, which share its cores. None off a cluster.
    """

    backend: str | None
    isa: str | None
    most_threads: int | None
    neighbours: dict[str, int] | None

    @classmethod
    def like_caller(cls, client: Any) -> Self:
        backend, neighbours = chosen_backend.get(), _tasks_per_host(client) if client else None
        name, isa = (getattr(backend, each, None) for each in ("name", "isa"))
        return cls(name, isa, chosen_num_threads(), neighbours)

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        backend = use_backend(self.backend, isa=self.isa) if self.backend else nullcontext()
        with backend, self._share_of_cpus():
            return task(*arguments)

    def _share_of_cpus(self) -> AbstractContextManager[None]:
        if self.neighbours is None:
            return nullcontext()
        from distributed import get_worker

        tasks = self.neighbours.get(get_worker().address)
        share = max(1, usable_cpus() // (tasks or max(self.neighbours.values(), default=1)))
        share = min(share, self.most_threads or share)
        set_num_threads(share)
        pa.set_cpu_count(share)
        return blas_threads(share)


@contextmanager
def reporting_losses() -> Iterator[None]:
    """Says in a line why a cluster gave up."""
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise RuntimeError(
            f"A worker died on the same task {error.allowed_failures + 1} times, most likely for "
            "lack of memory. Use fewer workers or give each more memory, and run again."
        ) from None
    except CancelledError:
        raise RuntimeError(
            "The cluster shut down or cancelled the work. Check its scheduler, and run again."
        ) from None


def run_all(
    client: Any, task: Callable[..., Any], shared: Any, jobs: list[tuple[Any, ...]]
) -> Iterator[Any]:
    """Yields each `task(shared, *job)` as it finishes. Dask reruns the tasks of a lost worker."""
    from distributed import as_completed

    # Unlike scattered data, the result of a task can be made again if its worker dies.
    once, runner = client.submit(pickle.loads, pickle.dumps(shared)), TaskRunner.like_caller(client)
    running = [client.submit(runner.run, task, once, *job, pure=False) for job in jobs]
    try:
        with reporting_losses():
            for done in as_completed(running, loop=client.loop):
                yield done.result()
    finally:
        client.cancel(running)
