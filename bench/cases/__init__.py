"""Importing a module here registers its cases."""

import re
from fnmatch import fnmatchcase

import typer

from bench.case import CASES
from bench.cases import (  # noqa: F401
    accuracy,
    batch,
    control,
    desk,
    dynamics,
    forecast_speed,
    gpu,
    identification,
    kernels,
    microcontroller,
    paths,
    robustness,
    suite,
    sweep,
    transformer,
)

_ALIASES = {"F4": "A"}


def _matches(name: str, pattern: str) -> bool:
    """By prefix, except that a target such as F1 does not bring F10 with it."""
    if re.fullmatch(r"[A-Z]\d+", pattern):
        return name.partition("/")[0] == pattern
    return fnmatchcase(name, pattern + "*")


def select(patterns: list[str], quick: bool) -> list[str]:
    if not patterns:
        wanted = ("always",) if quick else ("always", "full")
        return [name for name, case in CASES.items() if case.when in wanted]
    chosen: list[str] = []
    for pattern in patterns:
        matches = [name for name in CASES if _matches(name, _ALIASES.get(pattern, pattern))]
        if not matches:
            raise typer.BadParameter(f"No case matches {pattern!r}; --list '*' names them all.")
        chosen += matches
    return list(dict.fromkeys(chosen))
