"""What a benchmark case is, and the register of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


class Unavailable(Exception):
    """The case needs data or hardware that is not here."""


SEED = 2027


@dataclass(frozen=True)
class Options:
    """`validation` and `tasks` choose the suite's windows and tasks; `seed` draws the sweep."""

    quick: bool = False
    data: Path | None = None
    validation: bool = False
    tasks: tuple[str, ...] = ()
    seed: int = SEED

    def rows(self, full: int) -> int:
        return min(full, max(full // 50, 300)) if self.quick else full

    def file(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise Unavailable(f"needs {name} in the --data folder")
        return self.data / name


@dataclass(frozen=True)
class Ceiling:
    """The least time that the machine could take. `share` of that rate meets the target."""

    name: str
    run: Callable[[], Any]
    share: float | None = None
    scale: float = 1.0


@dataclass(frozen=True)
class Race:
    """The same work done by fastcast and by its peers.

    Attributes:
        target: How many times faster than the fastest peer fastcast should be.
        tolerance: The largest difference between answers, relative to the largest answer. None is
            for peers that compute something else; `check` then judges fastcast's answer.
        per: Times are reported per so many-th of a call, such as per step of a run.
        peer_per: The same for the peers, if they do less in a call.
        beside: Stronger peers than those that the target names. They do as much in a call as
            fastcast, and are checked, timed and shown, but change no verdict.
    """

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    target: float | None = None
    ceiling: Ceiling | None = None
    tolerance: float | None = 1e-9
    check: Callable[[Any], bool] | None = None
    per: int = 1
    peer_per: int | None = None
    context: Callable[[], AbstractContextManager[Any]] = field(default=nullcontext)
    beside: dict[str, Callable[[], Any]] = field(default_factory=dict)

    def verify(self) -> None:
        answer = self.ours()
        if self.check and not self.check(answer):
            raise AssertionError("fastcast's answer fails its check")
        for name, peer in (self.peers | self.beside).items() if self.tolerance is not None else ():
            ours, theirs = np.asarray(answer), np.asarray(peer())
            error = np.abs(ours - theirs.reshape(ours.shape)).max() / np.abs(theirs).max()
            if not error <= self.tolerance:
                raise AssertionError(f"fastcast and {name} differ by {error:.2g}")


@dataclass(frozen=True)
class Figure:
    """A measured value that is not a race, with the bounds that it should lie in.

    Attributes:
        beside: The same measure for others, by name.
    """

    label: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    beside: dict[str, float] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        if self.at_most is None and self.at_least is None:
            return None
        below = self.at_most is None or self.value <= self.at_most
        return bool(below and (self.at_least is None or self.value >= self.at_least))


Build = Callable[[Options], Race | list[Figure]]


@dataclass(frozen=True)
class Case:
    """`when` is "always" (in --quick too), "full" (in a plain run) or "named" (on request).

    A case that is `apart` runs in another process. JAX needs that: its threads make a fork unsafe.
    """

    build: Build
    when: str
    apart: bool


CASES: dict[str, Case] = {}


def register(name: str, build: Build, when: str = "always", apart: bool = False) -> None:
    CASES[name] = Case(build, when, apart)
