"""Base classes that make an expansion a scikit-learn transformer."""

from typing import Any, Protocol, Self

from numpy import ndarray
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastcast.backends import RowEvaluator
from fastcast.modelfile.estimator import RowEstimator
from fastcast.modelfile.registry import expect
from fastcast.plans.rows import Expansion, Linear, RowPlan
from fastcast.support.checks import Array, is_on_gpu, require_finite


class NamedTransformer(TransformerMixin, RowEstimator):
    def _input_names(self, input_features: Any) -> Array:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Evaluator(Protocol):
    def run(self, X: Any, out: Array | None = None, /) -> Array: ...


class _CheckedMap(NamedTransformer):
    """The slow path. scikit-learn wraps it for `set_output`, which costs microseconds a call."""

    _evaluator: Evaluator

    def transform(self, X: Any, out: Array | None = None) -> Any:
        self._check_column_names(X)
        return self._evaluator.run(X, out)


class QuickTransformer(_CheckedMap, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hands a plain array straight to its evaluator."""

    def transform(self, X: Any, out: Array | None = None) -> Any:
        """The features of each row of X, written to `out` if that is given."""
        if (
            type(X) is ndarray
            and hasattr(self, "_evaluator")
            and not hasattr(self, "_sklearn_output_config")
            and get_config()["transform_output"] == "default"
        ):
            return self._evaluator.run(X, out)
        return super().transform(X, out)


class FeatureMap(QuickTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A fixed expansion of each row, which kernels can fuse with a readout."""

    _saved = ("plan_", *RowEstimator._saved)
    plan_: RowPlan

    def expansion(self, n_inputs: int) -> Expansion:
        """Builds the expansion that these parameters describe, for `n_inputs` inputs."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Takes the number and names of the inputs from X."""
        matrix = self._training_matrix(X)
        require_finite(matrix, "X")
        return self._fit_columns(X, matrix)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fits to X, and returns the features of its rows."""
        # The kernel checks for NaN as it goes, which saves fit's pass over X.
        first_row = X[:1] if is_on_gpu(X) else X
        return self._fit_columns(X, self._training_matrix(first_row)).transform(X)

    @property
    def n_output_features_(self) -> int:
        """The number of columns that `transform` gives."""
        return self.plan_.n_outputs

    def _fit_columns(self, X: Any, matrix: Array) -> Self:
        expansion = self.expansion(matrix.shape[1])
        self._remember_columns(X, matrix)
        self._adopt(RowPlan(expansion))
        return self

    def _adopt(self, plan: RowPlan) -> None:
        self.plan_, self._evaluator = plan, RowEvaluator(plan, type(self).__name__)

    def _restore(self) -> None:
        expect(self.n_features_in_ == self.plan_.n_inputs, "the plan does not fit the inputs")
        self._adopt(self.plan_)


def expansion_of(features: FeatureMap | None, n_inputs: int) -> Expansion:
    """Builds the expansion for a model's `features` parameter. None means a linear model."""
    if features is None:
        return Linear(n_inputs)
    if not isinstance(features, FeatureMap):
        raise TypeError(
            "features must be fastcast's PolynomialFeatures or ELMFeatures, or None, not "
            f"{type(features).__module__}.{type(features).__name__}. Put other transformers "
            "before the model in a Pipeline."
        )
    return features.expansion(n_inputs)
