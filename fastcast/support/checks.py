"""Converts and checks the user's arguments. Each error names the cause and the fix."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcast.support.memory import require_memory

Array = NDArray[Any]
SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
OVERLAP = "out overlaps X in memory. Pass a separate array, or leave out unset."
_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
# Counts and sizes end up in int64 arrays.
_LARGEST_COUNT = 2**63 - 1


def is_on_gpu(values: Any) -> bool:
    if type(values) is np.ndarray or not hasattr(type(values), "__dlpack_device__"):
        return False
    return values.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)


def as_numbers(values: Any, name: str) -> Array:
    """Converts to an array of real numbers, without a copy if it already is one."""
    if type(values) is not np.ndarray:
        values = _unwrap(values, name)
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: pass {name}'s real and imaginary parts.")
    if values.dtype.kind in "mM":
        raise TypeError(f"{name} holds dates or durations. Convert them to numbers first.")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must hold only numbers ({error}). Drop, fill or encode the other values."
        ) from None


def _unwrap(values: Any, name: str) -> Array:
    if hasattr(type(values), "toarray"):
        raise TypeError(f"{name} is sparse, and dense data is required. Pass {name}.toarray().")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if hasattr(type(values), "iloc") and values.ndim == 2:
        if len(values) < 1000 and (small := values.to_numpy()).dtype.kind == "f":
            return small  # asking for the dtypes would cost more than the rest of the call
        dtypes = set(values.dtypes)
        if dtypes != {np.dtype(np.float32)} and all(dtype.kind in "biuf" for dtype in dtypes):
            # NumPy would box every cell of a frame that mixes booleans or nullable columns in.
            return values.to_numpy(dtype=np.float64)
    elif hasattr(values, "detach"):
        values = values.detach().cpu()
    elif is_on_gpu(values):
        values = values.get()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, with rows of one length: {error}") from None


def float_type(dtype: np.dtype) -> np.dtype:
    """float32 stays float32, and every other dtype is computed in float64."""
    return SINGLE if dtype.kind == "f" and dtype.itemsize == 4 else DOUBLE


def as_floats(values: Any, name: str) -> Array:
    array = as_numbers(values, name)
    return array.astype(float_type(array.dtype), copy=not array.flags.aligned)


def as_finite(values: Any, name: str, allows_nan: bool = False) -> Array:
    array = as_numbers(values, name)
    array = array.astype(DOUBLE, copy=not array.flags.aligned)
    require_finite(np.where(np.isnan(array), 0, array) if allows_nan else array, name)
    return array


def require_matrix(X: Any, owner: str, width: int | None = None) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D, (rows, inputs), but has shape {tuple(X.shape)}. Reshape your data: "
            "a Series with X.to_frame(), and an array with X.reshape(-1, 1) for one input or "
            "X.reshape(1, -1) for one row."
        )
    if width is not None and X.shape[1] != width:
        raise ValueError(
            f"X has {X.shape[1]} features, but {owner} is expecting {width} features as input. "
            "Pass the columns that it was fitted on."
        )


def require_finite(values: Array, name: str, first_row: int = 0) -> None:
    finite = np.isfinite(values)
    if np.count_nonzero(finite) == finite.size:  # three times as fast as all() on one row
        return
    at = np.unravel_index(np.argmin(finite), values.shape)
    problem = "NaN" if np.isnan(values[at]) else "infinity"
    index = [int(i) + (first_row if axis == 0 else 0) for axis, i in enumerate(at)]
    place = f"row {index[0]}, column {index[1]}" if len(index) == 2 else f"index {index}"
    raise ValueError(f"{name} contains {problem} at {place}. Fill or drop such values first.")


def require_out(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    require_shape(out, shape, dtype)
    if not out.flags.writeable:
        raise ValueError("out is read-only. Pass a writable array.")


def require_shape(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out has shape {out.shape} and dtype {out.dtype}, but the result has shape {shape} "
            f"and dtype {dtype}. Pass np.empty({shape}, np.{dtype})."
        )


def require_apart(out: Array, X: Array) -> None:
    if np.may_share_memory(out, X) and np.shares_memory(out, X):
        raise ValueError(OVERLAP)


def require_same_order(given: Any, names: list[str]) -> None:
    """Refuses columns that are a permutation of `names`. Input without labels passes."""
    if given is None or type(given) is np.ndarray:
        return
    labels = given
    if not isinstance(given, list):
        labels = getattr(given, "columns", getattr(given, "index", ()))
    if callable(labels) or len(labels) != len(names) or list(labels) == names:
        return
    if all(isinstance(each, str) for each in labels) and sorted(labels) == sorted(names):
        raise ValueError(
            f"The columns {list(labels)} are in another order than at the fit, {names}."
        )


def whole_number(value: Any, name: str, least: int = 1, most: float = _LARGEST_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}.")
    return int(value)


def is_auto(value: Any, name: str) -> bool:
    """Any other word is an error."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} takes no word but 'auto', not {value!r}. Pass that or numbers.")
    return isinstance(value, str)


def whole_or_auto(value: Any, name: str, least: int, most: float = _LARGEST_COUNT) -> int | None:
    return None if is_auto(value, name) else whole_number(value, name, least, most)


def real_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (math.isfinite(value) and least <= float(value) <= most):
        bounds = f"at least {least}" if most == math.inf else f"between {least} and {most}"
        limits = "" if least == -math.inf else f" and {bounds}"
        raise ValueError(f"{name} must be finite{limits}, not {value}.")
    return float(value)


def python_value(value: Any) -> Any:
    """Unwraps a NumPy scalar, such as a grid search passes."""
    return value.item() if isinstance(value, np.generic) else value


def one_of(value: Any, name: str, choices: Collection[Any]) -> Any:
    value = python_value(value)
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def lag_list(lags: Any, name: str, first: int) -> tuple[int, ...]:
    """Expands a count to that many lags, starting at `first`. A list is checked and kept."""
    if np.ndim(lags) == 0:
        count = whole_number(lags, name, least=0)
        require_memory(40 * count, f"{count:,} {name}", "Use fewer.")
        return tuple(range(first, first + count))
    listed = tuple(whole_number(lag, f"each of {name}", least=first) for lag in lags)
    if len(set(listed)) < len(listed):
        raise ValueError(f"{name} repeats a lag: {list(listed)}. List each once.")
    return listed


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). Install the '{extra}' extra, "
            f"fastcast[{extra}]: in a clone of fastcast, run pip install '.[{extra}]'"
        ) from error
