"""Running on a Dask cluster."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from fastcast.backends import blas_threads, set_num_threads
from fastcast.backends.threads import usable_cpus
from fastcast.support.checks import import_extra, whole_number


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """Connects to the cluster at `scheduler`, or starts one that listens only on loopback."""
    distributed = import_extra("distributed", "dask", "Running on a cluster")
    if scheduler:
        with distributed.Client(scheduler, timeout=15, set_as_default=False) as client:
            yield client
        return
    local = distributed.LocalCluster(
        n_workers=whole_number(workers, "workers"),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


def tasks_per_host(client: Any) -> dict[str, int]:
    """For each worker's address, how many tasks run at once on its machine."""
    threads = client.nthreads()
    host = {address: address.rpartition(":")[0] for address in threads}
    totals: Counter[str] = Counter()
    for address, count in threads.items():
        totals[host[address]] += count
    return {address: totals[host[address]] for address in threads}


def with_share_of_cpus(
    neighbours: dict[str, int], task: Callable[..., Any], *arguments: Any
) -> Any:
    """Runs a task on a worker, with its threads limited to a fair share of the machine."""
    from distributed import get_worker

    tasks = neighbours.get(get_worker().address) or max(neighbours.values(), default=1)
    share = max(1, usable_cpus() // tasks)
    set_num_threads(share)
    pa.set_cpu_count(share)
    with blas_threads(share):
        return task(*arguments)


def run_all(
    client: Any, task: Callable[..., Any], shared: Any, jobs: list[tuple[Any, ...]]
) -> Iterator[Any]:
    """Yields each `task(shared, *job)` as it finishes. Dask reruns the tasks of a lost worker."""
    from distributed import as_completed

    # Unlike scattered data, the result of a task can be made again if its worker dies.
    once, neighbours = client.submit(pickle.loads, pickle.dumps(shared)), tasks_per_host(client)
    running = [
        client.submit(with_share_of_cpus, neighbours, task, once, *job, pure=False) for job in jobs
    ]
    try:
        for done in as_completed(running, loop=client.loop):
            yield done.result()
    finally:
        client.cancel(running)
