"""The tags that a model file may use, and the classes that they stand for.

Tags and field names belong to the file format, and class names do not. Changing a tag or a field
takes a new format version and an entry in `migrations`. A new field needs only the new version, and
a default that gives older files their answers.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from fastcast.support.checks import Array

T = TypeVar("T")

# Each estimator's module and class. They are imported only when a file names them.
MODEL_TYPES = {
    "polynomial_features": ("fastcast.features", "PolynomialFeatures"),
    "elm_features": ("fastcast.features", "ELMFeatures"),
    "delay_embedding": ("fastcast.features", "DelayEmbedding"),
    "feature_ridge": ("fastcast.ridge", "FeatureRidge"),
    "narx": ("fastcast.dynamics", "NARX"),
    "state_space": ("fastcast.dynamics", "StateSpace"),
    "transformer": ("fastcast.transformer", "Transformer"),
    "forecaster": ("fastcast.forecast.forecaster", "Forecaster"),
}
MODEL_TAGS = {name: tag for tag, (_, name) in MODEL_TYPES.items()}
RECORD_TYPES: dict[str, type] = {}
RECORD_TAGS: dict[type, str] = {}


@dataclass_transform(frozen_default=True)
def record(tag: str) -> Callable[[type[T]], type[T]]:
    """Makes a class a frozen dataclass that a model file stores under `tag`.

    If it has a method `as_saved(trainable)`, the file stores what that returns. A record leaves out
    there what only learning needs. The records inside it are asked in their turn.
    """
    if not (isinstance(tag, str) and re.fullmatch(r"[a-z][a-z0-9_]*", tag)):
        raise ValueError(
            f'A record needs a snake_case tag, as in @record("row_plan"), not {tag!r}.'
        )

    def register(cls: type[T]) -> type[T]:
        if tag in RECORD_TYPES:
            raise ValueError(f"The tag {tag!r} belongs to {RECORD_TYPES[tag]}. Choose another.")
        RECORD_TYPES[tag] = frozen = dataclass(frozen=True, eq=False)(cls)
        RECORD_TAGS[frozen] = tag
        return frozen

    return register


def cannot_learn(call: str) -> ValueError:
    """The error for a model whose file left out what only learning needs."""
    return ValueError(
        f"This model was saved with trainable=False (--no-trainable), and lacks what {call} needs. "
        "Load a file that was saved without that option, or fit again."
    )


def expect(holds: Any, what: str) -> None:
    """Checks an invariant of a record, which only a damaged file can break."""
    if not holds:
        raise ValueError(f"inconsistent model: {what}")


def expect_array(array: Array, name: str, *shape: int | None) -> None:
    """Checks for finite floats of this shape (None is any length), and makes them read-only."""
    expect(isinstance(array, np.ndarray) and array.dtype.kind == "f", f"{name} must hold floats")
    pairs = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, length) for wanted, length in pairs):
        expect(False, f"{name} has shape {array.shape}, not {shape}")
    expect(np.isfinite(array).all(), f"{name} contains NaN or infinity")
    # Kernels keep packed copies, which an edit in place would silently miss.
    array.flags.writeable = False
