"""A made-up grid, for trying things without data."""

import numpy as np
import pandas as pd

from fastcast.support.checks import Array

_HOLIDAYS = (101, 501, 815, 1101, 1225, 1226)


def demo_table(days: int = 730, seed: int = 0) -> pd.DataFrame:
    """Hourly `time`, `load` in MW, `temperature` and `holiday`, by the clocks of central Europe.

    Load follows the working day, heats below 14 °C and cools above 21 °C with a delay, grows
    slowly, and has persistent noise.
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
