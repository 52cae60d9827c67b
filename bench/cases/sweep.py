"""Seeded random shapes that no kernel was tuned for: `python -m bench sweep`."""

import math
from functools import partial

import numpy as np
import pandas as pd

from bench.case import register
from bench.cases.kernels import UFUNCS, Shape, fit_race, score_race, transform_race

LAYOUTS = {"c": np.asarray, "fortran": np.asfortranarray, "frame": pd.DataFrame}


def _register(count: int) -> None:
    rng = np.random.default_rng(2027)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    while count:
        size = pick({"degree": pick(1, 2, 3, 4, 5)}, {"nodes": pick(10, 70, 500, 5000)})
        rows, inputs = pick(1, 7, 300, 10_000, 1_000_000), pick(1, 3, 10, 40, 500)
        options = {"dtype": pick("float64", "float32"), "activation": pick(*UFUNCS)}
        shape = Shape(rows, inputs, outputs=pick(1, 6, 100), **size, **options)
        kind, layout = pick("transform", "score", "transform", "score", "fit"), pick(*LAYOUTS)
        width = shape.nodes + inputs if shape.nodes else math.comb(inputs + shape.degree, inputs)
        work = rows * (width * shape.outputs + inputs * shape.nodes)
        if max(rows, 200) * (width + shape.outputs) > 6e7 or work > 2e10:
            continue
        name = f"sweep/{kind}/{shape}" + f"/{shape.activation}" * bool(shape.nodes)
        name += f"/{shape.outputs}-outputs" * (kind != "transform")
        if kind != "fit":
            race = transform_race if kind == "transform" else score_race
            build = partial(race, shape, 2, share=0.7, arrange=LAYOUTS[layout])
            register(f"{name}/{layout}", build, "named")
        elif rows >= 300 and width < 2000 and shape.dtype == "float64":
            register(name, partial(fit_race, shape, 2), "named")
        else:
            continue
        count -= 1


_register(70)
