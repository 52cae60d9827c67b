import derrom
import numpy as np
import pytest

import fastcast.derrom
from tests.support import assert_close

ELM_OPTIONS = {"ELM_nodes": 31, "ELM_weights_mean": 0.1, "ELM_bias_low": -2.0, "seed": 3}
PAIRS = pytest.mark.parametrize(
    "name, options",
    [
        ("polynomial_features", {}),
        ("polynomial_features", {"order": 1}),
        ("ELM_features", {}),
        ("ELM_features", ELM_OPTIONS | {"activation_function": np.cos}),
    ],
)


def both(name, options):
    return [getattr(module, name)(**options) for module in (fastcast.derrom, derrom.transformers)]


@PAIRS
@pytest.mark.parametrize("rows", [1, 30])
def test_transforms_match(rng, name, options, rows):
    X, (ours, theirs) = rng.normal(size=(rows, 6)), both(name, options)
    ours.setup(6)
    theirs.setup(6)
    assert_close(ours.transform(X), theirs.transform(X), 1e-14)


@PAIRS
def test_derroms_estimator_forecasts_the_same(name, options):
    t = np.arange(300) / 7
    run, forecasts = np.column_stack([np.sin(t), np.cos(1.3 * t)]), []
    for transformer in both(name, options):
        model = derrom.estimator(
            DE_l=2, NL_transformer=transformer, optimizer=derrom.optimizers.ridge(alpha=1e-2)
        )
        model.fit([run])
        forecasts.append(model.forecast(run, 20))
    assert_close(*forecasts, 1e-7)


def test_higher_orders_hold_each_of_derroms_monomials_once():
    primes = np.array([[2.0, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]])
    ours, theirs = (each.transform(primes)[0] for each in both("polynomial_features", {"order": 4}))
    assert (len(ours), len(theirs)) == (1819, 11334)
    assert sorted(ours) == sorted(set(theirs))


def test_setup_repeats_the_first_draw_and_attributes_can_be_replaced():
    ours, theirs = both("ELM_features", {"ELM_nodes": 2})
    with pytest.raises(ValueError, match="setup"):
        ours.transform(np.ones((1, 3)))
    for transformer in (theirs, ours, ours):
        transformer.setup(3)
    np.testing.assert_array_equal(ours.projection_matrix, theirs.projection_matrix)
    np.testing.assert_array_equal(ours.bias_vector, theirs.bias_vector)
    assert ours.transform(np.zeros((1, 3))).any()
    ours.bias_vector = np.zeros(2)
    assert not ours.transform(np.zeros((1, 3))).any()
