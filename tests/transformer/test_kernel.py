"""The compiled Transformers against the reference, with no need of torch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fastcast as fc
from fastcast.backends import reference
from tests.support import assert_close
from tests.transformer.samples import inputs_for, plans, run_kernel


@given(plan=plans(), count=st.sampled_from([1, 3, 11]))
def test_native_matches_the_reference(native, plan, count):
    past, future = inputs_for(plan.architecture, count)
    result = run_kernel(plan, past, future)
    assert_close(result, reference.forward(plan, past, future), 2e-5)
    np.testing.assert_array_equal(run_kernel(plan, past, future, 3), result)
    np.testing.assert_array_equal(run_kernel(plan, past[-1:], future[-1:]), result[-1:])


@given(plan=plans(), count=st.sampled_from([1, 11]))
def test_numba_matches_the_reference(plan, count):
    past, future = inputs_for(plan.architecture, count)
    with fc.use_backend("numba"):
        result = run_kernel(plan, past, future)
    assert_close(result, reference.forward(plan, past, future), 2e-5)
