"""What a control loop reads of a fitted model, whether that is in memory or in a file."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from fastcast.backends.protocol import Engine
from fastcast.modelfile.file import ModelFile
from fastcast.modelfile.registry import cannot_learn, expect_array
from fastcast.plans.factor import Factor, RlsStart
from fastcast.plans.learning import MOST_WEIGHTS, FilterStart, WeightCovariance
from fastcast.plans.transition import Transition
from fastcast.support.atomic import PathLike
from fastcast.support.checks import Array

KINDS = ("NARX", "StateSpace")


@dataclass(frozen=True)
class FittedModel:
    """
    Attributes:
        factor, alpha: For learning by recursive least squares.
        covariance: For learning by the filter. A model has this or a factor, if it can learn.
        state, forgetting: If a stepper saved the model, the arguments of `Engine.reset`, and how
            fast that stepper forgot.
        loss: What a NARX was fitted by, if its file says.
        limits, example: The range of the training data, if the file has it, and some of its rows.
        estimator: Builds the whole model, which imports scikit-learn.
    """

    plan: Transition
    names: tuple[list[str], list[str]]
    factor: Factor | None
    alpha: float
    covariance: WeightCovariance | None
    state: tuple[Array, ...] | None
    forgetting: float | None
    loss: str | None
    limits: Array | None
    example: tuple[Array, Array]
    estimator: Callable[[], Any]

    @classmethod
    def of(cls, model: Any) -> "FittedModel":
        model._require_fitted()
        twin = copy(model)  # A later fit of the model must not reach its steppers.
        return cls._from(lambda name: getattr(twin, name, None), lambda: copy(twin))

    @classmethod
    def read(cls, path: PathLike) -> "FittedModel":
        file = ModelFile.read(path)
        if file.kind not in KINDS:
            raise ValueError(f"{path} holds a {file.kind}, not a NARX or a StateSpace.")
        return cls._from(lambda name: file.decode(name) if file.has(name) else None, file.decode)

    @classmethod
    def _from(cls, get: Callable[[str], Any], estimator: Callable[[], Any]) -> "FittedModel":
        names = get("output_names_"), get("input_names_")
        learning = map(get, ("factor_", "alpha_", "covariance_", "state_", "forgetting_", "loss_"))
        data = get("range_"), get("example_")
        return cls(get("plan_"), names, *learning, *data, estimator)  # type: ignore[call-arg]

    def __post_init__(self) -> None:
        if self.factor:
            self.factor.expect_fit(self.plan.row)
        if self.covariance:
            self.covariance.expect_fit(self.plan)
        for values in self.state or ():
            expect_array(values, "the state", *values.shape)

    def why_cannot_learn(self) -> ValueError:
        """The error for a model that has neither a factor nor a covariance."""
        count = len(self.plan.weights())
        if count <= MOST_WEIGHTS or not (self.plan.latent or self.loss == "simulation"):
            return cannot_learn("learn")
        smaller = "fewer states or nodes" if self.plan.latent else "loss='one_step'"
        return ValueError(
            f"This model has {count:,} weights in its readout, and its filter can learn at most "
            f"{MOST_WEIGHTS:,}. Use observe, or fit with {smaller}."
        )

    def estimators(self, forgetting: float) -> tuple[RlsStart | None, FilterStart | None]:
        """The last two arguments of `Backend.engine`."""
        if self.factor:
            return self.factor.rls_start(self.alpha, forgetting, self.plan.terms), None
        needs_filter = self.plan.latent or self.covariance
        return None, FilterStart.of(
            self.plan, self.covariance, forgetting
        ) if needs_filter else None

    def as_now(self, engine: Engine, forgetting: float) -> Any:
        """The model with an engine's weights and state."""
        model, covariances = self.estimator(), engine.covariances()
        model.forgetting_ = forgetting
        model.state_ = (
            *engine.history(),
            *(covariances[:1] if covariances and self.plan.latent else ()),
        )
        if (weights := engine.learned()) is not None:
            model.plan_ = self.plan.with_weights(weights)
            if self.factor and (triangle := engine.triangle()) is not None:
                start = self.factor.rls_start(self.alpha, forgetting, self.plan.terms)
                model.factor_, model.alpha_ = start.factor_of(triangle, self.factor.count), 0.0
            elif self.covariance and covariances:
                model.covariance_ = replace(self.covariance, learned=covariances[1].copy())
        return model
