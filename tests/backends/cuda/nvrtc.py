"""Compiles a kernel for an H100, or another card, with CuPy's options. This needs no card."""

import ctypes
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

_OPTIONS = b"--std=c++17", b"-ftz=true", b"--ptxas-options=-v"


class Compiled(NamedTuple):
    log: str
    ptx: str
    cubin: bytes

    @property
    def spilled_bytes(self):
        counts = re.findall(r"(\d+) bytes spill", self.log)
        assert counts, self.log
        return sum(map(int, counts))

    @property
    def registers(self):
        return int(re.search(r"Used (\d+) registers", self.log)[1])

    def products(self, least, instruction="fma.rn"):
        """The runs of PTX with no branch in or out that have at least so many multiply-adds."""
        runs = [
            each for each in re.split(r"\$L__\w+", self.ptx) if each.count(instruction) >= least
        ]
        assert runs
        return runs


def compile_with_nvrtc(source, architecture=90):
    """Raises SyntaxError with the compiler's log."""
    if not (find_spec("nvidia") and (package := find_spec("nvidia.cuda_nvrtc"))):
        assert sys.platform != "linux", "the dev extra installs NVRTC"
        pytest.skip("NVRTC is packaged for Linux only")
    nvrtc = ctypes.CDLL(str(Path(package.submodule_search_locations[0], "lib", "libnvrtc.so.12")))
    flags = *_OPTIONS, b"--gpu-architecture=sm_%d" % architecture
    program, options = ctypes.c_void_p(), (ctypes.c_char_p * len(flags))(*flags)

    def product(name):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
        return buffer.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options):
            raise SyntaxError(product("ProgramLog").decode())
        return Compiled(product("ProgramLog").decode(), product("PTX").decode(), product("CUBIN"))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
