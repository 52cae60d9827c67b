"""The native Transformer against the reference, with no need of torch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastcast.backends import current_backend, reference
from fastcast.plans.rows import Scaling
from fastcast.plans.transformer import Architecture, TransformerPlan
from tests.support import assert_close


@st.composite
def plans(draw):
    small, flag = st.integers(1, 3), st.booleans()
    heads, targets, known = draw(small), draw(small), draw(st.integers(0, 2))
    shape = Architecture(
        draw(st.sampled_from([1, 5, 24, 53])),
        draw(st.sampled_from([1, 4, 19, 50])),
        targets + known + draw(st.integers(0, 2)),
        targets,
        known,
        heads * draw(st.sampled_from([3, 8, 16, 21, 50])),
        heads,
        *(draw(st.integers(1, 2)) for _ in range(2)),
        draw(st.sampled_from([1, 28, 170])),
        draw(st.sampled_from([1, 1, 2, 7])),
        *(draw(flag) for _ in range(4)),
    )
    rng, weights = np.random.default_rng(draw(st.integers(0, 99))), {}
    for name, size in shape.layers():
        weight = (
            rng.normal(size=size) / np.sqrt(size[1]) if size[1:] else rng.uniform(0.5, 1.5, size)
        )
        weights[f"{name}.weight"] = weight.astype(np.float32)
        weights[f"{name}.bias"] = rng.normal(0, 0.2, size[0]).astype(np.float32)
    return TransformerPlan(shape, Scaling(*rng.uniform(1, 2, (2, shape.n_channels))), weights)


def inputs_for(shape, count, size=1):
    rng = np.random.default_rng(count)
    past = rng.normal(size=(count, shape.lookback, shape.n_channels)) * size
    return past, rng.normal(size=(count, shape.horizon, shape.n_known)) * size


def run_kernel(plan, past, future, threads=1):
    out = np.empty((len(past), plan.architecture.horizon, plan.architecture.n_targets))
    assert current_backend().transformer_kernel(plan)(past, future, out, threads)
    return out


@given(plan=plans(), count=st.sampled_from([1, 3, 11]))
def test_native_matches_the_reference(native, plan, count):
    past, future = inputs_for(plan.architecture, count)
    result = run_kernel(plan, past, future)
    assert_close(result, reference.forward(plan, past, future), 2e-5)
    np.testing.assert_array_equal(run_kernel(plan, past, future, 3), result)
    np.testing.assert_array_equal(run_kernel(plan, past[-1:], future[-1:]), result[-1:])
