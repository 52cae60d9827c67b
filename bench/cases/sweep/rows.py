"""Feature maps and FeatureRidge: directly, in a pipeline, and through the derrom adaptors."""

import math
from functools import partial

import numpy as np
import pandas as pd

import fastcast as fc
from bench import row_races
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws
from bench.machine import fill_rate
from bench.row_peers import UFUNCS
from bench.row_races import Shape

LAYOUTS = {"c": np.asarray, "fortran": np.asfortranarray, "frame": pd.DataFrame}
RACES = {
    "transform": partial(row_races.transform_race, target=2, share=0.7, strongest=True),
    "score": partial(row_races.score_race, target=2, share=0.7, strongest=True),
    "adaptor": partial(row_races.adaptor_race, target=2, share=0.7),
    "fit": partial(row_races.fit_race, target=2, strongest=True),
    "fit-alphas": partial(row_races.fit_race, target=2, alphas=[0.01, 0.1, 1.0, 10.0, 100.0]),
    "pipeline": partial(row_races.pipeline_race, target=2, fused=True),
    # The scaler and the ridge are scikit-learn's on both sides.
    "pipeline-map": partial(row_races.pipeline_race, target=1, fused=False),
}


def draw_rows(kind: str, pick):
    size = pick({"degree": pick(1, 2, 3, 4, 5)}, {"nodes": pick(10, 70, 500, 5000)})
    rows, inputs = pick(1, 7, 300, 10_000, 1_000_000), pick(1, 3, 10, 40, 500)
    options = {"dtype": pick("float64", "float32"), "activation": pick(*UFUNCS)}
    shape, layout = Shape(rows, inputs, outputs=pick(1, 6, 100), **size, **options), pick(*LAYOUTS)
    width = shape.nodes + inputs if shape.nodes else math.comb(inputs + shape.degree, inputs)
    work = rows * (width * shape.outputs + inputs * shape.nodes)
    if max(rows, 200) * (width + shape.outputs) > 6e7 or work > 2e10:
        return None
    if kind.startswith("fit") and (rows < 300 or min(rows, width) > 2000 or rows * width > 2e7):
        return None
    if kind == "adaptor" and (shape.degree > 2 or layout == "frame"):
        return None
    name = f"{kind}/{shape}" + f"/{shape.activation}" * bool(shape.nodes)
    name += f"/{shape.outputs}-outputs" * (kind not in ("transform", "adaptor"))
    race = partial(RACES[kind], shape, arrange=LAYOUTS[layout])
    return f"{name}/{layout}", lambda options: race(options=options)


def delay_race(rows: int, inputs: int, lags: int, options: Options) -> Race:
    X = Shape(rows, inputs).data(options.rows(rows))[0]
    embedding = fc.DelayEmbedding(lags).fit(X)

    def shifted():
        padded = np.concatenate([X[:1].repeat(lags - 1, axis=0), X])
        return np.hstack([padded[lags - 1 - lag :][: len(X)] for lag in range(lags)])

    ceiling = fill_rate((len(X), inputs * lags), X.dtype, 0.7)
    return Race(lambda: embedding.transform(X), {"NumPy": shifted}, 1, ceiling)


def draw_delay(pick):
    rows, inputs, lags = pick(1, 7, 300, 10_000, 1_000_000), pick(1, 3, 40), pick(2, 5, 48)
    if rows * inputs * lags > 6e7:
        return None
    return f"delay/{rows}x{inputs}/{lags}-lags", partial(delay_race, rows, inputs, lags)


COUNTS = {"transform": 10, "score": 14, "fit": 6}
for _kind, _race in RACES.items():
    _apart = "strongest" in _race.keywords
    register_draws(partial(draw_rows, _kind), COUNTS.get(_kind, 3), _apart)
register_draws(draw_delay, 4)
