"""Every back end and instruction set against the NumPy reference."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcast as fc
from fastcast.backends import RowEvaluator, current_backend, reference
from fastcast.plans.rows import ACTIVATIONS, ELM, Linear, Polynomial, Readout, RowPlan, Scaling
from tests.backends.plans import TOLERANCE, random_elm, random_plan
from tests.support import assert_close

ROWS = st.sampled_from([0, 1, 2, 3, 7, 8, 9, 17, 23, 24, 25, 26, 47, 49, 50, 131])


def unaligned(X):
    raw = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    raw[...] = X
    return raw


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def tensor(X):
    return pytest.importorskip("torch").tensor(X, requires_grad=True)


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": read_only,
    "frame": pd.DataFrame,
}


@st.composite
def plans(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    if draw(st.booleans()):
        degree = draw(st.integers(1, 5))
        n_inputs = draw(st.integers(1, [70, 35, 13, 7, 5][degree - 1]))
        expansion = Polynomial(n_inputs, degree, draw(st.booleans()), draw(st.booleans()))
    else:
        n_nodes = draw(st.sampled_from([0, 1, 5, 8, 23, 24, 49, 97, 200]))
        activation = draw(st.sampled_from([*ACTIVATIONS, np.arctan]))
        expansion = random_elm(rng, draw(st.integers(1, 40)), n_nodes, activation)
    return random_plan(rng, expansion, draw(st.sampled_from([0, 0, 0, 1, 2, 3, 4, 7, 9, 19])))


def four_plans(rng, n_inputs=5):
    expansions = Polynomial(n_inputs, 3), random_elm(rng, n_inputs, 37)
    return [random_plan(rng, expansion, n) for expansion in expansions for n in (0, 3)]


@given(plan=plans(), rows=ROWS, layout=st.sampled_from(list(LAYOUTS)))
def test_matches_the_reference(backend, dtype, plan, rows, layout):
    X = np.random.default_rng(rows).normal(size=(rows, plan.n_inputs)).astype(dtype)
    result = RowEvaluator(plan).run(LAYOUTS[layout](X))
    assert result.dtype == dtype
    assert_close(result, reference.evaluate(plan, X), TOLERANCE[dtype])


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("outputs", [0, 1, 19])
def test_a_linear_plan_matches_its_formula(backend, dtype, rng, rows, outputs):
    plan, X = random_plan(rng, Linear(7), outputs), rng.normal(size=(rows, 7)).astype(dtype)
    expected = (X - plan.scaling.mean) / plan.scaling.scale
    if outputs:
        expected = expected @ plan.readout.weights + plan.readout.intercept
    assert_close(RowEvaluator(plan).run(X), expected, TOLERANCE[dtype])


@pytest.mark.parametrize("arrange", [*LAYOUTS.values(), tensor], ids=[*LAYOUTS, "tensor"])
def test_the_layout_of_x_changes_no_bit(native, dtype, rng, arrange):
    X = rng.normal(size=(53, 19)).astype(dtype)
    for evaluator in map(RowEvaluator, four_plans(rng, 19)):
        np.testing.assert_array_equal(evaluator.run(arrange(X)), evaluator.run(X))


@pytest.mark.parametrize("rows", [1, 5, 50])
def test_writes_all_of_out_and_nothing_around_it(backend, dtype, rng, rows):
    X = rng.normal(size=(rows, 5)).astype(dtype)
    for evaluator in map(RowEvaluator, four_plans(rng)):
        expected = evaluator.run(X)
        for order in "CF":
            canvas = np.full((rows + 2, expected.shape[1] + 40), 7, dtype, order=order)
            out = canvas[1:-1, 20:-20]
            assert evaluator.run(X, out) is out
            np.testing.assert_array_equal(out, expected)
            out[...] = 7
            assert (canvas == 7).all()


@pytest.mark.parametrize("bad, word", [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "inf")])
def test_finds_a_bad_value_wherever_it_is(backend, dtype, rng, bad, word):
    for evaluator in map(RowEvaluator, four_plans(rng)):
        for rows, row, column in [(1, 0, 4), (50, 0, 0), (50, 49, 2), (77, 76, 4), (3001, 2000, 1)]:
            X = rng.normal(size=(rows, 5)).astype(dtype)
            X[row, column] = bad
            with pytest.raises(ValueError, match=f"{word}.* at row {row}, column {column}"):
                evaluator.run(X)


def test_a_zero_weight_hides_no_bad_value(backend):
    for expansion in (
        Linear(2),
        Polynomial(2, 1),
        Polynomial(2, 2),
        ELM(np.zeros((2, 3)), np.ones(3), "relu"),
    ):
        readout = Readout(np.zeros((expansion.n_features, 1)), np.zeros(1))
        with pytest.raises(ValueError, match="infinity at row 0, column 1"):
            RowEvaluator(RowPlan(expansion, readout=readout)).run(np.array([[1, np.inf]]))


def test_overflow_is_an_error(backend, dtype, rng):
    X = np.ones((30, 5), dtype)
    X[17] = np.finfo(dtype).max ** 0.5
    for plan in four_plans(rng)[:2]:
        with pytest.raises(ValueError, match=r"Row 17 .* overflow"):
            RowEvaluator(plan).run(X)


def test_float32_keeps_its_digits_far_from_zero(backend, rng):
    X = (1e6 + rng.normal(size=(40, 3))).astype(np.float32)
    plan = RowPlan(Polynomial(3, 2), Scaling(np.full(3, 1e6 + 0.03), np.ones(3)))
    assert_close(RowEvaluator(plan).run(X), reference.evaluate(plan, X), 1e-6)


EXACT = {
    "tanh": np.tanh,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "sin": np.sin,
    "relu": lambda x: np.maximum(x, 0),
    "identity": lambda x: x,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_within_four_ulp(backend, dtype, rng, name):
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 20_000)
    pieces = [[0], sizes, rng.uniform(0, 1, 30_000), rng.uniform(0, 800, 30_000)]
    x = np.concatenate([*pieces, np.pi * np.arange(3000), np.pi * np.arange(3000) * 1001])
    x = np.concatenate([x, -x]).astype(dtype)
    result = RowEvaluator(RowPlan(ELM(np.ones((1, 1)), np.zeros(1), name))).run(x[:, None])[:, 1]
    exact = EXACT[name](x.astype(np.longdouble))
    if backend == "cuda" and dtype == np.float32:  # CuPy flushes subnormal floats to zero.
        exact = np.where((result == 0) & (np.abs(exact) <= info.smallest_normal), 0, exact)
    ulp = np.spacing(np.abs(exact).astype(dtype))
    assert (np.abs(result - exact) / ulp).max() <= 4


@pytest.mark.parametrize("name, limits", [("tanh", [1, -1]), ("sigmoid", [1, 0])])
def test_activations_saturate_at_infinity(backend, dtype, name, limits):
    X = np.array([[1], [-1]], dtype) * np.finfo(dtype).max
    result = RowEvaluator(RowPlan(ELM(np.full((1, 1), 4.0), np.zeros(1), name))).run(X)
    assert result[:, 1].tolist() == limits


@pytest.mark.parametrize("inputs, degree", [(1, 3), (6, 2), (10, 3), (19, 2)])
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("outputs", [1, 2])
def test_few_outputs_in_every_kind_of_tile(
    native, dtype, rng, inputs, degree, interaction_only, outputs
):
    plan = random_plan(rng, Polynomial(inputs, degree, interaction_only), outputs)
    X, evaluator = rng.normal(size=(365, inputs)).astype(dtype), RowEvaluator(plan)
    result = evaluator.run(X)
    assert_close(result, reference.evaluate(plan, X), TOLERANCE[dtype])
    # Threads may cut the rows so that they fall in a tile of another length.
    pieces = [evaluator.run(X[start : start + 19]) for start in range(0, len(X), 19)]
    np.testing.assert_array_equal(np.vstack(pieces), result)
    X[7, 0] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        evaluator.run(np.asfortranarray(X))


@pytest.mark.parametrize("rows, inputs", [(30_026, 9), (127, 30)])
def test_threads_change_no_bit(backend, dtype, rng, rows, inputs):
    X = rng.normal(size=(rows, inputs)).astype(dtype)
    for evaluator in map(RowEvaluator, four_plans(rng, inputs)):
        fc.set_num_threads(1)
        expected = evaluator.run(X)
        for threads in (2, 5):
            fc.set_num_threads(threads)
            np.testing.assert_array_equal(evaluator.run(X), expected)


@pytest.mark.parametrize("rows", [1, 2, 4, 7, 25, 47])
def test_threads_share_a_large_model_among_few_rows(native, dtype, rng, rows):
    X, nodes = rng.normal(size=(rows, 30)).astype(dtype), random_elm(rng, 30, 3001)
    for expansion, outputs in ((nodes, 0), (nodes, 1), (nodes, 37), (Polynomial(30, 3), 37)):
        evaluator = RowEvaluator(random_plan(rng, expansion, outputs))
        fc.set_num_threads(1)
        expected = evaluator.run(X)
        assert_close(expected, reference.evaluate(evaluator.plan, X), TOLERANCE[dtype])
        fc.set_num_threads(3)
        canvas = np.full((rows, expected.shape[1] + 2), 7, dtype)
        for _ in range(30):  # helpers start once calls follow closely
            np.testing.assert_array_equal(evaluator.run(X, canvas[:, 1:-1]), expected)
        assert (canvas[:, [0, -1]] == 7).all()
        with pytest.raises(ValueError, match=f"NaN at row {rows - 1}, column 0"):
            evaluator.run(np.vstack([X[1:], np.full_like(X[:1], np.nan)]))


def test_a_later_call_is_checked_as_the_first_is(native, rng):
    evaluator, X = RowEvaluator(four_plans(rng)[3]), rng.normal(size=(2, 5))
    expected = evaluator.run(X)
    np.testing.assert_array_equal(evaluator.run(X), expected)
    assert evaluator.run(X.astype(np.float32)).dtype == np.float32
    np.testing.assert_array_equal(evaluator.run(X.astype(">f8")), expected)
    for wrong, message in [
        (X[0], "2-D"),
        (X[:, :4], "4 features"),
        (np.ma.masked_less(X, 0), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluator.run(wrong)


@pytest.mark.parametrize("columns", [1, 7, 21, 22, 23, 24, 48, 101, 200, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_gram_sums(backend, rng, columns, weighted):
    shift, expected = rng.normal(size=columns + 2), 0
    gram = current_backend().gram_sum(columns + 3)
    for rows in (700, 700, 1, 131):
        left, right = rng.normal(size=(rows, columns)), rng.normal(size=(2, rows)).T
        root = rng.uniform(size=rows) if weighted else np.ones(rows)
        gram.add(left, right, shift, root if weighted else None, 3)
        Z = np.column_stack([np.hstack([left, right]) - shift, np.ones(rows)]) * root[:, None]
        expected += Z.T @ Z
    assert_close(gram.total(), expected, 1e-13)


def test_offsets_past_32_bits(rng):
    """Untouched pages cost nothing, so the last rows can lie over 2**31 elements in."""
    canvas = np.empty((35, 2**26), np.float32)
    X = canvas[:, :5]
    X[...] = rng.normal(size=X.shape)
    for evaluator in map(RowEvaluator, four_plans(rng)):
        out = canvas[:, 5 : 5 + evaluator.plan.n_outputs]
        np.testing.assert_array_equal(evaluator.run(X, out), evaluator.run(X.copy()))


@pytest.mark.parametrize("outputs", [1, 3, 17])
def test_each_small_quadratic_is_scored_within_its_rows(native, dtype, outputs):
    rng = np.random.default_rng(0)
    for inputs in range(1, 14):
        X = rng.normal(size=(96 + inputs % 3, inputs))
        model = fc.FeatureRidge(fc.PolynomialFeatures(2), 1.0)
        model.fit(X, rng.normal(size=(len(X), outputs)))
        with fc.use_backend("reference"):
            expected = model.predict(X)
        for order, spare in (("C", 0), ("F", 0), ("C", 1)):
            room = np.full((len(X) + 16, outputs + spare), 7, dtype)
            rows, out = np.array(X, dtype, order=order), room[: len(X), :outputs]
            assert_close(model.predict(rows, out), expected, 1e3 * np.finfo(dtype).eps)
            out[...] = 7
            assert (room == 7).all()
            rows[40, -1] = np.nan
            with pytest.raises(ValueError, match="NaN at row 40"):
                model.predict(rows)


@pytest.mark.parametrize("outputs", range(2, 12))
def test_each_count_of_adjacent_outputs_is_written_in_order(native, dtype, rng, outputs):
    plan, X = random_plan(rng, Linear(3), outputs), rng.normal(size=(96, 3)).astype(dtype)
    room = np.full((len(X) + 16, outputs), 7, dtype)
    result = RowEvaluator(plan).run(X, room[: len(X)])
    assert_close(result, reference.evaluate(plan, X), TOLERANCE[dtype])
    assert (room[len(X) :] == 7).all()


@pytest.mark.parametrize("inputs, degree", [(14, 2), (3, 5)], ids=["long stems", "short stems"])
def test_many_outputs(backend, dtype, rng, inputs, degree):
    plan = random_plan(rng, Polynomial(inputs, degree), 21)
    X = rng.normal(size=(101, inputs)).astype(dtype)
    assert_close(RowEvaluator(plan).run(X), reference.evaluate(plan, X), TOLERANCE[dtype])


@pytest.mark.parametrize("nodes", [256, 257, 600])
@pytest.mark.parametrize("outputs", [0, 1, 5])
def test_many_nodes(backend, dtype, rng, nodes, outputs):
    plan = random_plan(rng, random_elm(rng, 4, nodes), outputs)
    for rows in (1, 7, 131):
        X = rng.normal(size=(rows, 4)).astype(dtype)
        assert_close(RowEvaluator(plan).run(X), reference.evaluate(plan, X), TOLERANCE[dtype])


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_scores_activate_just_as_transforms_do(native, dtype, rng, name):
    """Scores take several vectors at once, and only transforms are held to four ulp above."""
    elm, X = ELM(np.ones((1, 8)), np.zeros(8), name), rng.normal(0, 9, (960, 1)).astype(dtype)
    scored = RowEvaluator(RowPlan(elm, readout=Readout(np.eye(9), np.zeros(9)))).run(X)
    np.testing.assert_array_equal(scored, RowEvaluator(RowPlan(elm)).run(X))
