"""Exports a model or a controller as C99, by filling fixed templates with tables from its plan."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fastcast.control.export.closed_loop import ClosedLoop
from fastcast.control.export.program import Program
from fastcast.control.export.selftest import SelfTest
from fastcast.control.export.source import comment, filled
from fastcast.control.fitted import KINDS
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import SINGLE, Array, one_of
from fastcast.support.notices import note

_REALS = {"double": np.float64, "float64": np.float64, "float": np.float32, "float32": np.float32}
# These are C keywords, or standard headers that a file of the same name would shadow.
_RESERVED = """auto break case char const continue default do double else enum extern float for goto
if inline int long register restrict return short signed sizeof static struct switch typedef union
unsigned void volatile while features limits math stdarg stddef stdint stdio stdlib string time"""


def export_c(
    model: Any, folder: PathLike, name: str = "model", *, dtype: Any = "double"
) -> list[Path]:
    """Writes `name`.h, `name`.c and `name`_selftest.c into `folder`, and returns their paths.

    Args:
        model: A fitted NARX or StateSpace; or an MPC, which is written whole, with its observer.
        name: A C identifier, which prefixes everything that the header declares.
        dtype: "double" or "float". If it has too few digits for the model, a note says so and the
            self-test fails.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> [path.name for path in fc.export_c(fc.NARX(1).fit(y, u), "firmware", "tank")]
        ['tank.h', 'tank.c', 'tank_selftest.c']
    """
    if (kind := type(model).__name__) not in (*KINDS, "MPC"):
        raise TypeError(f"export_c takes a fitted NARX or StateSpace, or an MPC, not a {kind}.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name) or name in _RESERVED.split():
        raise ValueError(
            f"name={name!r} must be a C identifier that starts with a letter, and not a keyword "
            "or a standard header."
        )
    spelled = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    real = np.dtype(_REALS[one_of(spelled, "dtype", _REALS)])
    texts = (_controller_files if kind == "MPC" else _model_files)(model, name, real)
    paths = [Path(folder, file) for file in exported_files(name)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        with replacing(path) as draft:
            draft.write_text(text, "ascii")
    return paths


def exported_files(name: str) -> list[str]:
    """The name of each file that an export writes."""
    return [f"{name}.h", f"{name}.c", f"{name}_selftest.c"]


def _model_files(model: Any, name: str, real: np.dtype) -> list[str]:
    model._require_fitted()
    test = SelfTest.of(Program(model.plan_, real), model.example_, model.range_)
    program = test.program
    fields = program.fields(name) | test.fields(name)
    fields |= {
        "output_names": comment(model.output_names_),
        "input_names": comment(model.input_names_),
        "declarations": filled(program.headers(), fields),
    }
    if test.is_too_coarse:
        _note_coarseness(real, test.error, model.output_names_ + model.input_names_)
    return [filled(each, fields) for each in (["model.h"], program.sources(), ["selftest.c"])]


def _controller_files(controller: Any, name: str, real: np.dtype) -> list[str]:
    plan, (outputs, inputs) = controller._plan, controller._names
    test = ClosedLoop.of(plan, real, controller._example)
    if test.is_too_coarse:
        _note_coarseness(real, test.resolution, outputs + inputs)
    comments = {
        "output_names": comment(outputs),
        "input_names": comment(inputs),
        "measured_names": comment([inputs[each] for each in plan.measured]),
    }
    return [*test.program.files(name, comments), filled(["closed_loop.c"], test.fields(name))]


def _note_coarseness(real: np.dtype, errors: Array, names: list[str]) -> None:
    is_float, share = real == SINGLE, errors.max()
    note(
        f"A {'float' if is_float else 'double'} has too few digits for this model: "
        f"{names[errors.argmax()]} may be off by "
        f"{f'{share:.0%} of' if share < 1 else 'more than'} its range, so the self-test will fail. "
        f"{'Export as double, or fit' if is_float else 'Fit'} with a larger alpha or with any "
        "large offset taken out of the data."
    )
