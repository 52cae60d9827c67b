"""The forecasting kernels: the reference against hand-computed values, and all against it."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcast.backends import current_backend
from fastcast.backends.reference import ReferenceBackend
from fastcast.plans.network import OUTPUTS, NetworkPlan, Schedule, weight_shapes
from fastcast.plans.theta import ThetaPlan
from fastcast.plans.windows import MOST_SORTED, PanelWindows, Statistic, Summary, WindowScaling
from tests.support import assert_close

REFERENCE = ReferenceBackend.windows
NAN = np.nan
LEVELS = np.linspace(0.02, 0.98, OUTPUTS, dtype=np.float32)
# On both sides of each vector's width, and of the kernels' tiles of 48 and 64 samples.
COUNTS = (1, 2, 3, 7, 8, 9, 17, 49, 65)


@pytest.fixture
def kernels(backend):
    return current_backend().windows


def make_windows(values, origins, *, starts=0, targets=0, past_channels=1, horizon=1, steps=None):
    """By default, each window has a sample for every step of the horizon."""
    origins = np.atleast_1d(origins).astype(np.int64)
    return PanelWindows(
        values=np.atleast_2d(np.asarray(values, np.float64)),
        past_channels=past_channels,
        horizon=horizon,
        targets=np.zeros_like(origins) + targets,
        starts=np.zeros_like(origins) + starts,
        origins=origins,
        steps=np.tile(np.arange(horizon), (len(origins), 1)) if steps is None else steps,
    )


def subset(windows, chosen, values=None):
    return make_windows(
        windows.values if values is None else values,
        windows.origins[chosen],
        starts=windows.starts[chosen],
        targets=windows.targets[chosen],
        past_channels=windows.past_channels,
        horizon=windows.horizon,
        steps=windows.steps[chosen],
    )


def random_windows(rng, count, season=7):
    """Channels 0 and 1 are targets, 2 is observed and 3 known. Only channel 0 is positive."""
    rows, horizon = rng.integers(150, 250), int(rng.choice([1, 3, 8, 13]))
    wave = 3 * np.sin(2 * np.pi * np.arange(rows) / season)
    values = wave + rng.normal(size=(4, rows)) + 0.3 * rng.normal(size=(4, rows)).cumsum(axis=1)
    values[0] += 1 - values[0].min()
    values[1:][rng.random((3, rows)) < 0.15] = 0
    values[rng.random(values.shape) < rng.choice([0, 0.05, 0.5])] = NAN
    values[:, 60 : 60 + rng.choice([0, 30])] = NAN
    origins = rng.integers(rows - horizon + 1, size=count)
    # The edges of the panel are where a kernel could read outside it.
    origins[0], origins[1:2] = rows - horizon, 0
    lengths = rng.choice([0, 1, 2, 5, 20, 70, rows, rows], count)
    steps = rng.integers(horizon, size=(count, rng.choice([1, 3, 5])))
    return make_windows(
        values,
        origins,
        starts=np.maximum(origins - lengths, 0),
        targets=rng.integers(2, size=count),
        past_channels=3,
        horizon=horizon,
        steps=steps if rng.random() < 0.7 else np.broadcast_to(steps[0], steps.shape),
    )


def random_table(rng, count):
    """Each summary differs from the one before in few fields, since kernels reuse what they can."""
    choices = {
        "statistic": list(Statistic),
        "channel": [-1, 0, 2, 3],
        "period": [0, 1, 2, 7, 12],
        "offset": [-30, -7, -1, 0, 2],
        "count": [1, 2, 3, 7, 8, 9, 16, 37, 300],
        "stride": [1, 1, 2, 7],
    }
    fields, table = {name: rng.choice(each) for name, each in choices.items()}, []
    for _ in range(count):
        for name in ["statistic", *rng.choice(list(choices), 2)]:
            fields[name] = rng.choice(choices[name])
        summary = Summary(**fields)
        if summary.statistic >= Statistic.MEDIAN:
            summary = summary._replace(count=min(summary.count, MOST_SORTED))
        if summary.statistic == Statistic.CHANGE:
            summary = summary._replace(lag=rng.choice([1, 7, 40]))
        table.append(summary)
    return np.array(table, np.int64)


def random_scaling(rng, windows, table):
    shape = len(windows.origins), len(table)
    relative = int(rng.integers(1, len(table) + 1))
    return WindowScaling(rng.normal(size=shape), rng.uniform(0, 2, shape), relative, 4.0)


def statistics(kernels, windows, *summaries):
    return kernels.statistics(windows, np.array(summaries, np.int64))


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        (Summary(Statistic.MEAN), 8),
        (Summary(Statistic.MEAN, count=4), (8 + 0 + 3) / 3),
        (Summary(Statistic.MEAN, count=3, stride=2), (8 + 1) / 2),
        (Summary(Statistic.MEAN, count=20), (8 + 0 + 3 + 1) / 4),
        (Summary(Statistic.MEAN, offset=-3), NAN),
        (Summary(Statistic.MEAN, offset=-6), NAN),
        (Summary(Statistic.MEAN, offset=0), NAN),
        (Summary(Statistic.CHANGE, count=9, lag=1), (8 + 2) / 2),
        (Summary(Statistic.CHANGE, count=9, lag=3), (5 + 1) / 2),
        (Summary(Statistic.ZEROS, count=5), 1 / 4),
        (Summary(Statistic.PRESENT, count=10), 4 / 10),
        (Summary(Statistic.MEDIAN, count=4), 3),
        (Summary(Statistic.MEDIAN, count=8), (1 + 3) / 2),
        (Summary(Statistic.MEDIAN, offset=-3), NAN),
        (Summary(Statistic.LOW, count=8), 0),
        (Summary(Statistic.HIGH, offset=-2, count=8), 3),
    ],
)
def test_statistics_by_hand(kernels, summary, expected):
    windows = make_windows([99, 1, 3, NAN, 0, 8, 99], 6, starts=1)
    assert_allclose(statistics(kernels, windows, summary), [[expected]], rtol=1e-15)


@pytest.mark.parametrize("statistic", [each for each in Statistic if each != Statistic.CHANGE])
@pytest.mark.parametrize("stride", [1, 2])
def test_only_a_change_reads_the_lag(kernels, statistic, stride):
    """The summaries reach the start of their window, where a lag would cost them rows."""
    windows = make_windows(np.arange(14.0) ** 2 % 9, 12, past_channels=0)
    for count in [MOST_SORTED] + [MOST_SORTED + 1, 37] * (statistic < Statistic.MEDIAN):
        plain = Summary(statistic, count=count, stride=stride)
        found = statistics(kernels, windows, plain._replace(lag=7))
        assert_allclose(found, statistics(REFERENCE, windows, plain), rtol=1e-14, equal_nan=False)


def test_anchors_and_known_channels_by_hand(kernels):
    windows = make_windows([np.arange(10), np.arange(10) * 10], 5, horizon=4)
    found = statistics(
        kernels,
        windows,
        Summary(Statistic.MEAN, period=3, offset=0),
        Summary(Statistic.MEAN, period=1, offset=-2),
        Summary(Statistic.MEAN, channel=1, period=1, offset=1),
        Summary(Statistic.CONTRAST, channel=1, count=2),
    )
    expected = [[2, 3, 4, 2], [3, 4, NAN, NAN], [60, 70, 80, NAN], [15, 25, 35, 45]]
    assert_array_equal(found.T, expected)


def test_scaled_statistics_by_hand(kernels):
    """The second window has no last value, so its first center is its reference."""
    windows = make_windows([1, 4, 6, NAN, 0], [3, 4])
    table = np.array([Summary(Statistic.MEAN, offset=at) for at in (-1, -2, -2, -3, -9)], np.int64)
    center, gain = np.tile([[5.0, 77, 3, 30, 1], [2, 0.5, 1, 1, 1]], (2, 1, 1)).swapaxes(0, 1)
    inputs, references = kernels.scaled_statistics(
        windows, table, WindowScaling(center, gain, 2, 9)
    )
    assert inputs.dtype == np.float32
    assert_array_equal(references, [6, 5])
    assert_array_equal(inputs, [[-2, -1, 1, -9, 0], [0, 0.5, 3, -9, 0]])


@pytest.mark.parametrize("count", COUNTS)
def test_statistics_match_the_reference(kernels, count):
    rng = np.random.default_rng(count)
    for summaries in (1, 9, 61):
        windows, table = random_windows(rng, count), random_table(rng, summaries)
        found, expected = (each.statistics(windows, table) for each in (kernels, REFERENCE))
        assert_allclose(found, expected, rtol=0, atol=1e-12, strict=True)
        scaling = random_scaling(rng, windows, table)
        found, expected = (
            each.scaled_statistics(windows, table, scaling) for each in (kernels, REFERENCE)
        )
        assert_allclose(found[0], expected[0], rtol=0, atol=1e-6, equal_nan=False, strict=True)
        assert_allclose(found[1], expected[1], rtol=0, atol=1e-12, equal_nan=False, strict=True)


def test_a_repeated_summary_has_its_own_statistic(kernels, rng):
    first = Summary(Statistic.CHANGE, count=30, lag=1)
    others = [first._replace(**{name: 2}) for name in Summary._fields]
    windows, summaries = random_windows(rng, 70), [first, *others, first, *others]
    found, expected = (statistics(each, windows, *summaries) for each in (kernels, REFERENCE))
    assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_theta_by_hand(kernels):
    """The slope is 2, so the drift is 1. The errors are 1 and 1.5, and the levels 1, 2.5, 4.25."""
    plan = ThetaPlan(1, 10, 1, alphas=(0.5,), variance_fade=0.5)
    mean, deviation = kernels.theta(plan, make_windows([1, 3, 5, 0, 0], 3, horizon=2))
    variance = (0.5 * 1**2 + 1.5**2) / 1.5
    assert_allclose(mean, [[5.25, 6.25]], rtol=1e-14)
    assert_allclose(deviation**2, [[variance, 1.25 * variance]], rtol=1e-14)


def test_theta_sees_no_drift_in_too_few_values(kernels):
    plan, values = ThetaPlan(1, 10, 1, alphas=(1.0,), fewest_sloped=4), [1, 3, 5, 7, 0, 0]
    assert_allclose(kernels.theta(plan, make_windows(values, 3, horizon=2))[0], [[5, 5]])
    assert_allclose(kernels.theta(plan, make_windows(values, 4, horizon=2))[0], [[8, 9]])


def test_theta_takes_the_rate_with_the_least_error(kernels):
    plan = ThetaPlan(1, 20, 1, alphas=(0.1, 1.0), drift_share=0)
    windows = make_windows([[*range(8), 0], [*[1, -1] * 4, 0]], [8, 8], targets=np.arange(2))
    assert_allclose(kernels.theta(plan, windows)[0], [[7], [0]], atol=1e-14)


@pytest.mark.parametrize("pattern", [[3, 9, 6], [3, 9, 6, 2], [-3, 9, 0, 2]])
def test_theta_continues_an_exact_season(kernels, pattern):
    season, values = len(pattern), np.tile(pattern, 9)
    windows = make_windows(values, 22, starts=1, horizon=5)
    mean, deviation = kernels.theta(ThetaPlan(season, 100, season), windows)
    assert_allclose(mean, [values[22:27]], atol=1e-12)
    assert_allclose(deviation, 0, atol=1e-12)


@pytest.mark.parametrize("season", [3, 4])
def test_theta_continues_a_constant(kernels, season):
    """Sums of 0.1 are rounded, so that a variance of zero can come out below it."""
    windows = make_windows(np.full(102, 0.1), np.arange(1, 101), horizon=2)
    mean, deviation = kernels.theta(ThetaPlan(season, 100, season), windows)
    assert_allclose(mean, 0.1, rtol=1e-12)
    # The shortest windows have too few errors to tell a deviation.
    assert_allclose(deviation[2:], 0, atol=1e-12)


def test_theta_needs_one_value_within_its_span(kernels):
    windows = make_windows([7, NAN, NAN, NAN, 0], [0, 1, 3, 4])
    assert_array_equal(kernels.theta(ThetaPlan(2, 3, 2), windows)[0].ravel(), [NAN, 7, 7, NAN])


@pytest.mark.parametrize("season", [1, 2, 3, 4, 7, 12, 24])
def test_theta_matches_the_reference(kernels, season):
    rng = np.random.default_rng(season)
    for count, span in zip((1, 9, 17), (300, season + 1, 5 * season + 3), strict=True):
        plan = ThetaPlan(season, span, int(rng.integers(season // 2, season) + 1))
        windows = random_windows(rng, count, season)
        found, expected = (np.array(each.theta(plan, windows)) for each in (kernels, REFERENCE))
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9, strict=True)


def window_results(kernels, windows, table, scaling):
    """A row for each window, of all that the three kernels give."""
    results = (
        kernels.statistics(windows, table),
        *kernels.scaled_statistics(windows, table, scaling),
        *kernels.theta(ThetaPlan(4, 50, 3), windows),
    )
    return np.hstack([each.reshape(len(windows.origins), -1) for each in results])


@pytest.mark.parametrize("seed", range(2))
def test_a_window_depends_on_neither_hidden_rows_nor_its_neighbours(kernels, seed):
    rng = np.random.default_rng(seed)
    windows, table = random_windows(rng, 11, season=4), random_table(rng, 30)
    scaling = random_scaling(rng, windows, table)
    together = window_results(kernels, windows, table, scaling)
    for at, (start, origin) in enumerate(zip(windows.starts, windows.origins, strict=True)):
        own = scaling._replace(center=scaling.center[[at]], gain=scaling.gain[[at]])
        alone = window_results(kernels, subset(windows, [at]), table, own)
        assert_allclose(alone[0], together[at], rtol=1e-12, atol=1e-12)
        values = windows.values.copy()
        values[:, :start] = values[:, origin + windows.horizon :] = -1e9
        values[: windows.past_channels, origin:] = -1e9
        assert_array_equal(
            window_results(kernels, subset(windows, [at], values), table, own), alone
        )


def random_network(rng, samples, columns=(5, 17, 1), width=16, depth=2):
    tables = [
        (rng.normal(size=(9 + n, n)).astype(np.float32), rng.integers(9 + n, size=samples))
        for n in columns
    ]
    inputs = sum(columns)
    input_rows = rng.uniform([[-2], [1], [-0.3], [0.5]], [[-1], [2], [0.3], [1.5]], (4, inputs))
    shapes = weight_shapes(inputs, width, depth)
    weights = np.concatenate([rng.normal(0, each[0] ** -0.5, np.prod(each)) for each in shapes])
    return NetworkPlan(width, depth, LEVELS, *map(np.float32, (input_rows, weights))), tables


def make_schedule(plan, order, keep=None, rate=0.01, averaging=0.3, decay=0.1, **rates):
    return Schedule(
        order,
        np.full(len(order), rate, np.float32),
        np.full(len(order), averaging, np.float32),
        np.full(len(plan.weights), decay, np.float32),
        np.ones((1, plan.width), np.float32) if keep is None else keep,
        **rates,
    )


def fresh_state(plan):
    return np.stack([plan.weights, 0 * plan.weights, 0 * plan.weights + 1e-4, plan.weights])


def tiny_network():
    """The input is x = (clip(raw, -4, 4) - 1) / 2, and output k is k * relu(2x + 1) + 3 - x."""
    first, bias, last = np.zeros((1, 16)), np.zeros(16), np.zeros((16, OUTPUTS))
    first[0, 0], bias[0], last[0] = 2, 1, np.arange(OUTPUTS)[::-1]
    weights = np.concatenate([first[0], bias, last.ravel(), np.full(OUTPUTS, 3), [-1]])
    plan = NetworkPlan(16, 1, LEVELS, np.float32([[-4], [4], [1], [0.5]]), np.float32(weights))
    return plan, [(np.float32([[-3], [3], [100]]), np.array([1, 0, 2]))]


def test_network_by_hand(kernels):
    k = np.arange(OUTPUTS)
    assert_array_equal(
        kernels.network_quantiles(*tiny_network()), [3 * k + 2, 0 * k + 5, 4 * k + 1.5]
    )


def test_a_step_of_adam_by_hand(kernels):
    """The answer is below every output, so the slope by each last bias is 1 - its level."""
    plan, tables = tiny_network()
    schedule = make_schedule(plan, np.array([[0]]), momentum_rate=0.5, variance_rate=0.25)
    start = fresh_state(plan)
    start[1], start[2] = 0.2, 0.4
    state = kernels.train_network(plan, start, tables, np.zeros(3, np.float32), schedule)
    momentum, variance = 0.1 + 0.5 * (1 - LEVELS), 0.3 + 0.25 * (1 - LEVELS) ** 2
    change = -0.01 * (momentum / np.sqrt(variance) + 0.1 * 3)
    expected = [3 + change, momentum, variance, 3 + 0.3 * change]
    assert_allclose(state[:, -1 - OUTPUTS : -1], expected, rtol=1e-6)


SHAPES = [((1,), 16, 1), ((5, 17, 1), 16, 3), ((16, 32), 48, 2), ((3, 60), 64, 2), ((7,), 80, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_network_matches_the_reference(kernels, shape, rng):
    for samples in (0, *COUNTS, 131):
        plan, tables = random_network(rng, samples, *shape)
        found = kernels.network_quantiles(plan, tables)
        assert_close(found, REFERENCE.network_quantiles(plan, tables), 2e-6)
        assert (np.diff(found) >= 0).all()


def test_a_samples_quantiles_do_not_depend_on_its_neighbours(kernels, rng):
    plan, tables = random_network(rng, 101)
    together = kernels.network_quantiles(plan, tables)
    for chosen in ([0], [100], rng.permutation(101)[:51]):
        some = [(table, index[chosen]) for table, index in tables]
        assert_close(kernels.network_quantiles(plan, some), together[chosen], 2e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_training_matches_the_reference(kernels, shape, rng):
    for batch, dropout in ((1, 0), (7, 0.2), (48, 0), (101, 0.2)):
        plan, tables = random_network(rng, 60, *shape)
        keep = np.float32((rng.random((13, plan.width)) >= dropout) / (1 - dropout))
        schedule = make_schedule(plan, rng.integers(60, size=(4, batch)), keep)
        schedule = schedule._replace(
            **{
                name: np.float32(each * rng.uniform(0.5, 1, len(each)))
                for name, each in schedule._asdict().items()
                if name in ("rate", "averaging", "decay")
            }
        )
        start, answers = fresh_state(plan), np.float32(rng.normal(size=60))
        found, expected = (
            each.train_network(plan, start, tables, answers, schedule)
            for each in (kernels, REFERENCE)
        )
        assert_array_equal(start, fresh_state(plan))
        for row, expected_row in zip(found, expected, strict=True):
            assert_close(row, expected_row, 2e-5)


@pytest.mark.parametrize("depth", [1, 3])
def test_gradients_match_finite_differences(kernels, depth, rng):
    plan, tables = random_network(rng, 53, (3, 2), depth=depth)
    # Outputs this far apart never cross, so sorting leaves each with its own level.
    biases = slice(-5 - OUTPUTS, -5)
    weights = plan.weights.copy()
    weights[biases] = 20 * np.arange(OUTPUTS)
    plan, answers = replace(plan, weights=weights), np.float32(rng.uniform(0, 300, 53))

    def loss(weights):
        """In float64, which the reference keeps to when its weights are."""
        error = answers[:, None] - REFERENCE.network_quantiles(
            replace(plan, weights=weights), tables
        )
        return (error * (np.float64(LEVELS) - (error < 0))).sum(axis=1).mean()

    # At a rate of one, the momentum is the gradient.
    schedule = make_schedule(plan, np.arange(53)[None], momentum_rate=1.0)
    gradient = kernels.train_network(plan, fresh_state(plan), tables, answers, schedule)[1]
    sizes = [np.prod(shape) for shape in weight_shapes(5, 16, depth)]
    for layer in np.split(np.arange(len(weights)), np.cumsum(sizes)[:-1]):
        chosen, slopes = rng.permutation(layer)[:8], []
        for at in chosen:
            nudge = 1e-6 * (np.arange(len(weights)) == at)
            slopes.append((loss(weights + nudge) - loss(weights - nudge)) / 2e-6)
        assert_allclose(gradient[chosen], slopes, rtol=1e-4, atol=2e-6)


# Callers check their arguments, so only native code, which could crash, must check them again.


@pytest.mark.parametrize(
    "changes",
    [
        {"origins": 9},
        {"origins": -1},
        {"starts": -1},
        {"starts": 6},
        {"targets": 2},
        {"targets": -1},
        {"horizon": 6},
        {"steps": np.zeros((2, 1), np.int64)},
        {"steps": np.zeros((1, 0), np.int64)},
    ],
)
def test_a_window_outside_the_panel_is_refused(native, changes):
    kernels = current_backend().windows
    windows = make_windows(np.ones((2, 10)), **{"origins": 5, "horizon": 2} | changes)
    table = np.array([Summary(Statistic.MEAN)], np.int64)
    with pytest.raises(ValueError, match="window"):
        kernels.statistics(windows, table)
    with pytest.raises(ValueError, match="window"):
        kernels.scaled_statistics(windows, table, WindowScaling(*np.ones((2, 1, 1)), 1, 1.0))
    with pytest.raises(ValueError, match="window"):
        kernels.theta(ThetaPlan(2, 8, 2), windows)


@pytest.mark.parametrize(
    "summary",
    [
        Summary(Statistic.MEAN, channel=2),
        Summary(Statistic.MEAN, count=0),
        Summary(Statistic.MEAN, stride=0),
        Summary(Statistic.MEAN, period=-1),
        Summary(Statistic.CHANGE, lag=-1),
        Summary(Statistic.MEDIAN, count=MOST_SORTED + 1),
    ],
)
def test_an_impossible_summary_is_refused(native, summary):
    with pytest.raises(ValueError, match="summary"):
        statistics(current_backend().windows, make_windows(np.ones((2, 10)), 5), summary)


@pytest.mark.parametrize(("columns", "relative"), [(2, 1), (1, 0), (1, 2)])
def test_a_scaling_of_another_shape_is_refused(native, columns, relative):
    table = np.array([Summary(Statistic.MEAN)], np.int64)
    scaling = WindowScaling(*np.ones((2, 1, columns)), relative, 1.0)
    with pytest.raises(ValueError, match="scaling"):
        current_backend().windows.scaled_statistics(make_windows(np.ones(10), 5), table, scaling)


def test_bad_samples_and_schedules_are_refused(native):
    kernels, (plan, tables) = current_backend().windows, tiny_network()
    ((table, index),) = tables
    good = make_schedule(plan, np.array([[0, 2]]))

    def train(tables=tables, schedule=good, start=None, answers=3):
        start = fresh_state(plan) if start is None else start
        return kernels.train_network(plan, start, tables, np.zeros(answers, np.float32), schedule)

    assert np.isfinite(train()).all()
    for bad in ([(table, index + 1)], [(table, index - 1)], [(table.repeat(2, 1), index)], []):
        with pytest.raises(ValueError, match=r"input|network"):
            kernels.network_quantiles(plan, bad)
        with pytest.raises(ValueError, match=r"input|network"):
            train(bad)
    for changes in (
        {"order": good.order + 1},
        {"order": good.order - 1},
        {"rate": good.rate[:0]},
        {"decay": good.decay[1:]},
        {"keep": good.keep[:0]},
        {"keep": good.keep[:, 1:]},
    ):
        with pytest.raises(ValueError, match=r"schedule|shape"):
            train(schedule=good._replace(**changes))
    with pytest.raises(ValueError, match="schedule"):
        train(answers=2)
    with pytest.raises(ValueError, match="weights"):
        train(start=fresh_state(plan)[:, 1:])


def test_a_profile_by_hand():
    values = np.array([1, 3, 3, 3, NAN, 0, 9, 0, NAN, NAN])
    expected = [[0, 9, 9, 20, 3, 2, 2, 2], [np.inf, -np.inf, 0, 0, 0, 0, 0, 0]]
    assert_array_equal(REFERENCE.profiles(values, np.array([0, 8, 10]), 1), expected)


@pytest.mark.parametrize("season", [1, 2, 7, 24, 500])
def test_profiles_match_the_reference(kernels, season, rng):
    bounds = np.cumsum([0, *COUNTS, *rng.integers(1, 90, 40)])
    values = rng.normal(2, 1, bounds[-1]).round(0)
    values[rng.random(len(values)) < 0.05] = NAN
    expected = REFERENCE.profiles(values, bounds, season)
    assert_allclose(kernels.profiles(values, bounds, season), expected, rtol=1e-12)


@pytest.mark.parametrize("steps", [1, 5, 24, 100])
def test_samples_that_share_their_first_inputs_get_the_same_quantiles_alone(native, steps, rng):
    kernels, (plan, tables) = current_backend().windows, random_network(rng, 131, (19, 6, 3))
    tables[0] = tables[0][0], np.arange(131) // steps % 28
    found = kernels.network_quantiles(plan, tables)
    assert_close(found, REFERENCE.network_quantiles(plan, tables), 2e-6)
    for at in (0, 47, 48, 130):
        alone = kernels.network_quantiles(plan, [(table, index[[at]]) for table, index in tables])
        assert_array_equal(alone[0], found[at])
