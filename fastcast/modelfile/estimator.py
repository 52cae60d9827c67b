"""The base classes of fastcast's scikit-learn estimators."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fastcast.modelfile.file import Saveable
from fastcast.support.checks import Array, as_numbers, require_matrix


class Estimator(Saveable, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._saved[0])

    def info(self) -> dict[str, Any]:
        """The parameters, and the sizes and settings that the fit arrived at."""
        self._require_fitted()
        fitted = {name: getattr(self, name, None) for name in self._saved}
        sizes = {name: each for name, each in fitted.items() if _is_setting(each)}
        return self.get_params(deep=False) | sizes


def _is_setting(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


class RowEstimator(Estimator):
    """An estimator of matrices, which remembers the width and the names of their columns."""

    _saved: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_")

    def _training_matrix(self, X: Any) -> Array:
        """Checks X but keeps its dtype, so that a fit can convert one block at a time."""
        matrix = as_numbers(X, "X")
        require_matrix(matrix, type(self).__name__)
        for length, noun in zip(matrix.shape, ("sample", "feature"), strict=True):
            if not length:
                raise ValueError(
                    f"X has 0 {noun}(s) (shape={matrix.shape}) while a minimum of 1 is required."
                )
        return matrix

    def _remember_columns(self, X: Any, matrix: Array) -> None:
        if hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = matrix.shape[1]

    def _check_column_names(self, X: Any) -> None:
        self._require_fitted()
        self._compare_column_names(X)

    def _compare_column_names(self, X: Any) -> None:
        names = getattr(self, "feature_names_in_", None)
        if names is not None and hasattr(X, "columns") and not np.array_equal(X.columns, names):
            validate_data(self, X, reset=False, skip_check_array=True)
