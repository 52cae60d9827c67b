"""Two devices, their streams, and a record of what was done on them."""

import threading
from itertools import count
from types import MappingProxyType, SimpleNamespace

DEVICES = 2
runtime = SimpleNamespace(getDeviceCount=lambda: DEVICES)

# Not CuPy's. A launch is (kernel, device, stream pointer).
record = SimpleNamespace(streams=0, pinned=0, allocated_bytes=0, launches=[])


class _Current(threading.local):
    """As in CUDA, each thread starts on device 0 and its default stream."""

    def __init__(self):
        self.devices, self.streams = [0], [[] for _ in range(DEVICES)]


class Queue:
    """What a stream does when it is next synchronised, and how often it has been."""

    def __init__(self):
        self.endings, self.synchronised = [], 0


_current, _pointers, _queues = _Current(), count(100), {}


class Device:
    mem_info = 2**33, 2**33
    attributes = MappingProxyType({"MaxSharedMemoryPerBlockOptin": 227 * 1024})

    def __init__(self, device=None):
        self.id = _current.devices[-1] if device is None else int(device)
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")

    def __enter__(self):
        _current.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _current.devices.pop()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        record.streams += not null
        self._open(0 if null else next(_pointers))

    def _open(self, pointer):
        self.ptr, self.device_id = pointer, Device().id
        self.queue = _queues.setdefault((self.device_id, pointer), Queue())

    @classmethod
    def from_external(cls, other):
        version, pointer = other.__cuda_stream__()
        assert version == 0 and type(pointer) is int
        stream = cls.__new__(cls)
        stream._open(pointer)
        return stream

    def __enter__(self):
        if self.device_id != Device().id:
            raise RuntimeError(f"The stream is of device {self.device_id}, not the current one.")
        _current.streams[self.device_id].append(self)
        return self

    def __exit__(self, *error):
        _current.streams[self.device_id].pop()

    def synchronize(self):
        self.queue.synchronised += 1
        while self.queue.endings:
            self.queue.endings.pop(0)()


def get_current_stream():
    entered = _current.streams[Device().id]
    return entered[-1] if entered else Stream(null=True)
