"""The code that NVRTC makes of the kernels."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from fastcast.backends.cuda import programs
from fastcast.plans.rows import ACTIVATIONS
from tests.backends.cuda.nvrtc import compile_with_nvrtc
from tests.backends.cuda.plans import ELM_SCORES, PLANS, elm_score

# An H100 lets a block have this much shared memory, which is all that its multiprocessor has.
H100_SHARED_BYTES = 227 * 1024
fused = partial(programs.fused, shared_bytes=H100_SHARED_BYTES)


def test_every_kernel_compiles_and_none_spills(dtype):
    kernels = [fused(plan, np.dtype(dtype)) for plan in PLANS.values()]
    kernels += [programs.bias_activate(np.ones(5), name, np.dtype(dtype)) for name in ACTIVATIONS]
    sources = Path(__file__).parents[3].glob("csrc/cuda/*.cu")
    assert {each.name for each in kernels if each} == {path.stem for path in sources}
    for kernel in filter(None, kernels):
        assert compile_with_nvrtc(kernel.source).spilled_bytes == 0, kernel.name
    with pytest.raises(SyntaxError, match="oops"):
        compile_with_nvrtc(kernel.source + "oops")


@pytest.mark.parametrize("shape", ELM_SCORES, ids=str)
def test_an_elm_score_spills_nothing(dtype, shape):
    program = fused(elm_score(*shape), np.dtype(dtype))
    assert compile_with_nvrtc(program.source).spilled_bytes == 0


@pytest.mark.parametrize("shape", ELM_SCORES[:2], ids=["G4", "G5"])
def test_an_elm_uses_each_weight_for_many_rows_and_two_of_its_blocks_fit(dtype, shape):
    program = fused(elm_score(*shape), np.dtype(dtype))
    compiled = compile_with_nvrtc(program.source)
    instruction, each, least = ("fma.rn", 1, 256) if dtype == np.float32 else ("mma.sync", 16, 8)
    for loop in compiled.products(least, instruction):
        assert 32 * loop.count("ld.global") <= each * loop.count(instruction)
    # Each quarter of a multiprocessor has 512 registers for a lane, and hands them out in eights.
    assert 32 * 4 * (64 // -(-compiled.registers // 8)) >= 2 * program.threads
    assert 2 * program.shared * program.scaling.itemsize <= H100_SHARED_BYTES


def test_a_polynomial_score_keeps_its_rows_in_registers(dtype):
    program = fused(PLANS["G2 score"], np.dtype(dtype))
    (loop,) = compile_with_nvrtc(program.source).products(800)
    assert "ld.global" not in loop
    assert 2 * loop.count("ld.shared") <= loop.count("fma.rn")


@pytest.mark.parametrize("architecture", [75, 80, 120])
def test_an_elm_compiles_for_other_cards(architecture):
    source = fused(elm_score(*ELM_SCORES[0]), np.dtype(np.float64)).source
    assert ("mma.sync" in compile_with_nvrtc(source, architecture).ptx) == (architecture >= 80)
