"""A small model of each kind, and the answer that it gives to fixed input.

`python -m tests.examples_of_models` adds those that tests/saved lacks for this format version. It
never replaces one: every later fastcast must open what is there.
"""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import fastcast as fc
from fastcast.modelfile.file import FORMAT_VERSION
from tests.support import driven_plant, tiny_transformer

FOLDER = Path(__file__).with_name("saved")
STEPS = np.arange(240)
X = pd.DataFrame({"a": np.sin(STEPS / 3), "b": np.cos(STEPS**1.5)})
WINDOWS = X.to_numpy().reshape(40, 6, 2)
TABLE = X.assign(
    time=pd.date_range("2024-01-01", periods=240, freq="D", tz="Europe/Paris"),
    load=20 + STEPS % 7 + X["a"] + np.abs(X["b"]),
    tariff=np.where(STEPS % 5, "day", "night"),
    id=STEPS % 1,
)
TWO = pd.concat(
    [TABLE.assign(id="up"), TABLE.assign(id="down", load=9 - 5 * X["b"] ** 2 + X["a"] / 99)]
)
WITH_SALE = TABLE.assign(sale=STEPS == 100).eval("load = load * (1 + sale)")
HOURS = pd.DataFrame(
    {"time": pd.date_range("2024-01-01", periods=240, freq="h"), "load": 20 + X["a"] + STEPS % 24}
)
WITH_STRAY = HOURS.assign(time=HOURS["time"].mask(STEPS == 238, pd.Timestamp("1970-01-01")))
PERIODS = HOURS.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS // 48, "D"))
PERIODS["period"] = STEPS % 48 + 1
SITES = TWO.assign(region=TWO["id"].map({"up": "north", "down": "south"}))
SITES["area"] = TWO["id"].map({"up": 80.0, "down": 120.0})
# Each hour's value is published twice: three days ahead, and then a day and a half ahead.
RUNS = pd.concat(
    pd.DataFrame(
        {"time": times, "run": times - pd.Timedelta(hours=lead), "b": np.sin(hours / lead)}
    )
    for hours in [np.arange(312)]
    for times in [pd.date_range("2024-01-01", periods=len(hours), freq="h")]
    for lead in (72, 36)
)


def desk():
    options = {"issue_time": "10:00", "delay": "2h", "available_at": "run", "lookback": 8}
    return fc.Forecaster("1D", target="load", known="b", model="linear", **options).fit(HOURS, RUNS)


def naive(table, **options):
    """The smallest forecaster, for what a file holds of the times."""
    return fc.Forecaster(3, target="load", model="seasonal_naive", **options).fit(table)


def plain(load):
    return fc.Forecaster(3, target="load", model="linear").fit(TABLE.assign(load=load)[:211])


def forecaster(table=TABLE, **options):
    known = ["b", "tariff"]
    return fc.Forecaster(
        3, target="load", id="id", observed="a", known=known, lookback=21, **options
    ).fit(table)


MAKERS = {
    "polynomial": lambda: fc.PolynomialFeatures(3, interaction_only=True).fit(X),
    "elm": lambda: fc.ELMFeatures(4, activation=np.sin).fit(X),
    "delay": lambda: fc.DelayEmbedding([0, 3]).fit(X),
    "ridge": lambda: fc.FeatureRidge(fc.ELMFeatures(5), [0.1, 1]).fit(X, TABLE["load"]),
    "ridge-wide": lambda: fc.FeatureRidge(fc.ELMFeatures(9), 0.1).fit(X[:6], STEPS[:6]),
    "narx": lambda: fc.NARX(features=fc.PolynomialFeatures(), reducer=PCA(1)).fit(
        *driven_plant(200)
    ),
    "narx-closed-form": lambda: fc.NARX(alpha=1, loss="one_step").fit(*driven_plant(200)),
    "narx-sparse": lambda: fc.NARX(features=fc.PolynomialFeatures(3), terms=6).fit(
        *driven_plant(200, noise=0.05)
    ),
    "state-space": lambda: fc.StateSpace(2, 2, delay=1).fit(*driven_plant(200, noise=0.05)),
    "transformer": lambda: tiny_transformer(d_model=4, d_feedforward=4).fit(
        WINDOWS[:, :4], WINDOWS[:, 4:, 0], WINDOWS[:, 4:, 1:]
    ),
    "forecaster": lambda: forecaster(model=fc.ELMFeatures(8), transform="log"),
    "forecaster-separate": lambda: forecaster(
        TWO, model="polynomial", calendar=False, transform="none"
    ),
    "forecaster-auto": lambda: fc.Forecaster(
        3, target="load", id="id", observed="a", known=["b", "tariff", "sale"]
    ).fit(WITH_SALE),
    "forecaster-naive": lambda: forecaster(model="seasonal_naive"),
    "forecaster-transformer": lambda: forecaster(model=tiny_transformer(classic=True, d_model=4)),
    "forecaster-stray": lambda: naive(WITH_STRAY),
    "forecaster-periods": lambda: naive(PERIODS, time=["time", "period"], tz="Europe/London"),
    "forecaster-bins": lambda: naive(HOURS, freq="3h", resample="sum"),
    "forecaster-filled-rows": lambda: naive(HOURS.assign(load=HOURS["load"][::2])),
    "forecaster-open-hours": lambda: naive(HOURS[HOURS["time"].dt.hour.between(8, 17)]),
    "forecaster-desk": desk,
    # The history ends on 14 August, the eve of a holiday.
    "forecaster-holidays": lambda: naive(TABLE[:227], holidays="FR"),
    "forecaster-static": lambda: forecaster(SITES, model="linear", static=["region", "area"]),
    # The history ends on 29 July.
    "forecaster-month-days": lambda: plain(TABLE["load"] * (1 + TABLE["time"].dt.is_month_end)),
    "forecaster-rates": lambda: plain(1.0 * (X["b"] > 0.9)),
    "forecaster-date-ids": lambda: naive(HOURS.assign(id=date(2024, 2, 29)), id="id"),
}
# These are saved a second time, with trainable=False.
FOR_SCORING = ("ridge", "narx", "forecaster")


def answer(model, trainable=True):
    """Uses all that the file holds: the factor, the intervals and the history too."""
    match model:
        case fc.Forecaster():
            future = model.make_future().assign(b=0.5, tariff="night", sale=True)
            return model.predict(future=future, level=80).filter(like="load").to_numpy()
        case fc.Transformer():
            return model.predict(WINDOWS[:5, :4], WINDOWS[:5, 4:, 1:])
        case fc.StateSpace():
            y, u = driven_plant(30)
            stepper = model.stepper(y, u)
            (stepper.learn if trainable else stepper.observe)([0.1, 0.2], 0.3)
            return stepper.rollout(u[:6])
        case fc.NARX() if not trainable:
            return model.stepper(WINDOWS[0], WINDOWS[0, :, :1]).rollout(WINDOWS[1, :, :1])
        case fc.FeatureRidge() if not trainable:
            return model.predict(X[:5])
        case fc.NARX():
            stepper = model.stepper(WINDOWS[0], WINDOWS[0, :, :1])
            stepper.learn([0.1, 0.2], 0.3)
            return stepper.rollout(WINDOWS[1, :, :1])
        case fc.FeatureRidge():
            return np.append(
                model.predict(X[:5]), model.partial_fit(X[:50], STEPS[:50]).predict(X[:5])
            )
    return model.transform(X[:5])


def saved_answer(path):
    return answer(fc.load(path), trainable=not path.stem.endswith("-scoring")).ravel()


if __name__ == "__main__":
    for name, make in MAKERS.items():
        for ending in ("", "-scoring") if name in FOR_SCORING else ("",):
            path = FOLDER / f"v{FORMAT_VERSION}-{name}{ending}.safetensors"
            if not path.exists():
                make().save(path, trainable=not ending)
                np.savetxt(path.with_suffix(".txt"), saved_answer(path))
