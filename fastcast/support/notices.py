"""Warnings about the user's data, and progress bars."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack
from typing import Any


class DataWarning(UserWarning):
    """fastcast repaired or left out part of the data. The message says what and how much.

    Example:
        >>> import warnings
        >>> import fastcast as fc
        >>> from fastcast.forecast.demo import demo_table
        >>> holed = demo_table(days=14).drop(index=100)
        >>> with warnings.catch_warnings(record=True, action="always") as notes:
        ...     forecaster = fc.Forecaster(24, target="load", model="theta").fit(holed)
        >>> notes[0].category is fc.DataWarning
        True
    """


_held: ContextVar[list[str] | None] = ContextVar("fastcast_notes", default=None)
_COUNT = re.compile(r"\d[\d,]*")


def note(message: str) -> None:
    held = _held.get()
    if held is None:
        warnings.warn(message, DataWarning, stacklevel=_depth_of_caller())
    else:
        held.append(message)


def _depth_of_caller() -> int:
    """The stack level that makes a warning point at the user's line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
    inside = takewhile(lambda name: name.startswith(("fastcast.", "contextlib")), modules)
    return 1 + sum(1 for _ in inside)


@contextmanager
def held_notes() -> Iterator[list[str]]:
    """Gathers the notes of this thread in a list, instead of issuing them."""
    token = _held.set(held := list[str]())
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def last_note_of_each_kind() -> Iterator[None]:
    """For work that reads the same rows many times."""
    try:
        with held_notes() as held:
            yield
    finally:
        for *_, last in _by_kind(held):
            note(last)


def note_sums(messages: list[str]) -> None:
    """For work on the parts of an input: the first note of each kind, with the count of all."""
    for same in _by_kind(messages):
        sentence = same[0].partition(". ")[0]
        # In a sentence that quotes the user's text, a number may be part of a name.
        is_count = len(_COUNT.findall(sentence)) == 1 and "'" not in sentence.replace("'s ", " ")
        total = sum(int(_COUNT.findall(each)[0].replace(",", "")) for each in same if is_count)
        note(_COUNT.sub(f"{total:,}", same[0], 1) if is_count else same[0])


def _by_kind(messages: list[str]) -> list[list[str]]:
    """Notes are of one kind if their first sentences differ only in their numbers."""
    kinds: dict[str, list[str]] = {}
    for message in messages:
        kinds.setdefault(_COUNT.sub("", message.partition(". ")[0].rstrip(".")), []).append(message)
    return list(kinds.values())


_display: ContextVar[Any] = ContextVar("fastcast_progress", default=None)


@contextmanager
def progress(label: str, total: float | None, unit: str = "") -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1, status="")`, which draws a bar in a terminal or notebook.

    With a `unit`, the status is the rate.
    """
    if not ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules):
        yield lambda amount=1, status="": None
        return
    with _shared_display() as display:
        task = display.add_task(label, total=total, status="")
        state = display.tasks[-1]

        def advance(amount: float = 1, status: str = "") -> None:
            if unit:
                status = f"{(state.completed + amount) / max(state.elapsed, 1e-3):,.0f} {unit}/s"
            display.update(task, advance=amount, status=status)

        try:
            yield advance
        finally:
            display.remove_task(task)


@contextmanager
def _shared_display() -> Iterator[Any]:
    """Nested work adds its bar under the outer one."""
    from rich.console import Console
    from rich.progress import Progress

    if _display.get():
        yield _display.get()
        return
    columns: list[Any] = [*Progress.get_default_columns(), "{task.fields[status]}"]
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        token = _display.set(display)
        try:
            yield display
        finally:
            _display.reset(token)
