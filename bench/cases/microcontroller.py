"""The exported controllers of M1 and M3 as floats on a Cortex-M4F, emulated by qemu."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastcast as fc
from bench import loops
from bench.case import Figure, Options, Unavailable, register
from fastcast.control.export.source import table
from fastcast.support.checks import SINGLE

_HARNESS = Path(__file__).parent.parent / "cortex_m4"
# ISO C forbids GCC to fuse a multiplication and an addition, unless asked.
_CC = """arm-none-eabi-gcc -std=c99 -O2 -ffp-contract=fast -mcpu=cortex-m4 -mfloat-abi=hard
-mfpu=fpv4-sp-d16 -ffunction-sections -fdata-sections -I. model.c"""
_QEMU = "qemu-system-arm -M mps2-an386 -nographic -monitor none -semihosting -icount shift=0"
# The exported controller starts from this many rows of the logs.
_PAST = 50


def _run(command: str, folder: str, *paths: Path) -> str:
    arguments = [*command.split(), *paths]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 600}
    done = subprocess.run(arguments, cwd=folder, check=True, **options)
    return done.stdout + done.stderr


def _emulated(source: Path, folder: str) -> str:
    linking = "--specs=rdimon.specs -Wl,--section-start=.vectors=0 -o program -Wl,--start-group -lm"
    _run(f"{_CC} {linking}", folder, _HARNESS / "start.c", source)
    return _run(f"{_QEMU} -kernel program", folder)


def _flash(folder: str) -> int:
    """The controller's code and tables, with what they need of the C library."""
    kept = "-nostartfiles -Wl,--gc-sections,-e,model_solve,-u,model_init,-u,model_observe"
    _run(f"{_CC} {kept} --specs=nano.specs -lm -o alone", folder)
    text, data = _run("arm-none-eabi-size alone", folder).splitlines()[1].split()[:2]
    return int(text) + int(data)


def cortex_m4(name: str, options: Options) -> list[Figure]:
    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        raise Unavailable("needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm")
    scenario = getattr(loops, name)()
    controller = scenario.controller()
    trace, y, u = loops.close_loop(scenario, controller), scenario.y[-_PAST:], scenario.u[-_PAST:]
    tables = {"Y_PAST": y.ravel(), "U_PAST": u.ravel(), "SETPOINTS": scenario.setpoints}
    tables |= {"Y": trace.measured, "U": trace.u}
    lines = [f"#define PAST {len(y)}", f"#define TICKS {len(trace.u)}"]
    lines += [table(key, each, SINGLE, "float") for key, each in tables.items()]
    with tempfile.TemporaryDirectory() as folder:
        _emulated(fc.export_c(controller, folder, dtype="float")[2], folder)
        Path(folder, "recording.h").write_text("\n".join(lines) + "\n")
        printed = np.array(_emulated(_HARNESS / "replay.c", folder).split(), float)
        flash = _flash(folder)
    ticks, (state, stack) = printed[:-2].reshape(len(trace.u), -1), printed[-2:]
    median, slow, worst = np.percentile(ticks[:, 0], [50, 99, 100])
    # The two observers start differently, and take some ticks to agree.
    difference = np.abs(ticks[:, 2:] - trace.u)[_PAST:].max() / np.ptp(trace.u)
    return [
        Figure("flash, bytes", flash),
        Figure("RAM, bytes", state, beside={"stack": stack}),
        Figure("instructions in a solve", median, beside={"99th percentile": slow, "most": worst}),
        Figure("instructions in an observation", np.median(ticks[:, 1])),
        Figure("largest difference from Python's inputs, % of their range", 100 * difference),
    ]


register("cortex-m4/spring", partial(cortex_m4, "spring"), "named")
register("cortex-m4/tanks", partial(cortex_m4, "four_tanks"), "named")
