"""Random Transformer plans, and windows to give them. Nothing here needs torch."""

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from fastcast.backends import current_backend
from fastcast.plans.rows import Scaling
from fastcast.plans.transformer import Architecture, TransformerPlan
from tests.support import load_table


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
        *draw(st.sampled_from([(), (0.1, 50.0)])),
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


def windows(rows=400, lookback=24, horizon=4):
    """(past, y, future) as strided views, of load, an observed and a known covariate."""
    table = load_table(rows).assign(noise=np.random.default_rng(1).random(rows))
    spans = sliding_window_view(
        table[["load", "noise", "temperature"]].to_numpy(), lookback + horizon, axis=0
    )
    spans = spans.transpose(0, 2, 1)
    return spans[:, :lookback], spans[:, lookback:, 0], spans[:, lookback:, 2:]
