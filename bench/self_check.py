"""Checks that `--against` catches a planted slowdown, and raises no false alarm."""

import shutil
import tempfile
from pathlib import Path

from bench.case import Options
from bench.machine import ROOT
from bench.regression import build, compare_builds

CASES = ["K2/50000x12/degree-3", "K4/100000x28/200-nodes"]
PLANTED = """
import time

def _a_fifth_slower(*arguments, run=RowEvaluator.run):
    began = time.perf_counter()
    result = run(*arguments)
    end = began + 1.2 * (time.perf_counter() - began)
    while time.perf_counter() < end:
        pass
    return result

RowEvaluator.run = _a_fifth_slower
"""


def alarms(new: Path, old: Path) -> int:
    verdicts = compare_builds((new, old), CASES, Options(), rounds=7)
    return sum(verdict["slower"] for verdict in verdicts.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        original = build(ROOT, Path(scratch, "original"))
        twin, slowed = (
            shutil.copytree(original, Path(scratch, name)) for name in ("twin", "slowed")
        )
        with (slowed / "fastcast/backends/evaluator.py").open("a") as source:
            source.write(PLANTED)
        caught, false = alarms(slowed, original), sum(alarms(twin, original) for _ in range(10))
    print(f"Caught {caught} of {len(CASES)} planted slowdowns, with {false} false alarms.")
    raise SystemExit(caught < len(CASES) or false > 0)
