import numpy as np

from cupy._array import read
from cupy.cuda import get_current_stream, record


def gemm(transa, transb, a, b, out, alpha=1.0, beta=0.0):
    assert a.dtype == b.dtype == out.dtype
    assert transb == "N"
    stream, total = get_current_stream(), read(out, writes=True)
    record.launches.append(("gemm", stream.device_id, stream.ptr))
    with np.errstate(all="ignore"):
        product = (read(a).T if transa == "T" else read(a)) @ read(b)
        assert product.shape == out.shape
        total[...] = alpha * product + (beta * total if beta else 0)
    return out
