"""What the names of the models stand for."""

from typing import Any

from fastcast.features import ELMFeatures, FeatureMap, PolynomialFeatures
from fastcast.ridge import FeatureRidge
from fastcast.support.checks import one_of
from fastcast.transformer import Transformer

MODELS = ("elm", "polynomial", "linear", "seasonal_naive", "transformer", "classic")


def configured(model: Any, random_state: int) -> FeatureRidge | Transformer | None:
    """The object that a name stands for. None is seasonal naive."""
    if isinstance(model, FeatureRidge | Transformer):
        return model
    if isinstance(model, FeatureMap):
        return FeatureRidge(model)
    match one_of(model, "model, if not a FeatureRidge, feature map or Transformer,", MODELS):
        case "elm":
            return FeatureRidge(default_elm(random_state))
        case "polynomial":
            return FeatureRidge(PolynomialFeatures(2, include_bias=False))
        case "linear":
            return FeatureRidge()
        case "transformer":
            return Transformer(random_state=random_state)
        case "classic":
            return Transformer.classic(random_state=random_state)
    return None


def default_elm(random_state: int) -> ELMFeatures:
    return ELMFeatures(800, bias_low=-2.0, bias_high=2.0, random_state=random_state)


def with_settings(name: str, settings: dict[str, Any], random_state: int) -> Any:
    """The named model, with some of its own parameters changed."""
    model = configured(name, random_state)
    if not settings:
        return name
    owners: dict[str, Any] = dict.fromkeys(model.get_params(), model) if model else {}
    if isinstance(model, FeatureRidge):
        features = model.features.get_params() if model.features else {}
        owners = {"alpha": model} | dict.fromkeys(features, model.features)
    for key, value in settings.items():
        if key not in owners:
            raise ValueError(
                f"{name} has no setting {key!r}. It has: {', '.join(owners) or 'none'}."
            )
        owners[key].set_params(**{key: value})
    return model


def name_of(model: Any) -> str:
    """The preset that a model is, or is a variant of."""
    match configured(model, 0):
        case None:
            return "seasonal_naive"
        case Transformer(relative=relative):
            return "transformer" if relative else "classic"
        case FeatureRidge(features=ELMFeatures()):
            return "elm"
        case FeatureRidge(features=None):
            return "linear"
    return "polynomial"
