"""Running cases, here or in a process apart."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from typing import Any

from threadpoolctl import threadpool_limits

import fastcast as fc
from bench import timing
from bench.case import CASES, Options, Race, Unavailable
from bench.cases.sweep.draws import draw_sweep


def prepare(options: Options, threads: int | None) -> None:
    draw_sweep(options.seed)
    fc.set_num_threads(threads)
    threadpool_limits(fc.get_num_threads())
    os.environ["PJRT_NPROC"] = str(fc.get_num_threads())  # the size of JAX's pool


def run_cases(names: list[str], options: Options, rounds: int) -> Iterator[tuple[str, Any]]:
    spawn, settings = multiprocessing.get_context("spawn"), (options, fc.get_num_threads())
    with ProcessPoolExecutor(1, spawn, prepare, settings) as other:
        for name in names:
            if CASES[name].apart:
                yield name, other.submit(run_case, name, options, rounds).result()
            else:
                yield name, run_case(name, options, rounds)


def run_case(name: str, options: Options, rounds: int) -> dict[str, Any]:
    try:
        built = CASES[name].build(options)
    except Unavailable as reason:
        return {"skipped": str(reason)}
    if not isinstance(built, Race):
        return {"figures": [asdict(figure) | {"met": figure.met} for figure in built]}
    if options.quick:
        # The targets are for the full sizes.
        return timing.time_race(built, rounds=1, pause=0) | {"met": None}
    return timing.time_race(built, rounds=rounds, pause=timing.PAUSE_SECONDS)
