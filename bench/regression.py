"""The working tree against another revision.

Both are built alike, and both run today's cases. A process can be lucky in its memory layout for
its whole life, so each round starts a new pair, and the rounds are the samples.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path
from timeit import Timer
from typing import Any

import numpy as np
from scipy import stats

import fastcast as fc
from bench.case import CASES, Options, Race
from bench.machine import ROOT
from bench.timing import calls_per_sample

_TURNS = 8
_SMALLEST_SLOWDOWN = 1.05
_FALSE_ALARMS = 0.01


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
    # These are no races, or start a Python of their own, which would not use the build.
    names = [name for name in names if not name.startswith(("A", "B2", "sweep/command"))]
    ratios: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        with ExitStack() as stack:
            workers = [stack.enter_context(_start(each, options)) for each in builds]
            for name in names:
                seconds: list[list[float]] = [[], []]
                for side in (0, 1, 1, 0) * (_TURNS // 2):
                    print(name, file=workers[side].stdin, flush=True)
                    seconds[side].append(float(workers[side].stdout.readline()))
                    if np.isnan(seconds[side][-1]):
                        break
                else:
                    ratios[name].append(np.median(seconds[0]) / np.median(seconds[1]))
    timed = {name: values for name, values in ratios.items() if len(values) == rounds}
    if not timed:
        raise SystemExit("None of these cases is a race that both revisions can run.")
    verdicts = {name: verdict(values, len(timed)) for name, values in timed.items()}
    for name, each in verdicts.items():
        print(f"{name}: {each['ratio']:.3f} times as long" + ", SLOWER" * each["slower"])
    if untimed := [name for name in names if name not in timed]:
        print("Not compared:", ", ".join(untimed))
    return verdicts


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
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "FASTCAST_BACKEND": fc.get_backend(),
        "FASTCAST_NUM_THREADS": str(fc.get_num_threads()),
    }
    command = [sys.executable, "-S", "-m", "bench.regression", *["--quick"] * options.quick]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes)


def _serve() -> None:
    """Answers each case name with the seconds of one sample, or NaN if it is no race here."""
    import bench.cases  # noqa: F401

    current = None
    for name in map(str.strip, sys.stdin):
        try:
            if name != current:
                race, calls = CASES[name].build(Options(quick="--quick" in sys.argv)), 0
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
    _serve()
