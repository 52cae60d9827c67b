"""Interleaved timing."""

import time
from collections.abc import Callable
from statistics import median
from timeit import Timer
from typing import Any

from bench.case import Race

OURS = "fastcast"
SAMPLE_SECONDS = 0.03
# OpenBLAS threads spin for about a tenth of a second after their last job.
PAUSE_SECONDS = 0.15


def calls_per_sample(run: Callable[[], Any]) -> int:
    timer, calls = Timer(run), 1
    while (elapsed := timer.timeit(calls)) < SAMPLE_SECONDS / 10:
        calls *= 10
    return max(1, round(calls * SAMPLE_SECONDS / elapsed))


def time_race(race: Race, rounds: int, pause: float) -> dict[str, Any]:
    sides = {OURS: race.ours, **race.peers, **race.beside}
    scales = dict.fromkeys(sides, 1 / race.per)
    scales |= dict.fromkeys(race.peers, 1 / (race.peer_per or race.per))
    if race.ceiling:
        sides[race.ceiling.name] = race.ceiling.run
        scales[race.ceiling.name] = race.ceiling.scale / race.per
    samples: dict[str, list[float]] = {name: [] for name in sides}
    with race.context():
        race.verify()
        calls = {name: calls_per_sample(run) for name, run in sides.items()}
        for _ in range(rounds):
            for name, run in sides.items():
                time.sleep(pause)
                if calls[name] > 1:
                    run()  # wakes the cores
                samples[name].append(Timer(run).timeit(calls[name]) / calls[name] * scales[name])
    return _judge(race, samples)


def _judge(race: Race, samples: dict[str, list[float]]) -> dict[str, Any]:
    seconds = {name: median(values) for name, values in samples.items()}
    peer = min(race.peers, key=seconds.__getitem__)
    result = {
        "seconds": seconds[OURS],
        "peer": peer,
        "peer_seconds": seconds[peer],
        "ratio": seconds[peer] / seconds[OURS],
        "target": race.target,
        "beside": {name: seconds[name] for name in race.beside},
        "samples": samples,
    }
    verdicts = [] if race.target is None else [result["ratio"] >= race.target]
    if ceiling := race.ceiling:
        share = seconds[ceiling.name] / seconds[OURS]
        result |= {"ceiling": ceiling.name, "share": share, "target_share": ceiling.share}
        verdicts += [] if ceiling.share is None else [share >= ceiling.share]
    return result | {"met": any(verdicts) if verdicts else None}


def latencies(run: Callable[[], Any], calls: int) -> list[float]:
    """The seconds of each call, the reading of the clock included."""
    time.sleep(PAUSE_SECONDS)
    clock, seconds = time.perf_counter, []
    for _ in range(calls + calls // 10):
        began = clock()
        run()
        seconds.append(clock() - began)
    return seconds[calls // 10 :]
