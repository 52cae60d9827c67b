"""Importing a module here registers its cases."""

from fnmatch import fnmatchcase

import typer

from bench.case import CASES
from bench.cases import accuracy, batch, dynamics, gpu, kernels, sweep, transformer  # noqa: F401


def select(patterns: list[str], quick: bool) -> list[str]:
    if not patterns:
        wanted = ("always",) if quick else ("always", "full")
        return [name for name, case in CASES.items() if case.when in wanted]
    chosen: list[str] = []
    for pattern in patterns:
        matches = [name for name in CASES if fnmatchcase(name, pattern + "*")]
        if not matches:
            raise typer.BadParameter(f"No case matches {pattern!r}; --list '*' names them all.")
        chosen += matches
    return list(dict.fromkeys(chosen))
