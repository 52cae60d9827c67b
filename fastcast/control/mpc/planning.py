"""Checks a controller's settings, and turns them and a model into a plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcast.control.mpc.observer import with_disturbances
from fastcast.control.mpc.operating_point import OperatingPoint, dead_time, inverse_time
from fastcast.control.mpc.stability import stable_steps
from fastcast.plans.control import ControlPlan, Controls, Outputs
from fastcast.plans.transition import Transition
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

# A solve takes time for the cube of the variables, and a second or so at this many.
MOST_VARIABLES = 2000
# Passing a soft bound costs this many times the dearest error or move of the same size, in spreads.
# A higher price holds the bound more closely, and takes more iterations on a curved model.
_PENALTY = 1e3
# Set points are clipped this many spreads beyond a soft bound, or they could outweigh its penalty.
_FURTHEST_TARGET = 2.0
# A prediction has reached its set point within this share of the spread: the usual settling band.
_BAND = 0.02
# The observer's time constant is this many steps, plus the plant's delay, plus a step for each such
# share of noise. Faster than the delay, it turns a wrong gain into oscillation; much slower, it
# leaves an integrator or a resonance too little feedback.
_FASTEST_OBSERVER, _NOISE_PER_STEP = 2, 0.02


@dataclass(frozen=True)
class Settings:
    """The arguments of `MPC`, as given."""

    horizon: Any
    u_bounds: Any
    du_bounds: Any
    y_bounds: Any
    y_weight: Any
    du_weight: Any
    measured: Any
    max_iterations: Any
    observer_steps: Any


def control_plan(
    model: Transition, point: OperatingPoint, names: list[str], given: Settings
) -> ControlPlan:
    horizon = checks.whole_number(given.horizon, "horizon")
    measured = _measured_inputs(given.measured, names)
    controls = tuple(each for each in range(model.u_channels) if each not in measured)
    if not any(model.lags_by_channel()[1][each] for each in controls):
        raise ValueError(
            "The model reads no input that the controller could move. Fit it with inputs u, and "
            "leave at least one of them out of measured."
        )
    if horizon * len(controls) > MOST_VARIABLES:
        raise ValueError(
            f"A horizon of {horizon:,} steps for {len(controls)} input(s) makes more than the "
            f"{MOST_VARIABLES:,} variables that MPC takes. Shorten it, or sample more slowly."
        )
    # Past the dead time, a shorter prediction would see too little of what the plan does.
    delay = dead_time(model, point, controls)
    steps = horizon + (delay if 2 * delay > horizon else 0)
    _require_room(model, horizon * len(controls), steps)

    u = _controls(given, point, controls)
    y_weight = _weights(given.y_weight, "y_weight", point.y_spread)
    unit = float(max((y_weight * point.y_spread**2).max(), (u.weight * u.spread**2).max()))
    if not unit:
        raise ValueError("Every weight is zero, so nothing has a cost. Give y_weight a value.")
    steps = stable_steps(model, point, controls, (y_weight / unit, u.weight / unit), horizon, steps)
    _require_room(model, horizon * len(controls), steps)
    if given.observer_steps is None:
        lateness = max(delay, inverse_time(model, point, controls, steps))
        settling = _FASTEST_OBSERVER + lateness + int(_noise_share(model, point) / _NOISE_PER_STEP)
    else:
        settling = checks.whole_number(given.observer_steps, "observer_steps", 1, 100_000)
    output = np.eye(1 + model.width, model.y_channels, -1 - model.latent)
    encoder = np.empty((0, model.width))
    if model.reduction:
        output = model.reduction.decoder.readout_rows()
        encoder = model.reduction.encoder.readout_rows()
    furthest = np.abs(output[0]) + model.limit * np.abs(output[1:]).sum(axis=0)
    return ControlPlan(
        model,
        *with_disturbances(model, point, settling),
        output,
        encoder,
        controls,
        measured,
        horizon,
        steps,
        u,
        _outputs(given, point.y_spread, y_weight, unit, furthest),
        unit,
        1 / settling,
        checks.whole_number(given.max_iterations, "max_iterations"),
    )


def _require_room(model: Transition, variables: int, steps: int) -> None:
    size = 8 * variables * (model.y_depth + steps) * (model.width + model.y_channels)
    states = model.n_starts + 3 * model.width
    size += 16 * states * (states + model.row.expansion.n_features)
    require_memory(2 * size, "The controller", "Use a shorter horizon or a smaller model.")


def _noise_share(model: Transition, point: OperatingPoint) -> float:
    noise = np.sqrt(model.noise.measurement) if model.noise else 0
    return min(1.0, (noise / point.row_spread[model.latent :]).max())


def _controls(given: Settings, point: OperatingPoint, controls: tuple[int, ...]) -> Controls:
    count = len(point.u)
    du_low, du_high = _bounds(given.du_bounds, "du_bounds", count, controls)
    if (du_low > 0).any() or (du_high < 0).any():
        raise ValueError(
            f"du_bounds {given.du_bounds} do not let an input stand still. They bound the change "
            "in one step, so give a low of at most 0 and a high of at least 0, as in (-0.1, 0.1)."
        )
    return Controls(
        *_bounds(given.u_bounds, "u_bounds", count, controls),
        du_low,
        du_high,
        _weights(given.du_weight, "du_weight", point.u_spread, controls),
        point.u_spread[list(controls)],
        point.u[list(controls)],
    )


def _outputs(
    given: Settings, spread: Array, weight: Array, unit: float, furthest: Array
) -> Outputs:
    """Beyond `furthest`, an output has diverged."""
    low, high = _bounds(given.y_bounds, "y_bounds", len(spread))
    penalty = _PENALTY * unit / spread**2 * (np.isfinite(low) | np.isfinite(high))
    least, most = np.clip(
        [low - _FURTHEST_TARGET * spread, high + _FURTHEST_TARGET * spread], -furthest, furthest
    )
    band = np.where(weight > 0, _BAND * spread, np.inf)
    return Outputs(low, high, weight, penalty, spread, least, most, band)


def _measured_inputs(given: Any, names: list[str]) -> tuple[int, ...]:
    places = []
    given = () if given is None else given
    for each in [given] if np.ndim(given) == 0 else given:
        if isinstance(each, str) and each not in names:
            raise ValueError(f"measured names {each!r}, but the model's inputs are {names}.")
        place = names.index(each) if isinstance(each, str) else each
        places.append(checks.whole_number(place, "each of measured", 0, len(names) - 1))
    if len(set(places)) < len(places):
        raise ValueError(f"measured repeats an input: {list(given)}. List each once.")
    return tuple(places)


def _bounds(
    given: Any, name: str, count: int, chosen: tuple[int, ...] | None = None
) -> tuple[Array, Array]:
    try:
        first, second = (None, None) if given is None else given
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a pair (low, high), not {given!r}.") from None
    low = _per_channel(_with_open_sides(first, -np.inf), name, count, chosen)
    high = _per_channel(_with_open_sides(second, np.inf), name, count, chosen)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(
            f"No value lies within {name}: the lows are {low.tolist()} and the highs "
            f"{high.tolist()}. Pass (low, high), with None for a side that is open. For several "
            "channels, pass (lows, highs), not a pair for each."
        )
    return low, high


def _with_open_sides(side: Any, infinity: float) -> Any:
    if isinstance(side, list | tuple):
        return [infinity if each is None else each for each in side]
    return infinity if side is None else side


def _weights(given: Any, name: str, spread: Array, chosen: tuple[int, ...] | None = None) -> Array:
    weights = _per_channel(spread**-2 if given is None else given, name, len(spread), chosen)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and at least 0, not {weights.tolist()}.")
    return weights


def _per_channel(given: Any, name: str, count: int, chosen: tuple[int, ...] | None) -> Array:
    """From one number, one for each channel, or one for each of the chosen channels."""
    values, kept = checks.as_numbers(given, name).astype(float), list(chosen or range(count))
    if values.shape == (count,):
        return values[kept]
    if values.shape not in ((), (1,), (len(kept),)):
        raise ValueError(
            f"{name} takes one number, or one for each of {count} channel(s), but has shape "
            f"{values.shape}."
        )
    return np.resize(values, len(kept))
