"""One safetensors file for every kind of model. docs/architecture.md describes the format."""

import json
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors
import safetensors.numpy

from fastcast.modelfile.labels import label_node, label_of
from fastcast.modelfile.migrations import migrate
from fastcast.modelfile.registry import MODEL_TAGS, MODEL_TYPES, RECORD_TAGS, RECORD_TYPES, expect
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import Array, one_of

FORMAT_VERSION = 6
# Versions 1 and 2 are migrated, while later ones open through the defaults of the newer fields.
_LAST_MIGRATED_VERSION = 2


class Saveable:
    """A model that is its parameters plus the fitted attributes named in `_saved`."""

    _saved: ClassVar[tuple[str, ...]]

    def save(self, path: PathLike, *, trainable: bool = True) -> None:
        """Writes the fitted model to one file, which `fastcast.load` opens. Any file there is
        replaced. With `trainable=False` it gives the same answers, but cannot learn from more rows.
        """
        self._require_fitted()
        arrays: dict[str, Array] = {}
        trainable = one_of(trainable, "trainable", (True, False))
        tree = json.dumps(_encode(self, "model", arrays, trainable))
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

    def _saved_attributes(self, trainable: bool) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self._saved if hasattr(self, key)}

    def _restore(self) -> None:
        """Checks the loaded attributes against one another, and derives the rest."""


def checksum(model: Saveable) -> str:
    """Returns the checksum that the model's file would have."""
    arrays: dict[str, Array] = {}
    return _checksum(json.dumps(_encode(model, "model", arrays)), arrays)


def load(path: PathLike) -> Any:
    """Opens a model that `save` wrote. No code from the file is run.

    Example:
        >>> import fastcast as fc
        >>> fc.PolynomialFeatures(2).fit([[1.0]]).save("squares.safetensors")
        >>> fc.load("squares.safetensors").transform([[3.0]]).tolist()
        [[1.0, 3.0, 9.0]]
    """
    return ModelFile.read(path).decode()


@dataclass(frozen=True)
class ModelFile:
    """The contents of a file, in the current format whichever version wrote it."""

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
        with _reporting_damage(path):
            root = json.loads(tree)
            if int(metadata["format_version"]) <= _LAST_MIGRATED_VERSION:
                root, arrays = migrate(root, arrays)
        return cls(path, root, arrays, metadata["checksum"])

    @property
    def kind(self) -> str:
        """The public name of the model's class."""
        with self.reporting_damage():
            return MODEL_TYPES[self.tree["model"]][1]

    def decode(self, attribute: str | None = None) -> Any:
        """Builds the model, or one fitted attribute without importing the model's class."""
        with self.reporting_damage():
            return self._decode(self.tree["fitted"][attribute] if attribute else self.tree)

    def has(self, attribute: str) -> bool:
        with self.reporting_damage():
            return attribute in self.tree["fitted"]

    def reporting_damage(self) -> AbstractContextManager[None]:
        """Turns a failed consistency check into an error that names the file."""
        return _reporting_damage(self.path)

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
            case {"text": data, "offsets": offsets, "shape": shape}:
                return _unpack_text(self._decode(data), self._decode(offsets)).reshape(shape)
            case {"integers": values, "shape": shape}:
                numbers = self._decode(values)
                expect(numbers.dtype.kind in "iu", "labels must be whole numbers")
                return numbers.astype(object).reshape(shape)
            case {"objects": items}:
                return _object_array(self._decode(items))
            case {"label": tag, "spelling": spelling, "zone": zone}:
                return label_of(tag, spelling, zone)
            case {"record": tag, "fields": items}:
                return RECORD_TYPES[tag](**self._decode({"dict": items}))
            case {"model": tag, "params": params, "fitted": fitted}:
                module, name = MODEL_TYPES[tag]
                kind = getattr(import_module(module), name)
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


@contextmanager
def _reporting_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{path} is damaged ({error}). Save it again.") from error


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


def _encode(value: Any, name: str, arrays: dict[str, Array], trainable: bool = True) -> Any:
    def each(items: dict[Any, Any]) -> dict[Any, Any]:
        return {key: _encode(it, f"{name}.{key}", arrays, trainable) for key, it in items.items()}

    if hasattr(value, "as_saved") and RECORD_TAGS.keys() & type(value).__mro__:
        value = value.as_saved(trainable)
    match value:
        case np.generic():
            return _encode(value.item(), name, arrays)
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | range():
            items = list(each(dict(enumerate(value))).values())
            return {"tuple": items} if isinstance(value, tuple) else items
        case dict():
            return {"dict": each(value)}
        case np.ndarray() if value.dtype.kind in "OUT":
            return _encode_labels(value, name, arrays)
        case np.ndarray() if value.dtype.kind in "mM":
            return {"times": _encode(value.view(np.int64), name, arrays), "dtype": value.dtype.str}
        case np.ndarray():
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        case Saveable() if tag := MODEL_TAGS.get(type(value).__name__):
            fitted = value._saved_attributes(trainable)
            return {"model": tag, "params": each(value._saved_params()), "fitted": each(fitted)}
        case _ if tag := RECORD_TAGS.get(type(value)):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"record": tag, "fields": each(parts)}
        case _ if node := label_node(value):
            return node
    raise ValueError(
        f"Cannot save {name} = {value!r}: a model file holds data, never a custom callable or "
        "class. Use a built-in choice, or pickle the model."
    )


def _encode_labels(labels: Array, name: str, arrays: dict[str, Array]) -> Any:
    """Text and whole numbers go into tensors, because safetensors limits the header to 100 MB."""
    items, shape = labels.ravel().tolist(), list(labels.shape)
    types = set(map(type, items))
    if all(issubclass(each, str) for each in types):
        # Offsets count code points, so that loading decodes once and then slices.
        data = np.frombuffer("".join(items).encode("utf-8", "surrogatepass"), np.uint8)
        parts = {"text": data, "offsets": np.cumsum([0, *map(len, items)], dtype=np.int64)}
        return _encode(parts, name, arrays)["dict"] | {"shape": shape}
    is_whole = all(each is int or issubclass(each, np.integer) for each in types)
    # NumPy falls back to floats or objects for numbers that no 64-bit type holds.
    if is_whole and (numbers := np.array(items)).dtype.kind in "iu":
        return {"integers": _encode(numbers, name, arrays), "shape": shape}
    try:
        return {"objects": _encode(labels.tolist(), name, arrays)}
    except ValueError:
        kinds = " and ".join(sorted(each.__name__ for each in types))
        raise ValueError(
            f"Cannot save ids or labels of type {kinds}, such as {items[0]!r}. Convert their "
            "column to text, as with astype(str), and fit again; or pickle the model."
        ) from None


def _object_array(items: list[Any]) -> Array:
    """Nested lists are its axes. NumPy would make one of tuples too, which are single labels."""
    if items and isinstance(items[0], list):
        return np.stack([_object_array(each) for each in items])
    return np.fromiter(items, object, len(items))


def _unpack_text(data: Array, offsets: Array) -> Array:
    expect(data.dtype == np.uint8 and offsets.dtype == np.int64, "text has the wrong dtype")
    text = data.tobytes().decode("utf-8", "surrogatepass")
    spans_text = offsets.ndim == 1 and offsets[0] == 0 and offsets[-1] == len(text)
    expect(spans_text and (offsets[:-1] <= offsets[1:]).all(), "the offsets do not fit the text")
    return np.array([text[start:end] for start, end in pairwise(offsets.tolist())], dtype=object)
