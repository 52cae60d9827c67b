"""The LightGBM forecaster that the accuracy cases race: one direct model for every step."""

import time

import lightgbm
import numpy as np
import pandas as pd

_LEAVES = (31, 127)


def origin_stride(horizon: int) -> int:
    """Neighbouring origins share most of their targets. An odd stride reaches more times of day."""
    return horizon // 7 | 1


def lightgbm_label(horizon: int) -> str:
    """Says all that is tuned, and on which rows."""
    stride = origin_stride(horizon)
    origins = "every origin" if stride == 1 else f"one origin in {stride}"
    leaves = " or ".join(map(str, _LEAVES))
    return f"LightGBM ({leaves} leaves, trees by early stopping, trained on {origins})"


def _features(y, known, local, origins, horizon, season, lookback):
    """A row for each origin and step: recent and seasonal lags, weather and calendar."""
    origin, step = np.repeat(origins, horizon), np.tile(np.arange(horizon), len(origins))
    target = origin + step
    level = pd.Series(y).rolling(season).mean().to_numpy()[origin - 1]
    columns = [step, level, *(y[origin - lag] - level for lag in (1, 2, 3, 4, 6, 12))]
    for days in (day for day in (1, 2, 3, 7, 14) if day * season <= lookback):
        columns += [y[target - days * season] - level]
        columns += [y[origin - 1] - y[origin - 1 - days * season]] * (days * season < lookback)
        columns += [values[target] - values[target - days * season] for values in known.T]
    for values in known.T:
        columns += [values[target], values[origin - 1]]
        for span in (season // 8, season):
            columns.append(pd.Series(values).ewm(span=span).mean().to_numpy()[target])
    at = local[target]
    columns += [at.hour * 60 + at.minute, at.dayofweek, at.dayofyear]
    return np.column_stack(columns).astype(np.float32), y[target] - level, level


def backtest_lightgbm(load, known, local, horizon, season, lookback):
    """MAPE over the last fifth, the seconds of the final fit, and those of the tuning.

    Size and number of trees are chosen on the last quarter of the training rows.
    """
    y, n = np.log(load), len(load)
    start, stride = int(0.8 * n), origin_stride(horizon)

    def rows(first, last, every):
        origins = np.arange(first, last - horizon + 1, every)
        return _features(y, known, local, origins, horizon, season, lookback)

    options = {"objective": "huber", "alpha": 0.05, "learning_rate": 0.05, "verbose": -1}
    options |= {"feature_fraction": 0.7, "min_data_in_leaf": 50, "seed": 0}
    tuning_began = time.perf_counter()
    inner, trials = int(0.75 * start), []
    for leaves in _LEAVES:
        model = lightgbm.train(
            options | {"num_leaves": leaves, "metric": "l1"},
            lightgbm.Dataset(*rows(lookback, inner, stride)[:2]),
            3000,
            valid_sets=[lightgbm.Dataset(*rows(inner, start, stride)[:2])],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        trials.append((model.best_score["valid_0"]["l1"], leaves, model.best_iteration))
    _, leaves, trees = min(trials)
    began = time.perf_counter()
    data = lightgbm.Dataset(*rows(lookback, start, stride)[:2])
    model = lightgbm.train(options | {"num_leaves": leaves}, data, trees)
    seconds = time.perf_counter() - began
    X, actual, _ = rows(start, n, horizon)
    return 100 * np.abs(np.exp(model.predict(X) - actual) - 1).mean(), seconds, began - tuning_began
