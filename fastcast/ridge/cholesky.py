"""LAPACK's Cholesky solve without the GIL. scipy.linalg holds that, and NumPy's is half as fast."""

import ctypes

import numpy as np
from scipy.linalg import cython_lapack

from fastcast.support.checks import Array


def _address(capsule: object) -> int:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


_EightPointers = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)
_dposv = _EightPointers(_address(cython_lapack.__pyx_capi__["dposv"]))


def solve_penalised(gram: Array, right: Array, penalty: Array | float) -> Array:
    """(gram + diag(penalty))⁻¹ @ right, for a symmetric gram."""
    matrix, solution = np.array(gram, np.float64, order="C"), np.array(right, np.float64, order="F")
    assert matrix.shape == (len(solution),) * 2
    matrix.flat[:: len(matrix) + 1] += penalty
    # On a little-endian machine these serve a LAPACK of either integer width.
    failed = ctypes.c_int64()
    n, columns = (ctypes.byref(ctypes.c_int64(size)) for size in solution.shape)
    _dposv(b"L", n, columns, matrix.ctypes, n, solution.ctypes, n, ctypes.byref(failed))
    if failed.value:
        # The penalty was lost in the rounding of a few huge rows.
        return solve_penalised(gram, right, 100 * penalty + 1e-12 * gram.diagonal().max())
    return solution
