"""Writes numbers, names and templates as C text."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from fastcast.support.checks import Array


def filled(templates: Iterable[str], fields: Mapping[str, Any]) -> str:
    """These files of templates/, one after another."""
    folder = files(__package__) / "templates"
    texts = ((folder / name).read_text("ascii") for name in templates)
    return "\n".join(Template(text).substitute(fields) for text in texts)


def table(name: str, values: Array, real: np.dtype, kind: str = "real", pairs: bool = False) -> str:
    """A constant array of `kind`. With `pairs`, each value is followed by what rounding lost."""
    if values.dtype.kind == "i":
        kind, cells = "long", list(map(str, values.flat))
    elif (np.abs(values) > np.finfo(real).max).any():
        raise ValueError(f"The model's numbers overflow {real}. Export it as double.")
    else:
        cells = list(map(literal, (high := values.astype(real)).flat))
        if pairs:
            lows = map(literal, (values - high).astype(real).flat)
            cells = [f"{{{cell},{low}}}" for cell, low in zip(cells, lows, strict=True)]
    rows = [", ".join(row) for row in np.array(cells, object).reshape(-1, values.shape[-1])]
    wrapper = textwrap.TextWrapper(100, "  ", "   ", break_on_hyphens=False)
    body = "\n".join(wrapper.fill(row if values.ndim == 1 else f"{{{row}}},") for row in rows)
    return f"static const {kind} {name}{''.join(f'[{n}]' for n in values.shape)} = {{\n{body}\n}};"


def literal(value: np.floating) -> str:
    """NumPy prints the shortest digits that read back exactly."""
    if np.isnan(value):
        return "NAN"
    return f"{value!s}f" if isinstance(value, np.float32) else str(value)


def comment(names: list[str]) -> str:
    """Keeps only characters that cannot end a C comment, form a trigraph or join lines."""
    harmless = re.sub(r"[^\w ,.()%+-]", "_", ", ".join(names), flags=re.ASCII)
    return textwrap.shorten(harmless, 500) or "none"
