"""The working tree against another revision.

Both are built alike, and both run today's cases. A process can be lucky in its memory layout for
its whole life, so each round starts a new pair, and the rounds are the samples.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from timeit import Timer
from typing import Any

import numpy as np
from scipy import stats

import fastcast as fc
from bench.case import CASES, Options, Race, Unavailable
from bench.machine import ROOT
from bench.running import prepare
from bench.suite.runs import run_fastcast
from bench.suite.tasks import chosen_tasks, load_task
from bench.timing import calls_per_sample

_TURNS = 8
_SMALLEST_SLOWDOWN = 1.05
_FALSE_ALARMS = 0.01
_SUITE = "F6"
# These are no races, or start a Python of their own, which would not use the build.
_NOT_COMPARED = ("A", "B2", "D", "F1", "F2", "F3", "F5", "F8", "F9", "chronos", "sweep/command")


def verdict(ratios: list[float], comparisons: int) -> dict[str, Any]:
    """Slower, if by over 5% and beyond what noise would give in one run of a hundred."""
    logs = np.log(ratios)
    doubt = stats.t.isf(_FALSE_ALARMS / comparisons, len(logs) - 1) * stats.sem(logs)
    ratio, at_least = np.exp(logs.mean()), np.exp(logs.mean() - doubt)
    slower = bool(ratio > _SMALLEST_SLOWDOWN and at_least > 1)
    return {"ratio": ratio, "at_least": at_least, "slower": slower, "samples": ratios}


def compare(revision: str, names: list[str], options: Options, rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        builds = build(ROOT, Path(scratch, "new")), _build_revision(revision, Path(scratch))
        return compare_builds(builds, names, options, rounds)


def compare_builds(builds: tuple[Path, Path], names: list[str], options: Options, rounds: int):
    names = [name for name in names if not name.startswith(_NOT_COMPARED)]
    ratios: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        with ExitStack() as stack:
            workers = [stack.enter_context(_start(each, options)) for each in builds]
            for name in names:
                ratio = _suite_ratio(workers, options) if name == _SUITE else _ratio(workers, name)
                ratios[name].append(ratio)
    timed = {name: values for name, values in ratios.items() if not np.isnan(values).any()}
    if not timed:
        raise SystemExit("None of these cases is a race that both revisions can run.")
    verdicts = {name: verdict(values, len(timed)) for name, values in timed.items()}
    for name, each in verdicts.items():
        print(f"{name}: {each['ratio']:.3f} times as long" + ", SLOWER" * each["slower"])
    if untimed := [name for name in names if name not in timed]:
        print("Not compared:", ", ".join(untimed))
    return verdicts


def _ask(worker: subprocess.Popen, request: str) -> float:
    print(request, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def _ratio(workers: list[subprocess.Popen], name: str) -> float:
    seconds: list[list[float]] = [[], []]
    for side in (0, 1, 1, 0) * (_TURNS // 2):
        seconds[side].append(_ask(workers[side], name))
        if np.isnan(seconds[side][-1]):
            return np.nan
    return np.median(seconds[0]) / np.median(seconds[1])


def _suite_ratio(workers: list[subprocess.Popen], options: Options) -> float:
    """Of CPU seconds. The suite is long, so the two run each task once, and take turns."""
    try:
        tasks = chosen_tasks(options)
    except Unavailable as reason:
        print(f"{_SUITE} {reason}", file=sys.stderr)
        return np.nan
    totals = np.zeros(2)
    for task in tasks:
        new, old = (_ask(worker, f"{_SUITE} {task.name}") for worker in workers)
        print(f"{_SUITE}, {task.name}: {new:.2f} CPU seconds, against {old:.2f}", flush=True)
        totals += new, old
    print(f"{_SUITE}, in all: {totals[0]:.2f} CPU seconds, against {totals[1]:.2f}", flush=True)
    return totals[0] / totals[1]


def _build_revision(revision: str, scratch: Path) -> Path:
    archive = scratch / "source.tar"
    subprocess.run(
        ["git", "archive", "-o", archive, "--end-of-options", revision], cwd=ROOT, check=True
    )
    shutil.unpack_archive(archive, scratch / "source")
    return build(scratch / "source", scratch / "old")


def build(source: Path, target: Path) -> Path:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*install, target, source], check=True)
    shutil.copytree(ROOT / "bench", target / "bench")
    return target


def _start(folder: Path, options: Options) -> subprocess.Popen:
    # Without site, an editable install cannot stand in for the build.
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(path for path in sys.path if path.endswith("-packages")),
        "FASTCAST_BACKEND": fc.get_backend(),
        "FASTCAST_NUM_THREADS": str(fc.get_num_threads()),
    }
    command = [
        sys.executable,
        "-S",
        "-m",
        "bench.regression",
        json.dumps(asdict(options), default=str),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes)


def _serve(options: Options) -> None:
    """Answers each case name with the seconds of one sample, or NaN if it is no race here.

    The suite is asked for a task at a time, and is answered in CPU seconds.
    """
    prepare(options, None)
    current = None
    for name in map(str.strip, sys.stdin):
        try:
            if name.startswith(f"{_SUITE} "):
                print(run_fastcast(load_task(name.split()[1], options)).cpu, flush=True)
                continue
            if name != current:
                race, calls = CASES[name].build(options), 0
                current = name
            if not isinstance(race, Race):
                print("nan", flush=True)
                continue
            with race.context():
                calls = calls or calls_per_sample(race.ours)
                race.ours()
                print(Timer(race.ours).timeit(calls) / calls, flush=True)
        except Exception as error:
            print(f"{name}: {error!r}", file=sys.stderr)
            print("nan", flush=True)


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    data = given["data"] and Path(given["data"])
    _serve(Options(**given | {"data": data, "tasks": tuple(given["tasks"])}))
