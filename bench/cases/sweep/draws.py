"""Drawing cases at random."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

import fastcast as fc
from bench.case import CASES, Build, Options, Race, register

Draw = Callable[[Callable], tuple[str, Build] | None]
_FAMILIES: list[Callable[[int], None]] = []


def register_draws(draw: Draw, count: int, apart: bool = False) -> None:
    """`draw(pick)` gives a name and a case, or None for a shape that would not fit in memory."""
    stream = len(_FAMILIES)  # or else families that draw alike would get the same shapes

    def family(seed: int) -> None:
        rng, cases = np.random.default_rng([seed, stream]), {}
        while len(cases) < count:
            if drawn := draw(lambda *choices: choices[rng.integers(len(choices))]):
                cases.update([drawn])
        for name, build in sorted(cases.items()):
            register(f"sweep/{name}", partial(_for_this_backend, build), "named", apart)

    _FAMILIES.append(family)


def register_swept(name: str, build: Build) -> None:
    """A case that is the same for every seed."""
    register_draws(lambda pick: (name, build), 1)


def draw_sweep(seed: int) -> None:
    """Registers the cases of this seed, in place of any other's."""
    for name in [name for name in CASES if name.startswith("sweep/")]:
        del CASES[name]
    for family in _FAMILIES:
        family(seed)


def _for_this_backend(build: Build, options: Options) -> Race:
    """Off the native kernels, the target is only never to be slower."""
    race = build(options)
    return race if fc.get_backend() == "native" else replace(race, target=1, ceiling=None)
