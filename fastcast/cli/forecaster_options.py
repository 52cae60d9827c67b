"""The options that describe a Forecaster, which every command that fits one shares."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from typer import BadParameter

import fastcast as fc
from fastcast.cli import options as o


class ForecasterOptions:
    """They are kept as given, since a command with a saved model must not import the class."""

    def __init__(
        self,
        target: o.Target,
        horizon: o.Horizon,
        time: o.Time = None,
        id: o.Id = None,
        observed: o.Observed = None,
        known: o.Known = None,
        static: o.Static = None,
        holidays: o.Holidays = None,
        available_at: o.AvailableAt = None,
        issue_time: o.IssueTime = None,
        delay: o.Delay = None,
        tz: o.Tz = None,
        freq: o.Freq = None,
        resample: o.Resample = "mean",
        model: o.Model = None,
        settings: o.Set = None,
        lookback: o.Lookback = "auto",
        calendar: o.Calendar = "auto",
        transform: o.Transform = "auto",
        clean: o.Clean = True,
        random_state: o.RandomState = 0,
    ) -> None:
        self.given = {name: value for name, value in locals().items() if name != "self"}

    def several(self, default_horizon: int | None = None) -> dict[str, Any]:
        """A Forecaster for each --model, by that name."""
        given = self.parameters()
        names, settings = self.given["model"] or ["auto"], o.settings(self.given["settings"])
        if len(set(names)) < len(names):
            raise BadParameter("A model is named twice. Name each once.", param_hint="--model")
        if (horizon := self.given["horizon"] or default_horizon) is None:
            raise BadParameter("Say how far to forecast, such as 24 or 1D.", param_hint="--horizon")
        models = _with_own_settings(names, settings, given["random_state"])
        return {name: fc.Forecaster(horizon, model=models[name], **given) for name in names}

    def parameters(self) -> dict[str, Any]:
        """Those of a Forecaster, but for its horizon and its model."""
        given = {k: v for k, v in self.given.items() if k not in ("horizon", "model", "settings")}
        calendar = given["calendar"]
        given |= {
            "time": o.time_columns(given["time"]),
            "lookback": o.typed(given["lookback"]),
            "calendar": calendar if calendar in ("auto", "none") else calendar.split(","),
            "delay": given["delay"] and o.typed(given["delay"]),
        }
        return given | {name: given[name] or () for name in ("observed", "known", "static")}

    def one(self, default_horizon: int | None = None) -> Any:
        if len(names := self.given["model"] or ()) > 1:
            raise BadParameter(
                f"This command takes one model, not {len(names)}. Combine them with --model "
                f"{'+'.join(names)}, or compare them with backtest.",
                param_hint="--model",
            )
        (forecaster,) = self.several(default_horizon).values()
        return forecaster

    def require_none(self) -> None:
        """Beside a saved model, any of them would be passed over."""
        for name, parameter in inspect.signature(ForecasterOptions).parameters.items():
            default = None if parameter.default is parameter.empty else parameter.default
            if name != "random_state" and (self.given[name] or None) != (default or None):
                flag = {"settings": "set", "clean": "no-clean"}.get(name, name).replace("_", "-")
                raise BadParameter(
                    "Give either a saved model, which keeps the options of its fit, or a table "
                    "and its --target.",
                    param_hint=f"--{flag}",
                )


def _with_own_settings(names: list[str], settings: dict[str, Any], seed: int) -> dict[str, Any]:
    """Each setting binds the models that have it, and is an error only if none does."""
    from fastcast.forecast.options import with_settings

    with_settings("+".join(names), settings, seed)
    models = {}
    for name in names:
        own = {}
        for key, value in settings.items():
            with suppress(ValueError):
                with_settings(name, {key: value}, seed)
                own[key] = value
        models[name] = with_settings(name, own, seed)
    return models


def with_forecaster_options(command: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """Gives a command those options in place of its parameter `options`."""
    return o.with_options(command, "options", ForecasterOptions, **defaults)


def with_optional_forecaster(command: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that takes a saved model as well."""
    return with_forecaster_options(command, target=None, horizon=None)
