"""Passes host arrays through a kernel, in chunks of pinned memory."""

from collections import defaultdict, deque
from itertools import cycle

import cupy
import cupyx
import numpy as np

from fastcast.backends.cuda.kernels import DeviceKernel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# Long enough that a copy outlasts its launch many times. Each calling thread pins two for good.
_CHUNK_BYTES = 2**24


class Staging:
    """Keeps streams and pinned memory between calls. Pinning is slow, and CuPy's memory pool
    reuses a block only on the stream that freed it."""

    def __init__(self) -> None:
        self._idle: defaultdict[int, deque[list[_Lane]]] = defaultdict(deque)

    def run(self, kernel: DeviceKernel, X: Array, out: Array) -> bool:
        """Two lanes take turns, so that one chunk is copied while the other is computed."""
        idle = self._idle[cupy.cuda.Device().id]
        try:
            lanes = idle.pop()
        except IndexError:
            lanes = [_Lane(), _Lane()]
        step = max(1, _CHUNK_BYTES // (X.itemsize * (X.shape[1] + out.shape[1])))
        try:
            for lane, part in zip(cycle(lanes), slices(len(X), step)):
                if not lane.collect():
                    return False
                lane.start(kernel, X[part], out[part])
            return all(lane.collect() for lane in lanes)
        finally:
            for lane in lanes:
                lane.abandon()
            idle.append(lanes)


class _Lane:
    """A stream, and the pinned memory of the chunk that it is working on."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._pinned, self._failed = np.empty(0, np.uint8), cupyx.empty_pinned(1, np.int32)
        self._pending: tuple[Array, Array] | None = None

    def start(self, kernel: DeviceKernel, X: Array, out: Array) -> None:
        size = X.nbytes + out.nbytes
        if size > len(self._pinned):
            self._pinned = cupyx.empty_pinned(max(size, _CHUNK_BYTES), np.uint8)
        sent = self._pinned[: X.nbytes].view(X.dtype).reshape(X.shape)
        received = self._pinned[X.nbytes : size].view(X.dtype).reshape(out.shape)
        sent[...] = X
        with self._stream:
            x, result = cupy.empty(X.shape, X.dtype), cupy.empty(out.shape, X.dtype)
            failed = cupy.zeros(1, np.int32)
            x.set(sent, self._stream)
            kernel(x, result, failed)
            result.get(self._stream, out=received, blocking=False)
            failed.get(self._stream, out=self._failed, blocking=False)
        self._pending = received, out

    def collect(self) -> bool:
        """Waits for the chunk, if there is one, and returns whether it is finite."""
        if self._pending is None:
            return True
        (received, out), self._pending = self._pending, None
        self._stream.synchronize()
        out[...] = received
        return not self._failed[0]

    def abandon(self) -> None:
        self._pending = None
        self._stream.synchronize()
