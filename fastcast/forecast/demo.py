"""A made-up grid, for trying things without data."""

import numpy as np
import pandas as pd

from fastcast.support.checks import Array

_HOLIDAYS = (101, 501, 815, 1101, 1225, 1226)
# A weather model starts every so many hours, is published so many later, and reaches so far.
_RUN_EVERY, _RUN_TAKES, _RUN_REACHES = 12, 5, 72
# Its error is the stated one at this lead in hours, and is alike over about so many hours.
_DAY_AHEAD, _ERROR_LASTS = 36, 12


def demo_table(days: int = 730, seed: int = 0, country: str | None = None) -> pd.DataFrame:
    """Hourly `time`, `load` in MW, `temperature` and `holiday`, by the clocks of central Europe.

    Load follows the working day, heats below 14 °C and cools above 21 °C with a delay, grows
    slowly, and has persistent noise. The holidays are those of `country`, or six fixed dates.
    """
    rng = np.random.default_rng(seed)
    time = pd.date_range("2022-01-01", periods=24 * days, freq="h", tz="Europe/Berlin")
    hour, season = time.hour.to_numpy(), 2 * np.pi * (time.day_of_year.to_numpy() - 20) / 365

    def wander(hours: float) -> Array:
        shocks = pd.Series(rng.normal(size=len(time) + 500))
        return shocks.ewm(alpha=1 / hours).mean().to_numpy()[500:] * np.sqrt(2 * hours)

    def peak(at: float, width: float) -> Array:
        return np.exp(-(((hour - at) / width) ** 2))

    temperature = 11 - 10 * np.cos(season) + 4 * np.cos((hour - 15) * np.pi / 12) + 4 * wander(70)
    felt = pd.Series(temperature).ewm(span=12).mean().to_numpy()
    holiday = np.isin(time.month * 100 + time.day, _HOLIDAYS)
    if country:
        from holidays import country_holidays

        holiday = pd.Index(time.date).isin(country_holidays(country, years=set(time.year)))
    working = np.where(
        holiday | (time.day_of_week == 6), 0, np.where(time.day_of_week == 5, 0.35, 1)
    )
    people = 900 * peak(13, 6) + working * (700 * peak(8, 2) + 800 * peak(13, 4.5))
    evening = (750 + 250 * np.cos(season)) * peak(19, 2.4)
    weather = 55 * np.maximum(14 - felt, 0) + 130 * np.maximum(felt - 21, 0) * peak(15, 6)
    load = (3000 + people + evening + weather) * np.linspace(1, 1 + days / 25_000, len(time))
    load *= 1 + 0.018 * wander(30) + 0.006 * rng.normal(size=len(time))
    return pd.DataFrame(
        {
            "time": time,
            "load": load.round(1),
            "temperature": temperature.round(1),
            "holiday": holiday,
        }
    )


def demo_weather(
    table: pd.DataFrame,
    error: float = 1.7,
    seed: int = 0,
    *,
    time: str = "time",
    column: str = "temperature",
) -> pd.DataFrame:
    """Made-up hourly forecasts of a table's measured `column`, published at the times in `run`.

    A run comes twice a day and reaches three days ahead. Its error lasts for hours, and grows with
    the lead: the standard deviation is `error` for the next day, and a third of that at the start.
    """
    truth = table.set_index(time)[column].resample("h").first().interpolate()
    leads = np.arange(_RUN_REACHES)
    starts = np.arange(-_RUN_REACHES, len(truth), _RUN_EVERY)
    shocks = np.random.default_rng(seed).normal(size=(len(starts), len(leads)))
    mixing = np.linalg.cholesky(np.exp(-np.abs(leads - leads[:, None]) / _ERROR_LASTS))
    errors = shocks @ mixing.T * error * (1 + 2 * leads / _DAY_AHEAD) / 3
    rows = starts[:, None] + leads
    run, lead = np.nonzero((rows >= 0) & (rows < len(truth)))
    return pd.DataFrame(
        {
            time: truth.index[rows[run, lead]],
            "run": truth.index[0] + pd.to_timedelta(starts[run] + _RUN_TAKES, "h"),
            column: (truth.to_numpy()[rows[run, lead]] + errors[run, lead]).round(1),
        }
    )


def demo_desk(days: int = 730, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A German retailer's `load` with the `incumbent` forecast of it, and its weather forecasts.

    The load ends at midnight, three days before the weather does. The incumbent is the mean of the
    same hour in the two weeks before.
    """
    measured = demo_table(days + _RUN_REACHES // 24, seed, "DE")
    load = measured.loc[measured["time"] < measured["time"][0] + pd.DateOffset(days=days)]
    incumbent = (load["load"].shift(168) + load["load"].shift(336)) / 2
    return load[["time", "load"]].assign(incumbent=incumbent), demo_weather(measured, seed=seed)
