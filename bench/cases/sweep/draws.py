"""Drawing cases at random."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

import fastcast as fc
from bench.case import Build, Options, Race, register

SEED = 2027
Draw = Callable[[Callable], tuple[str, Build] | None]


def register_draws(draw: Draw, count: int, seed: int = SEED) -> None:
    """`draw(pick)` gives a name and a case, or None for a shape that would not fit in memory."""
    rng, cases = np.random.default_rng(seed), {}

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    while len(cases) < count:
        if drawn := draw(pick):
            cases.update([drawn])
    for name, build in sorted(cases.items()):
        register_swept(name, build)


def register_swept(name: str, build: Build) -> None:
    register(f"sweep/{name}", partial(_for_this_backend, build), "named")


def _for_this_backend(build: Build, options: Options) -> Race:
    """Off the native kernels, the target is only never to be slower."""
    race = build(options)
    return race if fc.get_backend() == "native" else replace(race, target=1, ceiling=None)
