"""Drawing the network's training samples, and running Adam on them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend
from fastcast.forecast.members.network.inputs import NetworkInputs
from fastcast.forecast.task import Task
from fastcast.plans.network import InputTables, NetworkPlan, Schedule, weight_shapes
from fastcast.series.assembly import extended
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# Five of the kernel's blocks of samples.
BATCH = 240
# Overlapping windows are easy to learn by heart, hence the strong decay and a little dropout.
RATE, WEIGHT_DECAY, DROPOUT = 3e-3, 0.5, 0.03
# The forecast uses a running mean of the weights over about so many steps.
AVERAGED_STEPS = 250
# More samples than this gain nothing. An origin costs more than a step, so it gives several.
MOST_SAMPLES, STEPS_PER_ORIGIN = 100_000, 4
# The oldest row of a series is drawn this often, against the newest; and a fresh row this often.
OLDEST_WEIGHT, FRESH_WEIGHT = 0.2, 2
# Answers are squashed by arcsinh beyond so many scales, so that spikes do not stretch the outputs.
SQUASH = 3.0
# This share of samples comes from a copy of the panel whose level drifts: by this deviation, on a
# log scale, over each of so many stretches of the network's span. A steady history alone would
# teach it that every level reverts.
DRIFTED_SHARE, DRIFT, DRIFT_STRETCHES = 0.15, 0.25, 4
# A prime number of dropout masks, so that no batch repeats them in step with another.
_MASKS = 509
# So many rows of a table are long enough for NumPy to reduce at full speed.
_FOLDED_ROWS = 64
# A long history says all that the static inputs do. To learn what they say of a new series, this
# share of the samples sees only a part of its history, of at least so many rows.
YOUNG_SHARE, YOUNGEST = 0.3, 3
# Errors are judged in a series' own unit, and learned in each window's. So a sample is used in
# proportion to its window's scale: within these limits, and so often at its series' mean scale.
LEAST_USES, MOST_USES, USUAL_USES = 0.6, 6, 2


class TrainingSet(NamedTuple):
    """`usable` lists the samples that have an answer, each as often as it counts."""

    tables: InputTables
    answers: Array
    usable: Array

    def input_range(self) -> Array:
        return np.hstack([_column_range(table) for table, _ in self.tables])


def _column_range(table: Array) -> Array:
    """NumPy reduces narrow rows slowly, so many are first taken as one."""
    whole, columns = len(table) // _FOLDED_ROWS * _FOLDED_ROWS, table.shape[1]
    if whole:
        wide = table[:whole].reshape(whole // _FOLDED_ROWS, _FOLDED_ROWS * columns)
        ends = (each(wide, 0).reshape(_FOLDED_ROWS, columns) for each in (np.min, np.max))
        table = np.vstack([*ends, table[whole:]])
    return np.array([table.min(axis=0), table.max(axis=0)])


def draw_samples(
    inputs: NetworkInputs,
    panel: Panel,
    task: Task,
    count: int,
    rng: np.random.Generator,
    squash: float,
    fresh: Array | None = None,
) -> TrainingSet:
    """Recent origins are drawn more often, and a long series only as the root of its length."""
    horizon, lengths = task.horizon, panel.lengths
    series, age = (
        np.repeat(np.arange(len(lengths)), lengths),
        concatenated_ranges(0 * lengths, lengths),
    )
    length = lengths[series]
    left = length - age
    weight = OLDEST_WEIGHT ** (left / length) / np.sqrt(length) * np.minimum(1, left / horizon)
    # The first rows of a series have too little behind them to be typical.
    weight *= age >= np.clip(length // 3, 1, max(2 * min(task.season, 4 * horizon), 4))
    if fresh is not None:
        weight *= np.where(left < fresh[series] + horizon / 2, FRESH_WEIGHT, 1)
    per = min(STEPS_PER_ORIGIN, horizon)
    n, total = max(1, min(MOST_SAMPLES, count) // per), np.cumsum(weight)
    rows = np.searchsorted(total, (np.arange(n) + rng.random(n)) / n * total[-1]).clip(
        max=len(age) - 1
    )
    targets = rng.integers(0, panel.n_targets, n)
    steps = rng.integers(0, np.minimum(horizon, left[rows])[:, None], (n, per))
    panel, origins = extended(panel, ahead=horizon), rows + series[rows] * horizon
    is_drifted, parts, answers, scales = rng.random(n) < DRIFTED_SHARE, [], [], []
    ages = np.full(n, inputs.span) if panel.static is None else _some_young(inputs.span, n, rng)
    for source, chosen in (panel, ~is_drifted), (_drifted(panel, inputs.span, rng), is_drifted):
        if chosen.any():
            target, origin, step = targets[chosen], origins[chosen], steps[chosen]
            tables, reference, scale = inputs.of(source, target, origin, task, step, ages[chosen])
            actual = source.values[target[:, None], origin[:, None] + step]
            answers.append((actual - reference) / np.where(scale > 0, scale, np.nan))
            parts.append(tables)
            # The scale of a shortened history says how short it is, and not how calm.
            scales.append(np.where(ages[chosen] < inputs.span, np.nan, scale[:, 0]))
    scaled = np.concatenate(answers).ravel()
    squashed = squash * np.arcsinh(np.nan_to_num(scaled).clip(-inputs.limit, inputs.limit) / squash)
    tables = [_stacked(each) for each in zip(*parts, strict=True)]
    owners = (series[rows] * panel.n_targets + targets)[np.argsort(is_drifted, kind="stable")]
    uses = _uses(np.concatenate(scales), owners).repeat(per) + rng.random(len(scaled))
    usable = np.arange(len(scaled)).repeat(uses.astype(np.int64) * ~np.isnan(scaled))
    return TrainingSet(tables, squashed.astype(np.float32), usable)


def _uses(scales: Array, owners: Array) -> Array:
    """For each window. `owners` numbers the series and target that it is of. A window with no
    scale counts as usual."""
    scales = np.nan_to_num(scales)
    totals, counts = (np.bincount(owners, each)[owners] for each in (scales, scales > 0))
    relative = np.divide(scales * counts, totals, out=np.ones(len(scales)), where=scales > 0)
    return np.clip(USUAL_USES * relative, LEAST_USES, MOST_USES)


def _some_young(span: int, count: int, rng: np.random.Generator) -> Array:
    """The rows of history that each sample sees."""
    young = np.exp(rng.uniform(np.log(min(YOUNGEST, span)), np.log(span), count)).astype(np.int64)
    return np.where(rng.random(count) < YOUNG_SHARE, young, span)


def _drifted(panel: Panel, span: int, rng: np.random.Generator) -> Panel:
    knots = np.arange(panel.n_rows) * DRIFT_STRETCHES / span
    path = rng.normal(0, DRIFT, int(knots[-1]) + 2)
    values = panel.values.copy()
    values[: panel.n_targets] *= np.exp(np.interp(knots, np.arange(len(path)), path))
    return replace(panel, values=values)


def _stacked(parts: tuple[tuple[Array, Array], ...]) -> tuple[Array, Array]:
    """Tables of the same inputs, each with its samples' rows, as one."""
    tables, indices = zip(*parts, strict=True)
    firsts = np.cumsum([0, *map(len, tables[:-1])])
    return np.vstack(tables), np.concatenate(list(map(np.add, indices, firsts)))


def run_adam(
    plan: NetworkPlan,
    optimizer: Array,
    done: int,
    steps: int,
    data: TrainingSet,
    rng: np.random.Generator,
) -> tuple[NetworkPlan, Array]:
    """Goes on for `steps` after `done` steps. `optimizer` is the first three rows of the state."""
    epochs = -(-steps * BATCH // len(data.usable))
    order = rng.permuted(np.tile(data.usable, (epochs, 1)), axis=1).ravel()[: steps * BATCH]
    # The output's bias and the linear skip are not decayed.
    sizes = [
        math.prod(shape)
        for shape in weight_shapes(plan.input_rows.shape[1], plan.width, plan.depth)
    ]
    decay = np.repeat(np.array([WEIGHT_DECAY, 0], np.float32), [sum(sizes[:-2]), sum(sizes[-2:])])
    keep = (rng.random((_MASKS, plan.width), np.float32) >= DROPOUT) / np.float32(1 - DROPOUT)
    t = done + np.arange(1, steps + 1)
    averaging = np.maximum(1 / AVERAGED_STEPS, 5 / (t + 5))
    schedule = Schedule(order.reshape(steps, BATCH), t, averaging, decay, keep)
    debiased = np.sqrt(1 - (1 - schedule.variance_rate) ** t) / (
        1 - (1 - schedule.momentum_rate) ** t
    )
    start = np.vstack([optimizer, plan.weights])
    state = current_backend().windows.train_network(
        plan, start, data.tables, data.answers, schedule._replace(rate=RATE * debiased)
    )
    return replace(plan, weights=state[3].copy()), state[:3]
