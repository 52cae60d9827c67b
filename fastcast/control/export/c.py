"""Exports a NARX model as C99, by filling fixed templates with tables from its plan."""

import re
import textwrap
import warnings
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.backends.operands import hidden_layer, readout_rows, scaling_rows
from fastcast.plans import monomials
from fastcast.plans.rows import Polynomial
from fastcast.plans.transition import Transition
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import DOUBLE, Array, one_of

_REALS = {"double": np.float64, "float64": np.float64, "float": np.float32, "float32": np.float32}
_ACTIVATIONS = {
    "tanh": "tanh{f}(z)",
    "sigmoid": "1 / (1 + exp{f}(-(z)))",
    "relu": "(z) < 0 ? 0 : (z)",
    "sin": "sin{f}(z)",
    "identity": "z",
}
# These are C keywords, or standard headers that a file of the same name would shadow.
_RESERVED = """auto break case char const continue default do double else enum extern float for goto
if inline int long register restrict return short signed sizeof static struct switch typedef union
unsigned void volatile while features limits math stdarg stddef stdint stdio stdlib string time"""


def export_c(
    model: Any, folder: PathLike, name: str = "model", *, dtype: Any = "double"
) -> list[Path]:
    """Writes `name`.h, `name`.c and `name`_selftest.c into `folder`, and returns their paths.

    Args:
        model: A fitted NARX.
        name: A C identifier, which prefixes everything that the header declares.
        dtype: "double" or "float".
    """
    if type(model).__name__ != "NARX":
        raise TypeError(f"export_c takes a fitted NARX, not a {type(model).__name__}.")
    model._require_fitted()
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name) or name in _RESERVED.split():
        raise ValueError(
            f"name={name!r} must be a C identifier that starts with a letter, and not a keyword "
            "or a standard header."
        )
    spelled = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    real = np.dtype(_REALS[one_of(spelled, "dtype", _REALS)])
    fields = _sizes(model.plan_, real) | _vectors(model, real)
    fields |= {"name": name, "NAME": name.upper(), "tables": _tables(model.plan_, real)}
    fields |= {
        "output_names": _comment(model.output_names_),
        "input_names": _comment(model.input_names_),
    }
    templates = exported_files(name)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for target, source in templates.items():
        template = files(__package__).joinpath("templates", source).read_text("ascii")
        with replacing(Path(folder, target)) as draft:
            draft.write_text(Template(template).substitute(fields), "ascii")
    return [Path(folder, target) for target in templates]


def exported_files(name: str) -> dict[str, str]:
    """The name of each file that an export writes, and of its template."""
    return {f"{name}.h": "model.h", f"{name}.c": "model.c", f"{name}_selftest.c": "selftest.c"}


def _sizes(plan: Transition, real: np.dtype) -> dict[str, Any]:
    expansion, is_float = plan.row.expansion, real == np.float32
    if not expansion.has_kernel:
        raise ValueError(
            f"C export needs a degree above 0, or one of the activations {', '.join(_ACTIVATIONS)}."
        )
    terms = len(readout_rows(plan.row, real))
    layer = hidden_layer(expansion)
    return {
        "real": "float" if is_float else "double",
        "outputs": plan.y_channels,
        "inputs": plan.u_channels,
        "states": plan.width,
        "y_depth": plan.y_depth,
        "u_depth": plan.u_depth,
        "y_room": (plan.y_depth + 1) * plan.width,
        "u_room": max(1, (plan.u_depth + 1) * plan.u_channels),
        "y_taps": len(plan.taps[0]),
        "taps": expansion.n_inputs,
        "terms": terms,
        "products": terms - 1 - layer.n_features,
        "nodes": len(layer.bias),
        "difference": int(plan.difference),
        "reduced": int(plan.reduction is not None),
        "limit": _literal(real.type(min(plan.limit, float(np.finfo(real).max)))),
        "activation": _ACTIVATIONS[str(layer.activation)].format(f="f" * is_float),
    }


def _tables(plan: Transition, real: np.dtype) -> str:
    row, expansion, (y_taps, u_taps) = plan.row, plan.row.expansion, plan.taps
    y_now, u_now = plan.y_depth * plan.width, plan.u_depth * plan.u_channels
    taps = np.append(y_now + y_taps, u_now + u_taps)
    tables = {
        "TAP": taps,
        "SCALING": scaling_rows(row, real),
        "READOUT": readout_rows(row, DOUBLE).T,
    }
    if isinstance(expansion, Polynomial):
        segments = monomials.segments(expansion)
        pairs = [(factor, source + i) for factor, source, _, n in segments for i in range(n)]
        tables["FACTORS"] = np.array(pairs)
    else:
        layer = hidden_layer(expansion)
        tables["HIDDEN"] = np.vstack([layer.bias, layer.weights]).T
    if plan.reduction:
        tables["ENCODER"] = readout_rows(plan.reduction.encoder, DOUBLE).T
        tables["DECODER"] = readout_rows(plan.reduction.decoder, DOUBLE).T
    return "\n\n".join(_table(name, values, real) for name, values in tables.items() if values.size)


def _vectors(model: Any, real: np.dtype) -> dict[str, Any]:
    plan, (y, u) = model.plan_, model.example_
    depth = plan.depth
    predicted = model.predict(y, u if plan.u_channels else None)
    expected = predicted[depth:].reshape(-1, plan.y_channels)
    tolerance = _rounding(plan, y, u, expected) * np.finfo(real).eps
    if (tolerance > 0.05 * np.abs(y).max()).any():
        warnings.warn(
            f"Large opposing weights lose precision in {real}: outputs may be off by "
            f"{tolerance.max():.2g}. Export as double, or fit with a larger alpha.",
            stacklevel=3,
        )
    vectors = {
        "Y": y[depth - plan.y_depth :].ravel(),
        # C has no empty arrays.
        "U": np.append(u[depth - plan.u_depth :], 0.0),
        "EXPECTED": expected,
        "TOLERANCE": tolerance,
    }
    return {
        "rows": len(expected),
        "vectors": "\n\n".join(_table(*each, real) for each in vectors.items()),
    }


def _rounding(plan: Transition, y: Array, u: Array, expected: Array) -> Array:
    """Bounds the rounding error of each output, in units of machine epsilon."""
    assert plan.row.readout
    states = RowEvaluator(plan.reduction.encoder).run(y) if plan.reduction else y
    rows = range(len(y) - len(expected), len(y))
    y_taps, u_taps = plan.taps
    taps = np.array(
        [
            np.append(
                states.ravel()[t * plan.width + y_taps], u.ravel()[t * plan.u_channels + u_taps]
            )
            for t in rows
        ]
    )
    features = np.abs(RowEvaluator(replace(plan.row, readout=None)).run(taps))
    # An input with a large mean has a large rounding error relative to its spread.
    offset = np.abs(plan.row.scaling.mean / plan.row.scaling.scale).max() if plan.row.scaling else 0
    size = ((features + 1) @ np.abs(plan.row.readout.weights)).max(axis=0) * (8 + offset)
    if plan.reduction and plan.reduction.decoder.readout:
        size = (size + 8 * np.abs(states).max()) @ np.abs(plan.reduction.decoder.readout.weights)
    return 4 * (size + np.abs(y).max(axis=0) + np.abs(expected).max(axis=0))


def _table(name: str, values: Array, real: np.dtype) -> str:
    kind = "long" if values.dtype.kind == "i" else "real"
    if kind == "real":
        if np.abs(values).max() > np.finfo(real).max:
            raise ValueError(f"The model's numbers overflow {real}. Export it as double.")
        values = values.astype(real)

    def listed(row: Array) -> str:
        return ", ".join(map(_literal, row))

    rows = [listed(values)] if values.ndim == 1 else [f"{{{listed(row)}}}," for row in values]
    wrapper = textwrap.TextWrapper(100, "  ", "   ", break_on_hyphens=False)
    body = "\n".join(map(wrapper.fill, rows))
    return f"static const {kind} {name}{''.join(f'[{n}]' for n in values.shape)} = {{\n{body}\n}};"


def _literal(value: np.generic) -> str:
    """NumPy prints the shortest digits that read back exactly."""
    return f"{value!s}f" if isinstance(value, np.float32) else str(value)


def _comment(names: list[str]) -> str:
    """Keeps only characters that cannot end a C comment, form a trigraph or join lines."""
    harmless = re.sub(r"[^\w ,.()%+-]", "_", ", ".join(names), flags=re.ASCII)
    return textwrap.shorten(harmless, 500) or "none"
