"""The scikit-learn estimator for ridge regression on expanded features."""

from copy import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from fastcast.backends import RowEvaluator
from fastcast.backends.selection import on_device_of
from fastcast.features.base import FeatureMap, expansion_of
from fastcast.modelfile.estimator import RowEstimator
from fastcast.modelfile.registry import cannot_learn, expect
from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout, RowPlan
from fastcast.ridge.factoring import merge_factors, qr_factor, require_room
from fastcast.ridge.fitting import RidgeFit, fit_readout, solve_factor
from fastcast.ridge.rows import Rows, standard_scaling
from fastcast.ridge.solving import Alpha, alpha_candidates
from fastcast.support import checks
from fastcast.support.checks import Array


class FeatureRidge(MultiOutputMixin, RegressorMixin, RowEstimator):
    """`make_pipeline(StandardScaler(), features, Ridge(alpha))` without the feature matrix.

    Args:
        features: `PolynomialFeatures`, `ELMFeatures`, or None for a linear model.
        alpha: The penalty on the squared weights; 0 is least squares. Given a list, or "auto",
            generalised cross-validation picks `alpha_`.
        fit_intercept: Add an intercept, which is not penalised.
        standardize: Scale the inputs to mean 0 and deviation 1 before expanding them. `fit`, or
            the first `partial_fit`, freezes this scaling.

    Example:
        >>> import numpy as np
        >>> import fastcast as fc
        >>> X = np.random.default_rng(0).normal(size=(500, 2))
        >>> model = fc.FeatureRidge(fc.PolynomialFeatures(2)).fit(X, X[:, 0] * X[:, 1])
        >>> model.predict([[2.0, 3.0]]).round(2).tolist()
        [6.0]
    """

    _saved = ("plan_", "factor_", "alpha_", "flat_output_", "target_names_", *RowEstimator._saved)
    _frozen: RowPlan | None = None
    plan_: RowPlan
    factor_: Factor | None
    flat_output_: bool
    target_names_: list[str]

    def __init__(
        self,
        features: FeatureMap | None = None,
        alpha: Alpha = "auto",
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits to these rows alone. y is (rows,) or (rows, outputs).

        In choosing alpha, a whole-number weight counts as so many rows, and any other as one.
        """
        candidates = alpha_candidates(self.alpha)
        with on_device_of(X):
            matrix = self._training_matrix(X)
            rows, flat = training_rows(matrix, y, sample_weight)
            features = self._feature_plan(rows, matrix.shape[1])
            fit = fit_readout(features, rows, candidates, self.fit_intercept)
        self._remember_columns(X, matrix)
        return self._adopt(fit, flat, _target_names(y, rows.n_targets))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows. The result equals one fit to all rows so far, with the frozen scaling."""
        candidates = alpha_candidates(self.alpha)
        matrix = self._training_matrix(X)
        rows, flat = training_rows(matrix, y, sample_weight)
        if self._frozen is not None:
            self._compare_column_names(X)
            checks.require_matrix(matrix, "FeatureRidge", self._frozen.n_inputs)
        factor = self._factor_for("partial_fit") if hasattr(self, "plan_") else None
        names = _target_names(y, rows.n_targets)
        if factor is not None:
            self._require_outputs(rows.n_targets, "y")
            checks.require_same_order(names, self.target_names_)
            flat, names = self.flat_output_, self.target_names_
        features = self._frozen or self._feature_plan(rows, matrix.shape[1])
        require_room(features, rows)
        factor = qr_factor(features, rows, factor)
        fit = solve_factor(features, factor, candidates, self.fit_intercept)
        if self._frozen is None:
            self._remember_columns(X, matrix)
        return self._adopt(fit, flat, names)

    def spawn(self) -> Self:
        """A copy that has seen no rows but keeps the frozen scaling and features, so that it can
        `partial_fit` elsewhere and `merge` back."""
        self._require_fitted()
        twin = copy(self)
        for name in ("plan_", "factor_", "alpha_", "_evaluator"):
            delattr(twin, name)
        return twin

    def merge(self, other: "FeatureRidge") -> Self:
        """Adds the rows that `other` has seen, in place. Both must scale and expand alike."""
        if not isinstance(other, FeatureRidge):
            raise TypeError(f"Can only merge another FeatureRidge, not {type(other).__name__}.")
        self._require_fitted()
        if other._frozen is not None and not hasattr(other, "plan_"):
            return self
        other._require_fitted()
        checks.require_same_order(other.target_names_, self.target_names_)
        self._require_outputs(other.plan_.n_outputs, "The other model")
        names = [getattr(model, "feature_names_in_", None) for model in (self, other)]
        if all(name is not None for name in names) and not _same(*names):
            raise ValueError(f"Cannot merge models with different columns: {names[0]}, {names[1]}.")
        for part in ("expansion", "scaling"):
            if not _same(getattr(self.plan_, part), getattr(other.plan_, part)):
                raise ValueError(
                    f"Cannot merge models whose features differ in their {part}. Make each with "
                    "spawn() from one fitted model and train it with partial_fit, or give all the "
                    "same features and standardize=False."
                )
        factor = merge_factors(self._factor_for("merge"), other._factor_for("merge"))
        fit = solve_factor(self.plan_, factor, alpha_candidates(self.alpha), self.fit_intercept)
        return self._adopt(fit, self.flat_output_, self.target_names_)

    def fit_factor(self, features: RowPlan, factor: Factor, X: Any, y: Any) -> Self:
        """Finishes a fit whose rows were factored elsewhere. X and y give only names and shapes."""
        fit = solve_factor(features, factor, alpha_candidates(self.alpha), self.fit_intercept)
        self._remember_columns(X, X)
        return self._adopt(fit, y.ndim == 1, _target_names(y, fit.plan.n_outputs))

    def predict(self, X: Any, out: Array | None = None) -> Array:
        """The outputs for each row, shaped as y was, written to `out` if that is given."""
        if type(X) is not np.ndarray or "_evaluator" not in self.__dict__:
            self._check_column_names(X)
        if not self.flat_output_:
            return self._evaluator.run(X, out)
        if out is None:
            return self._evaluator.run(X).ravel()
        if getattr(out, "shape", None) != np.shape(X)[:1]:
            require = checks.require_shape if checks.is_on_gpu(out) else checks.require_out
            require(out, np.shape(X)[:1], checks.as_floats(X, "X").dtype)
        self._evaluator.run(X, out[:, None])
        return out

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the predictions. Any argument may lie on a GPU."""
        with on_device_of(X):
            y, predicted, weight = (
                checks.as_numbers(each, "y") if checks.is_on_gpu(each) else each
                for each in (y, self.predict(X), sample_weight)
            )
        return r2_score(y, predicted, sample_weight=weight)

    @property
    def coef_(self) -> Array:
        """The weights of the features: (outputs, features), or (features,) if y was 1-D."""
        return self._readout.weights[:, 0] if self.flat_output_ else self._readout.weights.T

    @property
    def intercept_(self) -> Array | float:
        """The intercept of each output, or one number if y was 1-D."""
        return self._readout.intercept[0] if self.flat_output_ else self._readout.intercept

    @property
    def _readout(self) -> Readout:
        assert self.plan_.readout is not None
        return self.plan_.readout

    def _factor_for(self, call: str) -> Factor:
        if self.factor_ is None:
            raise cannot_learn(call)
        return self.factor_.rotated()

    def _feature_plan(self, rows: Rows, n_inputs: int) -> RowPlan:
        plan = RowPlan(expansion_of(self.features, n_inputs))
        require_room(plan, rows)
        return replace(plan, scaling=standard_scaling(rows, n_inputs)) if self.standardize else plan

    def _require_outputs(self, count: int, source: str) -> None:
        if count != self.plan_.n_outputs:
            raise ValueError(
                f"{source} has {count} outputs, but this model was fitted to "
                f"{self.plan_.n_outputs}. Call fit to start again."
            )

    def _adopt(self, fit: RidgeFit, flat_output: bool, target_names: list[str]) -> Self:
        self.plan_, self.factor_, self.alpha_ = fit
        self.flat_output_, self.target_names_ = flat_output, target_names
        self._restore()
        return self

    def _restore(self) -> None:
        plan = self.plan_
        expect(plan.readout and self.n_features_in_ == plan.n_inputs, "the plan is incomplete")
        expect(not self.flat_output_ or plan.n_outputs == 1, "too many outputs")
        if self.factor_ is not None:
            self.factor_.expect_fit(plan)
        self._frozen, self._evaluator = (
            replace(plan, readout=None),
            RowEvaluator(plan, "FeatureRidge"),
        )


def training_rows(X: Array, y: Any, sample_weight: Any) -> tuple[Rows, bool]:
    """Checks the training data. Returns its rows, and whether y is 1-D."""
    if y is None:
        raise ValueError("FeatureRidge requires y to be passed, but the target y is None.")
    y = checks.as_numbers(y, "y")
    if y.ndim not in (1, 2) or len(y) != len(X) or not y.size:
        raise ValueError(
            f"y has shape {y.shape}, but X has {len(X)} rows. Pass y as ({len(X)},) or "
            f"({len(X)}, outputs)."
        )
    weight = None
    if sample_weight is not None:
        weight = checks.as_finite(sample_weight, "sample_weight")
        if weight.shape not in ((), (len(X),)):
            raise ValueError(f"sample_weight has shape {weight.shape}, but must be ({len(X)},).")
        if weight.min() < 0 or not weight.any():
            raise ValueError("sample_weight must not be negative, and must not be all zero.")
        weight = np.broadcast_to(weight, len(X))
    return Rows.of(X, y.reshape(len(y), -1), weight), y.ndim == 1


def _target_names(y: Any, count: int) -> list[str]:
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if len(set(names)) == count and all(isinstance(name, str) for name in names):
        return names
    return ["prediction"] if count == 1 else [f"prediction_{i}" for i in range(count)]


def _same(a: Any, b: Any) -> bool:
    if is_dataclass(a) and type(a) is type(b):
        return all(_same(getattr(a, field.name), getattr(b, field.name)) for field in fields(a))
    return bool(np.array_equal(a, b))
