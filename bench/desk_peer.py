"""Daily bids on mlforecast with LightGBM, as a capable user would make them.

Every lag reaches back two days, so one model gives all of tomorrow at once, with no recursion. It
learns from the weather as it was forecast the morning before, and is fitted again every month.
"""

import lightgbm
import numpy as np
import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean

_DAY = 48
_LEAVES = (15, 63)
LABEL = f"mlforecast with LightGBM ({_LEAVES[0]} or {_LEAVES[1]} leaves, trees by early stopping)"
_OPTIONS = {"objective": "huber", "alpha": 0.05, "learning_rate": 0.05, "verbose": -1}
_OPTIONS |= {"colsample_bytree": 0.7, "min_child_samples": 50, "random_state": 0}


def bids(
    load: pd.DataFrame, weather: pd.DataFrame, zone: str, start: str, threads: int
) -> pd.Series:
    """For each half hour on the local clock from `start` on, the bid made at 10:00 the day before
    from the load up to midnight. The size of the model is chosen on the year before `start`."""
    rows = _features(load, weather, zone)
    X, y = rows.drop(columns=["y", "level"]), rows["y"] - rows["level"]
    start, two_days = pd.Timestamp(start), pd.Timedelta("2D")
    is_early = X.index < start - pd.Timedelta("365D")
    is_held = ~is_early & (X.index < start - two_days)
    options, trials = _OPTIONS | {"num_threads": threads}, []
    for leaves in _LEAVES:
        model = lightgbm.train(
            options | {"num_leaves": leaves, "metric": "l1"},
            lightgbm.Dataset(X[is_early], y[is_early]),
            3000,
            valid_sets=[lightgbm.Dataset(X[is_held], y[is_held])],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        trials.append((model.best_score["valid_0"]["l1"], leaves, model.best_iteration))
    (_, leaves, trees), parts = min(trials), []
    for first, month in X[X.index >= start].groupby(pd.Grouper(freq="MS")):
        has_arrived = X.index < first - pd.Timedelta("1D")
        data = lightgbm.Dataset(X[has_arrived], y[has_arrived])
        model = lightgbm.train(options | {"num_leaves": leaves}, data, trees)
        parts.append(np.exp(rows["level"][month.index] + model.predict(month)))
    return pd.concat(parts)


def _features(load: pd.DataFrame, weather: pd.DataFrame, zone: str) -> pd.DataFrame:
    def on_clock(times: pd.Series) -> pd.Series:
        return times.dt.tz_convert(zone).dt.tz_localize(None)

    by_clock = load.groupby(on_clock(load["Time"]))[["Demand", "Holiday"]].first().astype(float)
    by_clock = by_clock.asfreq("30min").interpolate()
    y, holiday, times = np.log(by_clock["Demand"]), by_clock["Holiday"], by_clock.index
    runs = weather.assign(Time=on_clock(weather["Time"]), run=on_clock(weather["run"]))

    def published(days_before: int) -> pd.Series:
        by = runs["Time"].dt.normalize() + pd.Timedelta(hours=10 - 24 * days_before)
        newest = runs[runs["run"] <= by].sort_values("run").groupby("Time")["Temperature"].last()
        return newest.reindex(times).interpolate(limit_direction="both")

    def at_cutoff(values: pd.Series) -> pd.Series:
        last = times.normalize() - pd.Timedelta("1D") - pd.Timedelta("30min")
        return pd.Series(values.reindex(last).to_numpy(), times)

    ahead, today, past = map(published, (1, 0, -1))
    level, days = at_cutoff(y.rolling(7 * _DAY).mean()), ahead.groupby(times.normalize())
    columns = {"y": y, "level": level, "temperature": ahead, "holiday": holiday}
    columns |= {f"temperature_{span}": ahead.ewm(span=span).mean() for span in (6, 24, 96)}
    columns |= {f"day_{how}": days.transform(how) for how in ("min", "mean", "max")}
    columns |= {"today": today.shift(_DAY), "holiday_today": holiday.shift(_DAY)}
    for lag in (2, 7):
        columns[f"temperature_lag{lag}"] = past.shift(lag * _DAY)
        columns[f"holiday_lag{lag}"] = holiday.shift(lag * _DAY)
    for rows in (1, 8, _DAY):
        columns[f"latest_{rows}"] = at_cutoff(y.rolling(rows).mean()) - level
        columns[f"weekly_change_{rows}"] = at_cutoff(y.diff(7 * _DAY).rolling(rows).mean())
    lags = MLForecast(
        [],
        "30min",
        lags=[days * _DAY for days in (2, 3, 4, 7, 14)],
        lag_transforms={
            2 * _DAY: [RollingMean(_DAY), SeasonalRollingMean(_DAY, 7)],
            7 * _DAY: [SeasonalRollingMean(7 * _DAY, 3)],
        },
        date_features=["hour", "minute", "dayofweek", "dayofyear"],
    )
    table = pd.DataFrame(columns).rename_axis("ds").reset_index().assign(unique_id=0)
    rows = lags.preprocess(table, static_features=[]).drop(columns="unique_id").set_index("ds")
    of_load = list(lags.ts.transforms)
    rows[of_load] = rows[of_load].sub(rows["level"], axis=0)
    return rows
