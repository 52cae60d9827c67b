"""Counts the allocations, locks and threads of a real-time loop, in a process of its own."""

import os
import platform
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support import run_python

_COUNTING = """
import ctypes, itertools
count = ctypes.PyDLL(sys.argv[2]).count
def calls(body, times):
    before = count()
    for _ in itertools.repeat(None, times):
        body()
    return count() - before
calls(loop, 100)  # Python specialises its own bytecode at first
print(calls(loop, 5000) - calls(loop, 0), calls(allocating, 5000) >= 5000)
"""


def assert_allocates_nothing(model, code, folder):
    """`code` loads the model from sys.argv[1], and defines `loop`. It also defines `allocating`,
    which shows that the count works."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("counts by wrapping glibc's malloc")
    library, source = folder / "count.so", Path(__file__).with_name("count_allocations.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    model.save(folder / "model")
    env = os.environ | {"LD_PRELOAD": str(library), "PYTHONMALLOC": "malloc"}
    assert run_python(dedent(code) + _COUNTING, folder / "model", library, env=env) == "0 True"
