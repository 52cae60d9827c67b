"""Activations that LLVM can vectorise; calls into libm stay scalar. The method of tanh and
sigmoid is explained in csrc/kernels/activation.hpp."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic, overload

from fastcast.plans.rows import NODE_ACTIVATIONS
from fastcast.support.checks import Array

TANH, SIGMOID, RELU, SIN, CUBE = map(
    NODE_ACTIVATIONS.index, ("tanh", "sigmoid", "relu", "sin", "cube")
)
PI_PARTS = (3.141592653589793, 1.2246467991473532e-16, -2.9947698097183397e-33)
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, 0, -1))
LARGEST_REDUCIBLE = 1e9

compiled: Any = njit(cache=True, nogil=True, error_model="numpy")
# Sums are vectorised only if they may be reordered. NaN keeps its meaning.
reordering: Any = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)
inlined = njit(inline="always", error_model="numpy")


def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """Computes a * b + c with one rounding, in the type of a."""
    return a(a, a, a), lambda context, builder, signature, arguments: builder.fma(*arguments)


fma: Any = intrinsic(_fma)


def exp_of_twice(x: float, lift: int) -> tuple[float, float, float]:
    """Returns (power, p, q) such that exp(2x) * 2**lift = power * (q + p) / (q - p)."""
    raise TypeError("only compiled code can call this")


@overload(exp_of_twice, inline="always")
def _exp_of_twice(x, lift):  # type: ignore[no-untyped-def]  # Numba compares the signatures
    def wide(x, lift):  # type: ignore[no-untyped-def]
        rounder = 1.5 * 2.0**52 + 1023 + lift
        rounded = fma(x, 2.8853900817779268, rounder)
        n = rounded - rounder
        t = fma(n, -9.541074646352939e-11, fma(n, -0.3465735901845619, x))
        z = t * t
        p = t * fma(z + 105.06304932395882, z, 945.6620924502113)
        q = fma(fma(z, 15.006303277216263, 420.28374680735834), z, 945.6620924502113)
        return np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64), p, q

    def narrow(x, lift):  # type: ignore[no-untyped-def]
        rounder = np.float32(1.5 * 2.0**23 + 127 + lift)
        rounded = fma(x, 2.8853900817779268, rounder)
        n = rounded - rounder
        t = fma(n, -7.143034e-07, fma(n, -0.3465728759765625, x))
        z = t * t
        power = np.int32(np.float32(rounded).view(np.int32) << 23).view(np.float32)
        return power, t * (z + np.float32(15)), fma(z, 6.0, 15.0)

    return wide if x == types.float64 else narrow


@inlined
def _reduced_angle(x: float) -> float:
    """Reduces x to the angle in [-pi/2, pi/2] that has the same sine."""
    n = np.rint(x * (1 / math.pi))
    r = fma(n, -PI_PARTS[2], fma(n, -PI_PARTS[1], fma(n, -PI_PARTS[0], x)))
    return r * (1 - 2 * abs(n - 2 * np.rint(n / 2)))


@inlined
def _sine(r: float, is_double: bool) -> float:
    z, c = r * r, SINE_SERIES
    series = fma(z, c[4], c[5])
    if is_double:
        series = fma(fma(fma(fma(fma(z, c[0], c[1]), z, c[2]), z, c[3]), z, c[4]), z, c[5])
    series = fma(fma(fma(fma(series, z, c[6]), z, c[7]), z, c[8]), z, c[9])
    return fma(series * z, r, r)


@compiled
def activate(values: Array, activation: int) -> None:
    """Applies the activation to a 1-D array in place."""
    T: Callable[[float], Any] = values.dtype.type
    if activation == TANH:
        for i in range(len(values)):
            power, p, q = exp_of_twice(min(max(values[i], T(-20)), T(20)), 0)
            below, above = power - T(1), power + T(1)
            values[i] = fma(below, q, above * p) / fma(above, q, below * p)
    elif activation == SIGMOID:
        underflow = T(-746 if values.itemsize == 8 else -105)
        for i in range(len(values)):
            power, p, q = exp_of_twice(min(max(values[i], underflow), T(40)) * T(0.5), 56)
            rising = power * (q + p)
            values[i] = rising / fma(q - p, 2.0**56, rising)
    elif activation == RELU:
        for i in range(len(values)):
            values[i] = max(values[i], T(0))
    elif activation == CUBE:
        for i in range(len(values)):
            values[i] *= values[i] * values[i]
    elif activation == SIN:
        reducible = True
        for i in range(len(values)):
            reducible &= abs(values[i]) < LARGEST_REDUCIBLE
        if reducible:
            for i in range(len(values)):
                values[i] = _sine(T(_reduced_angle(np.float64(values[i]))), values.itemsize == 8)
        else:
            np.sin(values, values)
