"""Time-delay embedding."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcast.features.base import QuickTransformer
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

# Up to so many rows, indexing beats one copy for each lag. Its table is kept to so many entries.
_SHORT_ROWS, _MOST_INDICES = 500, 2**16
# Up to so many rows, viewing each as one item costs more than it saves.
_FEW_ROWS = 20
# A block of the output stays in cache while each lag is written, yet repays a call into NumPy.
_BLOCK_BYTES, _FEWEST_BLOCK_ROWS = 2**18, 256
# So many evenly spaced lags are copied as windows, whose inner loop runs over the lags.
_MANY_LAGS = 8


class DelayEmbedding(QuickTransformer):
    """Joins each row with earlier ones: `[X[t - lag] for lag in lags]`.

    Args:
        lags: A count, where 3 means 0, 1, 2; or a list. Rows before the start repeat the first.

    Example:
        >>> import fastcast as fc
        >>> fc.DelayEmbedding(2).fit_transform([[1.0], [2.0], [3.0]]).tolist()
        [[1.0, 1.0], [2.0, 1.0], [3.0, 2.0]]
    """

    _saved = ("lags_", *QuickTransformer._saved)

    def __init__(self, lags: int | Sequence[int]) -> None:
        self.lags = lags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Takes the number and names of the inputs from X."""
        lags = checks.lag_list(self.lags, "lags", first=0)
        if not lags:
            raise ValueError("lags must name at least one lag; 1 leaves X as it is.")
        matrix = self._training_matrix(X)
        checks.require_finite(matrix, "X")
        self._remember_columns(X, matrix)
        self.lags_ = lags
        self._restore()
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column, such as "x0_lag1"."""
        names = self._input_names(input_features)
        return np.array([f"{name}_lag{lag}" for lag in self.lags_ for name in names], dtype=object)

    def _restore(self) -> None:
        self.lags_ = checks.lag_list(self.lags_, "lags", first=0)
        checks.whole_number(self.n_features_in_, "the number of inputs")
        self._evaluator = _Embedder(self.lags_, self.n_features_in_)


class _Embedder:
    def __init__(self, lags: tuple[int, ...], inputs: int) -> None:
        self._lags, self._inputs, self._deepest = lags, inputs, max(lags, default=0)
        self._indexed = min(_SHORT_ROWS, max(1, _MOST_INDICES // max(1, len(lags))))
        self._first_sources = np.subtract.outer(np.arange(self._indexed), lags)
        gaps = np.unique(np.diff(lags)).tolist() if len(lags) >= _MANY_LAGS else []
        self._spacing = gaps[0] if len(gaps) == 1 else 0

    def run(self, X: Any, out: Array | None = None) -> Array:
        X = checks.as_floats(X, "X")
        checks.require_matrix(X, "DelayEmbedding", self._inputs)
        checks.require_finite(X, "X")
        shape = len(X), len(self._lags) * X.shape[1]
        if out is None and len(X) <= self._indexed:
            return X.take(self._first_sources[: len(X)], 0, mode="clip").reshape(shape)
        if out is None:
            require_memory(
                X.nbytes * len(self._lags), f"An embedding of shape {shape}", "Use fewer lags."
            )
            out = np.empty(shape, X.dtype)
        else:
            checks.require_out(out, shape, X.dtype)
            checks.require_apart(out, X)
        # NumPy is slow on short inner loops, so each row is copied as one opaque item.
        if out.strides[1] == out.itemsize and X.shape[1] > 1 and len(X) > _FEW_ROWS:
            item = f"V{X.shape[1] * X.itemsize}"
            self._embed(np.ascontiguousarray(X).view(item), out.view(item))
        else:
            self._embed(X, out)
        return out

    def _embed(self, X: Array, out: Array) -> None:
        by_lag = out.reshape(len(X), len(self._lags), X.shape[1])
        # Indexing pads the first rows, and on short input it beats one copy per lag.
        head = len(X) if len(X) <= self._indexed else min(len(X), self._deepest)
        for first in range(0, head, self._indexed):
            sources = self._first_sources[: head - first]
            part = by_lag[first : first + len(sources)]
            X.take(sources + first if first else sources, 0, part, "clip")
        if self._spacing and len(X) > head:
            row, column = X.strides
            strides = row, -self._spacing * row, column
            by_lag[head:] = as_strided(X[head - self._lags[0] :], by_lag[head:].shape, strides)
            return
        step = max(_FEWEST_BLOCK_ROWS, _BLOCK_BYTES // (out.shape[1] * out.itemsize))
        for first in range(head, len(X), step):
            last = min(first + step, len(X))
            for at, lag in enumerate(self._lags):
                by_lag[first:last, at] = X[first - lag : last - lag]
