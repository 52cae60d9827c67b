"""The code that NVRTC makes of the kernels."""

from pathlib import Path

import numpy as np
import pytest

from fastcast.backends.cuda import programs
from fastcast.plans.rows import ACTIVATIONS
from tests.backends.cuda.nvrtc import compile_with_nvrtc
from tests.backends.cuda.plans import ELM_SCORES, PLANS, elm_score


def test_every_kernel_compiles_and_none_spills(dtype):
    kernels = [programs.fused(plan, np.dtype(dtype)) for plan in PLANS.values()]
    kernels += [programs.bias_activate(np.ones(5), name, np.dtype(dtype)) for name in ACTIVATIONS]
    sources = Path(__file__).parents[3].glob("csrc/cuda/*.cu")
    assert {each.name for each in kernels if each} == {path.stem for path in sources}
    for kernel in filter(None, kernels):
        assert compile_with_nvrtc(kernel.source).spilled_bytes == 0, kernel.name
    with pytest.raises(SyntaxError, match="oops"):
        compile_with_nvrtc(kernel.source + "oops")


@pytest.mark.parametrize("shape", ELM_SCORES, ids=str)
def test_an_elm_score_spills_nothing_and_multiplies_from_shared_memory(dtype, shape):
    compiled = compile_with_nvrtc(programs.fused(elm_score(*shape), np.dtype(dtype)).source)
    assert compiled.spilled_bytes == 0
    assert not any("ld.global" in each for each in compiled.products(16))


@pytest.mark.parametrize("shape", ELM_SCORES[:2], ids=["G4", "G5"])
def test_two_blocks_of_an_elm_score_fit_on_a_multiprocessor(dtype, shape):
    program = programs.fused(elm_score(*shape), np.dtype(dtype))
    # Each quarter of it has 512 registers for a lane, and hands them out in eights.
    warps = 4 * (64 // -(-compile_with_nvrtc(program.source).registers // 8))
    assert 32 * warps >= 2 * program.threads


def test_a_polynomial_score_uses_each_weight_that_it_reads_for_several_rows(dtype):
    program = programs.fused(PLANS["G2 score"], np.dtype(dtype))
    for loop in compile_with_nvrtc(program.source).products(32):
        assert 0 < 4 * loop.count("ld.global") <= loop.count("fma.rn")
