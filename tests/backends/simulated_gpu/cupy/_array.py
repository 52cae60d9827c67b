"""Device arrays, and their exchange through DLPack."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cupy.cuda import Device, Stream, get_current_stream, record

DLPACK_CUDA = 2


class Memory:
    """An allocation or a DLPack import, which remembers the stream that last wrote to it."""

    def __init__(self, values, device):
        self.ptr, self.device, self._writer = values.ctypes.data, device, None

    def use(self, stream, writes=False):
        if self.device != stream.device_id:
            raise ValueError(f"The array is on device {self.device}, not on {stream.device_id}.")
        queue, then = self._writer or (stream.queue, None)
        if queue is not stream.queue and queue.synchronised == then:
            raise RuntimeError("A race: another stream may still be writing to this array.")
        if writes:
            self._writer = stream.queue, stream.queue.synchronised


def read(array, writes=False):
    """The NumPy array behind an operand of work on the current stream."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    array._memory.use(get_current_stream(), writes)
    return array._values


def created(values):
    values = np.asarray(values)
    record.allocated_bytes += values.nbytes
    array = ndarray(values, Memory(values, Device().id))
    read(array, writes=True)
    return array


def _operand(value):
    return value if np.isscalar(value) else read(value)


def _forwarded(name):
    return property(lambda self: getattr(self._values, name))


class ndarray(NDArrayOperatorsMixin):
    shape, dtype, strides = map(_forwarded, ["shape", "dtype", "strides"])
    ndim, size, itemsize = map(_forwarded, ["ndim", "size", "itemsize"])

    def __init__(self, values, memory):
        self._values, self._memory = values, memory

    @property
    def device(self):
        return Device(self._memory.device)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data, mem=self._memory)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_function__(self, function, types, arguments, options):
        return self.shape if function is np.shape else NotImplemented

    def __array_ufunc__(self, ufunc, method, *operands, out=None):
        with np.errstate(all="ignore"):
            if out is None:
                return created(ufunc(*map(_operand, operands)))
            ufunc(*map(_operand, operands), out=read(out[0], writes=True))
        return out[0]

    def __len__(self):
        return len(self._values)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        view = self._values[key if ... in key else (*key, ...)]
        return ndarray(view, self._memory)

    def __setitem__(self, key, value):
        read(self, writes=True)[key] = _operand(value)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def all(self, axis=None):
        return created(read(self).all(axis))

    def astype(self, dtype, copy=True):
        return created(read(self).astype(dtype)) if copy or dtype != self.dtype else self

    def ravel(self):
        if self._values.flags.c_contiguous:
            return ndarray(self._values.ravel(), self._memory)
        return created(read(self).flatten())

    def set(self, arr, stream=None):
        self._require_twin(arr)
        stream, sent = stream or get_current_stream(), arr.tobytes()
        self._memory.use(stream, writes=True)
        self._values[...] = arr

        def require_untouched():
            assert arr.tobytes() == sent, "A race: the host wrote to memory that was being sent."

        stream.queue.endings.append(require_untouched)

    def get(self, stream=None, order="C", out=None, blocking=True):
        """`out` holds rubbish until the stream is synchronised."""
        stream = stream or get_current_stream()
        if not stream.ptr:  # only the default stream serves every device
            with self.device:
                stream = Stream(null=True)
        self._memory.use(stream)
        values = self._values.copy()
        if out is None:
            out = np.empty_like(values)
        else:
            self._require_twin(out)
        out.reshape(-1).view(np.uint8)[:] = 255
        stream.queue.endings.append(lambda: np.copyto(out, values))
        if blocking:
            stream.synchronize()
        return out

    def _require_twin(self, host):
        if type(host) is not np.ndarray or (host.shape, host.dtype) != (self.shape, self.dtype):
            raise TypeError("A copy needs a NumPy array of the same shape and dtype.")
        if not (host.flags.c_contiguous and self._values.flags.c_contiguous):
            raise RuntimeError("A copy needs contiguous arrays.")

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._memory.device

    def __dlpack__(self, *, stream=None):
        return self._values


def asarray(values, dtype=None):
    if not isinstance(values, ndarray):
        return created(np.array(values, dtype))
    return values.astype(dtype or values.dtype, copy=False)


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def from_dlpack(array):
    """A simulated capsule is the NumPy array that holds the values."""
    kind, device = array.__dlpack_device__()
    if kind != DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    with Device(device):
        values = array.__dlpack__(stream=get_current_stream().ptr or 1)
    return ndarray(values, Memory(values, device))


def may_share_memory(a, b):
    """CuPy takes arrays whose allocations start at different addresses to be apart."""
    return a.data.mem.ptr == b.data.mem.ptr and np.may_share_memory(a._values, b._values)
