def gemm(transa, transb, a, b, out, beta=0.0):
    assert a.dtype == b.dtype == out.dtype
    assert transb == "N"
    out[...] = (a.T if transa == "T" else a) @ b + (beta * out if beta else 0)
    return out
