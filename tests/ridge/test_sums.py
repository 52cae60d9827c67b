"""The sum of a polynomial's distinct products, and when a fit may use it."""

import numpy as np
import pytest

import fastcast as fc
from fastcast.backends import RowEvaluator, current_backend
from fastcast.backends.reference.rows import evaluate
from fastcast.plans.rows import Polynomial, RowPlan, Scaling
from fastcast.ridge import sums
from fastcast.ridge.factoring import gram_factor
from fastcast.ridge.rows import Rows, standard_scaling
from tests.support import assert_close


@pytest.fixture
def used(monkeypatch):
    """Whether each fit kept the distinct products."""
    record, summed = [], sums._monomial_sums

    def spy(plan, rows):
        result = summed(plan, rows)
        record.append(result is not None)
        return result

    monkeypatch.setattr(sums, "_FEWEST_PRODUCTS", 0)
    monkeypatch.setattr(sums, "_monomial_sums", spy)
    return record


@pytest.mark.parametrize("inputs, degree", [(1, 2), (2, 7), (5, 2), (28, 2), (7, 3), (4, 4)])
@pytest.mark.parametrize("targets, weighted", [(0, False), (1, True), (29, False)])
def test_the_kernel_equals_the_reference(native, rng, inputs, degree, targets, weighted):
    scaling = Scaling(rng.normal(size=inputs), rng.uniform(2, 3, inputs))
    plan = RowPlan(Polynomial(inputs, degree, include_bias=False), scaling)
    kernel, shift = current_backend().monomial_sum(plan, targets), rng.normal(size=targets)
    expected = 0
    for rows, order in ((2100, "C"), (1, "C"), (131, "F")):
        X, y = (np.asarray(rng.normal(size=(rows, n)), order=order) for n in (inputs, targets))
        root = rng.uniform(size=rows) if weighted else np.ones(rows)
        kernel.add(X, y, shift, root if weighted else None, 3)
        Z = np.column_stack([evaluate(plan, X), y - shift, np.ones(rows)]) * root[:, None]
        expected += Z.T @ Z
    assert_close(kernel.total(), expected, 1e-13)


@pytest.mark.parametrize("rows", [900, 9000])
def test_threads_change_no_bit(native, rng, used, rows):
    X, weights = rng.normal(size=(rows, 12)), []
    for threads in (1, 2, 5, 19):
        fc.set_num_threads(threads)
        weights.append(fc.FeatureRidge(fc.PolynomialFeatures(2), 1.0).fit(X, np.sin(X)).coef_)
    assert all(used)
    assert all(np.array_equal(each, weights[0]) for each in weights)


def awkward(kind, rng):
    X, weight = rng.normal(size=(3000, 4)), None
    if kind.startswith("far"):
        X += 1e6
    if kind == "constant":
        X[:, 0] = 0.1
    if kind == "two-valued":  # its square is nearly constant
        X[:, 0] = rng.choice([-1, 1], len(X))
    if kind in ("weighted", "far, weighted"):
        weight = rng.uniform(size=len(X)) ** 8 * rng.integers(2, size=len(X))
    if kind == "weighted to one side":  # the sample, which has no weights, cannot show it
        X[::50, 0] = 2 + 1e-5 * X[::50, 0]
        weight = np.where(np.arange(len(X)) % 50, 1e-12, 1)
    return X, 1e8 + rng.normal(size=(len(X), 2)), weight


@pytest.mark.parametrize("include_bias", [True, False])
@pytest.mark.parametrize(
    "kind, standardize, is_used",
    [
        ("plain", False, True),
        ("far", True, True),
        ("far", False, False),
        ("constant", True, True),
        ("constant", False, False),
        ("two-valued", True, False),
        ("weighted", False, True),
        ("far, weighted", True, True),
        ("weighted to one side", False, False),
    ],
)
def test_every_centred_entry_is_accurate(rng, used, kind, standardize, is_used, include_bias):
    X, y, weight = awkward(kind, rng)
    rows = Rows.of(X, y, weight)
    scaling = standard_scaling(rows, 4) if standardize else None
    plan = RowPlan(Polynomial(4, 2, include_bias=include_bias), scaling)
    factor, gram = gram_factor(plan, rows)
    assert used == [is_used]
    weight = np.ones(len(X)) if weight is None else weight
    # The same features to the last bit, since centring a nearly constant one magnifies that bit.
    Z = np.hstack([RowEvaluator(plan).run(X), y])
    origin = Z[np.argmax(weight)].copy()
    Z -= origin
    Z -= (offset := np.average(Z, axis=0, weights=weight))
    np.testing.assert_allclose(factor.mean, origin + offset, rtol=1e-14, atol=1e-13)
    expected = (Z.T * weight) @ Z
    sizes = np.sqrt(expected.diagonal())
    assert (np.abs(gram - expected) <= 3e-14 * np.outer(sizes, sizes)).all()


@pytest.mark.parametrize("side, value", [(0, np.nan), (0, 1e200), (1, np.inf)])
def test_a_bad_value_is_named(rng, used, side, value):
    data = rng.normal(size=(2, 3000, 3))
    data[side, -1, 1] = value
    with pytest.raises(ValueError, match="2999"):
        fc.FeatureRidge(fc.PolynomialFeatures(2), standardize=False).fit(*data)
