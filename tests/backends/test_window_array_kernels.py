"""The forecasting kernels that read plain arrays: by hand, and against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcast.backends import current_backend
from fastcast.backends.reference import ReferenceBackend
from fastcast.plans.blend import Blend
from fastcast.plans.network import OUTPUTS, QuantileMix
from fastcast.plans.windows import OwnScaling

REFERENCE = ReferenceBackend.windows
NAN = np.nan


@pytest.fixture
def kernels(backend):
    return current_backend().windows


def test_logarithms_are_exact_to_rounding(kernels, rng):
    values = np.concatenate(
        [
            np.exp(rng.uniform(-744, 709, 5000)),
            rng.uniform(0.5, 2, 5000),
            1 + rng.normal(0, 1e-9, 99),
            [1, 5e-324, np.finfo(float).tiny, np.finfo(float).max],
        ]
    )
    found = kernels.logarithms(values)
    assert_allclose(found, np.log(values), rtol=7e-16)
    assert_array_equal(kernels.logarithms(values[3:8]), found[3:8])


def test_values_without_a_logarithm_are_missing(kernels):
    values = np.array([[0, -0.0, -1], [NAN, np.inf, -np.inf]])
    assert_array_equal(kernels.logarithms(values.T), np.full((3, 2), NAN), strict=True)


def test_standardising_by_hand(kernels):
    """The level is 5 and the scale 4. The window follows the response with a gain of 2."""
    past, response = np.array([[3.0, 7, 3, 7]]), np.array([[0.0, 2, 0, 2, 4]])
    found = kernels.standardise(OwnScaling(2, 1, 0, 0, 0, 0.5), past, response)
    assert_allclose(found, [[4, 2, 5 + 2 * 3]])
    assert_allclose(past, 0, atol=1e-15)
    assert_allclose(response, [[-0.5, 0.5, -0.5, 0.5, 1.5]])


@pytest.mark.parametrize("lookback", [1, 2, 7, 8, 19, 192])
@pytest.mark.parametrize("horizon", [0, 1, 13])
def test_standardising_matches_the_reference(kernels, lookback, horizon, rng):
    plan = OwnScaling(min(lookback, 5), int(rng.integers(1, 4)), 1e-3, 1e-9, 1e-100, 0.05)
    windows = rng.normal(-3, 1, (9, lookback)), rng.normal(size=(9, horizon and lookback + horizon))
    windows[0][0] = 0
    own, other, alone = ([each[rows].copy() for each in windows] for rows in (..., ..., [4]))
    found, expected = kernels.standardise(plan, *own), REFERENCE.standardise(plan, *other)
    assert_allclose(np.hstack([found, *own]), np.hstack([expected, *other]), 1e-11, 1e-11)
    single = kernels.standardise(plan, *alone)
    assert_array_equal(np.hstack([single, *alone])[0], np.hstack([found, *own])[4])


def random_mix(rng, windows, steps):
    weights = np.vstack([rng.random(OUTPUTS), np.eye(OUTPUTS)[[0, -1]]])
    mix = QuantileMix(weights, 1 / 3, rng.random((windows, 1)), rng.normal(size=(windows, steps)))
    return np.float32(rng.normal(0, 3, (windows * steps, OUTPUTS))), mix


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (3, 24), (2, 67), (65, 3)])
def test_mixed_quantiles_match_the_reference(kernels, shape, rng):
    quantiles, mix = random_mix(rng, *shape)
    found, expected, alone = np.zeros((3, 3, 2, *shape))
    kernels.mix_quantiles(quantiles, mix, found[:, 1])
    REFERENCE.mix_quantiles(quantiles, mix, expected[:, 1])
    assert_allclose(found, expected, rtol=2e-6, atol=1e-5)
    last = mix._replace(scale=mix.scale[-1:], reference=mix.reference[-1:])
    kernels.mix_quantiles(quantiles[-shape[1] :], last, alone[:, 1, -1:])
    assert_array_equal(alone[:, 1, -1], found[:, 1, -1])


def test_quantiles_are_unsquashed_exactly_to_rounding(kernels):
    squashed = np.float32(np.outer([1, -1], np.geomspace(1e-9, 10, 20 * OUTPUTS)).reshape(-1, 16))
    out = np.empty((OUTPUTS, 1, len(squashed)))
    mix = QuantileMix(np.eye(OUTPUTS), 1.0, np.ones((1, 1)), np.zeros(out.shape[1:]))
    kernels.mix_quantiles(squashed, mix, out)
    assert_allclose(out[:, 0].T, np.sinh(np.float64(squashed)), rtol=1e-6)


def test_a_blend_by_hand(kernels):
    """Both parts; only the second; the bands; no spread; the floor; and no mean."""
    first, second = [5, NAN, NAN, NAN, -99, 5], [11, 11, NAN, NAN, 1, 1]
    first, second, bands, mean = (
        np.reshape(each, (1, 1, 6)).astype(float)
        for each in (first, second, [9, 9, 9, NAN, 9, 9], [20] * 5 + [NAN])
    )
    ones, out = np.ones((1, 1, 6)), np.empty((1, 1, 1, 6))
    parts = [(0.5, first[None], ones), (0.25, second[None], ones)]
    kernels.blend(Blend(parts, bands[None], 0, ones, np.array([0.5]), 2 * ones, mean, ones), out)
    assert_allclose(out.ravel(), [33, 41, 39, 21, 1, NAN])


def random_blend(rng, shape, band_weight=0.3):
    def values(*leading):
        drawn = rng.normal(size=(*leading, *shape))
        return np.where(rng.random(drawn.shape) < 0.2, NAN, drawn)

    parts = [(weight, values(3), values()) for weight in (0.2, 0.5)]
    floor = np.broadcast_to(rng.choice([0, -np.inf], (*shape[:2], 1)), shape)
    apart, widening = rng.random((2, *shape))
    gains = np.array([-1, 0, 2.0])
    return Blend(parts, values(3), band_weight, apart, gains, widening, values(), floor)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 7), (3, 50, 23)])
def test_blends_match_the_reference(kernels, shape, rng):
    full = random_blend(rng, shape)
    bare = full._replace(bands=None, band_weight=0, apart=None)
    for plan in full, bare, full._replace(band_weight=0), full._replace(parts=[]):
        found, expected = np.zeros((2, 3, shape[0], shape[1] + 2, shape[2]))
        kernels.blend(plan, found[:, :, 1:-1])
        REFERENCE.blend(plan, expected[:, :, 1:-1])
        assert_allclose(found, expected, rtol=1e-13, atol=1e-13)


def test_arrays_that_do_not_fit_are_refused(native, rng):
    kernels, (quantiles, mix) = current_backend().windows, random_mix(rng, 4, 2)
    for arguments in (
        (quantiles[1:], mix, np.empty((3, 4, 2))),
        (quantiles, mix, np.empty((2, 4, 2))),
        (quantiles, mix, np.empty((3, 4, 3))[..., :2]),
        (quantiles, mix._replace(scale=mix.scale[1:]), np.empty((3, 4, 2))),
    ):
        with pytest.raises(ValueError, match=r"fit|contiguous"):
            kernels.mix_quantiles(*arguments)
    for out in np.empty((4, 1, 2, 3)), np.empty((3, 1, 2, 4))[..., :3], np.empty((3, 1, 3, 3)):
        with pytest.raises(ValueError, match=r"fit|contiguous"):
            kernels.blend(random_blend(rng, (1, 2, 3)), out)
    for rows, response in (5, (2, 0)), (2, (1, 6)), (2, (2, 3)):
        with pytest.raises(ValueError, match="fit"):
            kernels.standardise(OwnScaling(rows, 1, 0, 0, 1, 1), np.ones((2, 4)), np.ones(response))
