"""What the Forecaster's `model` parameter, and the names in it, stand for."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from fastcast.features import ELMFeatures, FeatureMap, PolynomialFeatures
from fastcast.forecast.ensemble import NAIVE
from fastcast.forecast.evaluation.validation import SHARE, Validator
from fastcast.forecast.members.custom import CustomMember, is_custom
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.network.training import fit_network
from fastcast.forecast.members.protocol import Fit, Settings
from fastcast.forecast.members.ridge.training import default_features, fit_ridge_member
from fastcast.forecast.members.ridge.windows import TRANSFORMS
from fastcast.forecast.members.theta import Theta
from fastcast.forecast.members.transformer.training import fit_transformer
from fastcast.ridge import FeatureRidge
from fastcast.support.checks import one_of, real_number, whole_number
from fastcast.transformer import Transformer

Family = Callable[[Validator, Settings], Fit]

# Each name gives, for a seed, the function that fits it or the estimator that configures one.
FAMILIES: dict[str, Callable[[int], Family | FeatureRidge | Transformer]] = {
    "elm": lambda seed: FeatureRidge(default_features(seed)),
    "polynomial": lambda seed: FeatureRidge(PolynomialFeatures(2, include_bias=False)),
    "linear": lambda seed: FeatureRidge(),
    "network": lambda seed: fit_network,
    "theta": lambda seed: (
        lambda v, settings: v.run(Theta.for_season(v.task.season, settings.lookback))
    ),
    NAIVE: lambda seed: lambda v, settings: v.run(SeasonalNaive(v.task.season)),
    "transformer": lambda seed: Transformer(random_state=seed),
    "classic": lambda seed: Transformer.classic(random_state=seed),
}
AUTO = ("elm", "network", "theta", NAIVE)
# The classic recipe reads so many steps of the columns as they are.
_CLASSIC_LOOKBACK = 24


class ModelOptions:
    """The Forecaster's parameters of these names, checked.

    Attributes:
        label: "auto", or the members' names with plus signs between them.
        models: By name, each member's family, configured estimator or custom object.
    """

    def __init__(self, model: Any, lookback: Any, transform: Any, random_state: Any) -> None:
        seed = whole_number(random_state, "random_state", least=0, most=math.inf)
        transform = one_of(transform or "none", "transform", ("auto", *TRANSFORMS))
        self.transform = None if transform == "auto" else transform
        self.settings = Settings(
            None if lookback == "auto" else whole_number(lookback, "lookback"), self.transform, seed
        )
        self.models: dict[str, Any] = {}
        for each in _listed(model):
            name, configured = _configured(each, seed)
            # Two variants of one family are told apart by a number.
            twins = sum(known.partition(" ")[0] == name for known in self.models)
            self.models[f"{name} {twins + 1}" if twins else name] = configured
        self.label = "auto" if isinstance(model, str) and model == "auto" else "+".join(self.models)

    @property
    def held_back_share(self) -> float:
        """A Transformer says how much chooses its epoch."""
        fractions = [
            each.validation_fraction
            for each in self.models.values()
            if isinstance(each, Transformer)
        ]
        return real_number(fractions[0], "validation_fraction", 0, 0.9) if fractions else SHARE

    @property
    def is_classic(self) -> bool:
        return all(map(_is_classic, self.models.values()))

    def calendar_for(self, wanted: Any) -> Any:
        return False if self.is_classic and isinstance(wanted, str) and wanted == "auto" else wanted

    def fit(self, name: str, validator: Validator) -> Fit:
        model, settings = self.models[name], self.settings
        if _is_classic(model):
            settings = Settings(
                settings.lookback or _CLASSIC_LOOKBACK, settings.transform or "none"
            )
        if isinstance(model, FeatureRidge | Transformer):
            family = fit_ridge_member if isinstance(model, FeatureRidge) else fit_transformer
            model = partial(family, model)
        return _fit_custom(model, validator) if is_custom(model) else model(validator, settings)


def with_settings(names: str, settings: dict[str, Any], random_state: int) -> Any:
    """The `model` parameter for "a+b", with each setting changed in the members that have it."""
    if not settings:
        return names if "+" not in names else _listed(names)
    listed = _listed(names)
    models = [_configured(name, random_state)[1] for name in listed]
    owners: dict[str, list[Any]] = {}
    for model in models:
        own: dict[str, Any] = (
            dict.fromkeys(model.get_params(), model) if isinstance(model, Transformer) else {}
        )
        if isinstance(model, FeatureRidge):
            features = model.features.get_params() if model.features else {}
            own = {"alpha": model} | dict.fromkeys(features, model.features)
        for key, owner in own.items():
            owners.setdefault(key, []).append(owner)
    for key, value in settings.items():
        if key not in owners:
            raise ValueError(
                f"{names} has no setting {key!r}. It has: {', '.join(owners) or 'none'}."
            )
        for owner in owners[key]:
            owner.set_params(**{key: value})
    result = [
        model if hasattr(model, "get_params") else name
        for name, model in zip(listed, models, strict=True)
    ]
    return result if result[1:] else result[0]


def _listed(model: Any) -> list[Any]:
    if isinstance(model, str):
        names = [name.strip() for name in model.split("+")]
        return list(
            dict.fromkeys(each for name in names for each in (AUTO if name == "auto" else [name]))
        )
    if not isinstance(model, list | tuple):
        return [model]
    if not model:
        raise ValueError("model is an empty list. Name at least one member, or use 'auto'.")
    models = [each for item in model for each in _listed(item)]
    return [
        each
        for at, each in enumerate(models)
        if not (isinstance(each, str) and each in models[:at])
    ]


def _configured(model: Any, seed: int) -> tuple[str, Any]:
    """With the name of the preset that it is, or is a variant of."""
    match model:
        case FeatureMap():
            return _configured(FeatureRidge(model), seed)
        case FeatureRidge(features=features):
            return "linear" if features is None else "elm" if isinstance(
                features, ELMFeatures
            ) else "polynomial", model
        case Transformer(relative=relative):
            return "transformer" if relative else "classic", model
    if is_custom(model):
        return str(getattr(model, "name", type(model).__name__)), model
    what = (
        "model, if not a FeatureRidge, feature map, Transformer or an object with fit and forecast,"
    )
    return model, FAMILIES[one_of(model, what, ("auto", *FAMILIES))](seed)


def _is_classic(model: Any) -> bool:
    return isinstance(model, Transformer) and not model.relative


def _fit_custom(model: Any, validator: Validator) -> Fit:
    """An object that cannot update is fitted a second time, to all rows."""
    fit = validator.run(CustomMember.fit(model, validator.training, validator.task))
    if hasattr(model, "update"):
        return fit
    return fit._replace(member=CustomMember.fit(model, validator.history, validator.task))
