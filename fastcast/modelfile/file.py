"""One safetensors file for every kind of model. docs/architecture.md describes the format."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors
import safetensors.numpy

from fastcast.modelfile.registry import RECORD_TYPES
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import Array

FORMAT_VERSION = 2

# A file can name these classes and the records that they define, and nothing else.
MODEL_HOMES = {
    "PolynomialFeatures": "fastcast.features",
    "ELMFeatures": "fastcast.features",
    "DelayEmbedding": "fastcast.features",
    "FeatureRidge": "fastcast.ridge",
    "NARX": "fastcast.dynamics",
    "Transformer": "fastcast.transformer",
    "Forecaster": "fastcast.forecast.forecaster",
}


class Saveable:
    """A model that is its parameters plus the fitted attributes named in `_saved`."""

    _saved: ClassVar[tuple[str, ...]]

    def save(self, path: PathLike) -> None:
        """Writes the fitted model to one file, which `fastcast.load` opens."""
        self._require_fitted()
        arrays: dict[str, Array] = {}
        tree = json.dumps(_encode(self, "model", arrays))
        metadata = {
            "format": "fastcast",
            "format_version": str(FORMAT_VERSION),
            "model": tree,
            "checksum": _checksum(tree, arrays),
        }
        with replacing(path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, metadata))

    def _require_fitted(self) -> None:
        if not hasattr(self, self._saved[0]):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _saved_params(self) -> dict[str, Any]:
        return self.get_params(deep=False)  # type: ignore[attr-defined]

    def _restore(self) -> None:
        """Checks the loaded attributes against one another, and derives the rest."""


def checksum(model: Saveable) -> str:
    """Changes when the model does."""
    arrays: dict[str, Array] = {}
    return _checksum(json.dumps(_encode(model, "model", arrays)), arrays)


def load(path: PathLike) -> Any:
    """Opens a model that `save` wrote. No code from the file is run."""
    return ModelFile.read(path).decode()


@dataclass(frozen=True)
class ModelFile:
    path: PathLike
    tree: dict[str, Any]
    arrays: dict[str, Array]
    checksum: str

    @classmethod
    def read(cls, path: PathLike) -> "ModelFile":
        if not Path(path).is_file():
            raise FileNotFoundError(f"There is no model file at {path}.")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                _require_known_format(path, metadata)
                arrays = {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not a fastcast model ({error}). "
                "Copy or save the model again."
            ) from None
        tree = metadata.get("model", "")
        if metadata.get("checksum") != _checksum(tree, arrays):
            raise ValueError(f"{path} is damaged: its checksum is wrong. Copy or save it again.")
        return cls(path, json.loads(tree), arrays, metadata["checksum"])

    @property
    def kind(self) -> str:
        return self.tree["model"]

    def decode(self, attribute: str | None = None) -> Any:
        """The model, or one fitted attribute without importing the model's class."""
        with self.blaming_damage():
            return self._decode(self.tree["fitted"][attribute] if attribute else self.tree)

    def has(self, attribute: str) -> bool:
        with self.blaming_damage():
            return attribute in self.tree["fitted"]

    @contextmanager
    def blaming_damage(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ValueError(f"{self.path} is damaged ({error}). Save it again.") from error

    def _decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self._decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self._decode(items))
            case {"dict": items}:
                return {name: self._decode(item) for name, item in items.items()}
            case {"array": name}:
                return self.arrays[name]
            case {"times": ticks, "dtype": dtype}:
                return self._decode(ticks).view(np.dtype(dtype))
            case {"objects": items}:
                return np.array(items, dtype=object)
            case {"record": name, "fields": items}:
                return RECORD_TYPES[name](**self._decode({"dict": items}))
            case {"model": name, "params": params, "fitted": fitted}:
                kind = getattr(import_module(MODEL_HOMES[name]), name)
                model = kind(**self._decode({"dict": params}))
                if fitted:
                    for attribute in kind._saved:
                        if attribute in fitted:
                            setattr(model, attribute, self._decode(fitted[attribute]))
                    model._restore()
                return model
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node


def _require_known_format(path: PathLike, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "fastcast" or not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not a fastcast model.")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer fastcast; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade fastcast."
        )


def _checksum(tree: str, arrays: dict[str, Array]) -> str:
    crc = zlib.crc32(tree.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.data, crc)
    return f"{crc:08x}"


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _encode(item, f"{name}.{key}", arrays) for key, item in items.items()}

    kind = type(value).__name__
    match value:
        case np.generic():
            return _encode(value.item(), name, arrays)
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | range():
            items = [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
            return {"tuple": items} if isinstance(value, tuple) else items
        case dict():
            return {"dict": each(value)}
        case np.ndarray() if value.dtype.kind in "OU":
            return {"objects": _encode(value.tolist(), name, arrays)}
        case np.ndarray() if value.dtype.kind in "mM":
            return {"times": _encode(value.view(np.int64), name, arrays), "dtype": value.dtype.str}
        case np.ndarray():
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        case Saveable() if kind in MODEL_HOMES:
            fitted = {key: getattr(value, key) for key in value._saved if hasattr(value, key)}
            return {"model": kind, "params": each(value._saved_params()), "fitted": each(fitted)}
        case _ if RECORD_TYPES.get(kind) is type(value):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}  # type: ignore[arg-type]
            return {"record": kind, "fields": each(parts)}
    raise ValueError(
        f"Cannot save {name} = {value!r}: a model file holds data, never a custom callable or "
        "class. Use a built-in choice, or pickle the model."
    )
