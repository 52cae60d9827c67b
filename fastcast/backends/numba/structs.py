"""Records that compiled code takes by reference. Numba unpacks a tuple of arrays on every call,
which takes longer than a step of a small model."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from numba import types
from numba.experimental import structref
from numba.extending import overload_method

from fastcast.backends.numba.activations import compiled

T = TypeVar("T")
_CONSTRUCTORS: dict[type, Callable[[tuple], Any]] = {}


class _StructType(types.StructRef):
    pass


structref.register(_StructType)
structref.define_boxing(_StructType, structref.StructRefProxy)


@dataclass_transform()
def struct(cls: type[T]) -> type[T]:
    """Makes a dataclass that `handle` can pass to compiled code."""
    made: Any = dataclass(cls)
    structref.define_constructor(made, _StructType, [each.name for each in fields(made)])

    def construct(values: tuple) -> Any:
        return made(*values)

    construct.__qualname__ = f"construct_{cls.__name__}"  # Numba names its cache files by this.
    _CONSTRUCTORS[made] = compiled(construct)
    return made


def handle(record: T) -> T:
    """What compiled code takes for a `struct`. It shares the record's arrays."""
    return _CONSTRUCTORS[type(record)](tuple(vars(record).values()))


def method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets compiled code call the function as a method of its first argument."""
    choose = wraps(function)(lambda *types: function)
    options: Any = {"jit_options": {"error_model": "numpy"}}
    overload_method(_StructType, function.__name__, **options)(choose)
    return function


def own(values: Any, dtype: type = np.float64) -> Any:
    """A writable copy in C order, so that Numba compiles each kernel once."""
    return np.array(values, dtype, order="C")
