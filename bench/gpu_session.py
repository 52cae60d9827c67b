"""What scripts/gpu runs. It needs only the standard library, so that it can say what is missing."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
# Seconds from the start by which each part must end. Time that one leaves passes to the next.
BUILT_BY, CHECKED_BY, MEASURED_BY = 120, 250, 470
_LOG_CHARACTERS = 6000
_STARTS = """
import cupy, fastcast, torch
with fastcast.use_backend("cuda"):
    print("CuPy", cupy.__version__, "torch", torch.__version__, torch.cuda.get_device_name())
"""
# CuPy's pool would hide a stray access inside its large blocks.
_PYTEST_WITHOUT_POOL = """
import cupy, pytest, sys
cupy.cuda.set_allocator(None)
sys.exit(pytest.main(sys.argv[1:]))
"""
_GPU_TESTS = "--quiet", "--tb=short", "-m", "gpu"

Step = dict[str, Any]


def run(name: str, command: list[Any], deadline: float) -> Step:
    """Runs a command, and stops it and its children at the deadline."""
    began = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            child = subprocess.Popen(
                command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True
            )
        except FileNotFoundError:
            return {"name": name, "status": "failed", "log": f"{command[0]} is not on the PATH."}
        try:
            status = "failed" if child.wait(max(0, deadline - began)) else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        log.seek(0)
        text = log.read()[-_LOG_CHARACTERS:]
    seconds = round(time.monotonic() - began, 1)
    return {"name": name, "status": status, "seconds": seconds, "log": text}


def build(folder: Path, deadline: float) -> Step:
    """Compiles the extension into the checkout, and installs nothing."""
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    settings = "--config-settings=build-dir=build/gpu", f"--target={folder}"
    step = run(
        "build", [sys.executable, "-m", "pip", "install", *offline, *settings, "."], deadline
    )
    extensions = list(folder.glob("fastcast/_core*.so"))
    if step["status"] == "passed" and not extensions:
        return step | {"status": "failed", "log": "The C++ extension did not compile."}
    for extension in extensions:
        # Writing over the old file would crash any process that has loaded it.
        (ROOT / "fastcast" / extension.name).unlink(missing_ok=True)
        shutil.move(extension, ROOT / "fastcast")
    return step


def checks(deadline: float) -> list[Step]:
    """None of these is timed, so they share the GPU."""
    commands = {"tests": [sys.executable, "-m", "pytest", *_GPU_TESTS, "tests/backends"]}
    kernels = "tests/backends/cuda/test_arrays.py", "-k", "the_reference or stream_through"
    for tool in ("memcheck", "racecheck", "synccheck"):
        options = f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"
        tests = sys.executable, "-c", _PYTEST_WITHOUT_POOL, *_GPU_TESTS, *kernels
        commands[tool] = ["compute-sanitizer", *options, *tests]
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda name: run(name, commands[name], deadline), commands))


def measure(name: str, folder: Path, deadline: float) -> Step:
    """Each target has a process of its own, so that a crash loses no other's figures."""
    command = [sys.executable, "-m", "bench", name, "--rounds=5", f"--output={folder}"]
    step = run(name, command, deadline)
    if step["status"] != "passed":
        return step
    results = json.loads((folder / "results.json").read_text())
    return step | results | {"status": verdict(list(results["cases"].values()))}


def verdict(cases: list[dict[str, Any]]) -> str:
    if any("skipped" in case for case in cases):
        return "failed"
    judged = [each for case in cases for each in case.get("figures", [case])]
    return "passed" if all(each["met"] for each in judged) else "missed"


def main(result: Path) -> int:
    start, steps = time.monotonic(), []

    def passed(*finished: Step) -> bool:
        """Rewrites the result each time, so that it survives an interruption."""
        steps.extend(finished)
        result.parent.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps({"steps": steps}, indent=1))
        for step in finished:
            print(f"{step['name']}: {step['status']}", flush=True)
        return all(step["status"] == "passed" for step in finished)

    query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"]
    if not passed(run("card", query, start + BUILT_BY)):
        sys.exit(f"This needs a CUDA GPU, and found none. {steps[-1]['log']}")
    if not passed(run("libraries", [sys.executable, "-c", _STARTS], start + BUILT_BY)):
        sys.exit(f"{steps[-1]['log']}\nCuPy or torch cannot use the GPU. See docs/gpu.md.")
    with tempfile.TemporaryDirectory() as folder:
        if not passed(build(Path(folder, "site"), start + BUILT_BY)):
            sys.exit(f"{steps[-1]['log']}\nThe build did not finish. A second run resumes it.")
        passed(*checks(start + CHECKED_BY))
        for name in ("G1", "G2", "G3", "G4", "G5", "G6"):
            passed(measure(name, Path(folder, name), start + MEASURED_BY))
    print(f"The logs and figures are in {result}.")
    return any(step["status"] != "passed" for step in steps)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
