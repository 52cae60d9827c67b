"""torch tensors that claim to lie on a device of the stand-in for CuPy."""

import cupy
import numpy as np
import torch
from cupy._array import DLPACK_CUDA


class _Tensor(torch.Tensor):
    """torch keeps the subclass through views and arithmetic, and with it the device."""

    ordinal: int

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.ordinal

    def __dlpack__(self, *, stream):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        if self.ordinal != cupy.cuda.Device().id:
            raise BufferError("Can't export tensors on a different CUDA device index.")
        return self.as_subclass(torch.Tensor).numpy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Can't convert a CUDA tensor to NumPy. Use Tensor.cpu() first.")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()


_KINDS = [type("Tensor", (_Tensor,), {"ordinal": each}) for each in range(cupy.cuda.DEVICES)]


def tensor(values, device=0):
    return torch.from_numpy(np.array(values)).as_subclass(_KINDS[device])
