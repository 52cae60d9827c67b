"""Rewrites files of format versions 1 and 2 as version 3.

Those two share one layout, in which class names served as tags. Everything here works on the JSON
tree and the arrays alone, so no old class has to stay alive. A constant that those versions kept in
code is written out here with the value that it had then.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastcast.support.checks import Array

Node = dict[str, Any]


class Arrays:
    """The file's arrays, which the tree refers to by nodes of the form {"array": name}."""

    def __init__(self, stored: dict[str, Array]) -> None:
        self.by_name = dict(stored)

    def read(self, node: Node) -> Array:
        return self.by_name[node["array"]]

    def add(self, values: Any) -> Node:
        """Stores a new numeric array, and returns the node that refers to it."""
        name = f"migrated.{len(self.by_name)}"
        self.by_name[name] = np.ascontiguousarray(values)
        return {"array": name}


def record_node(tag: str, **fields: Any) -> Node:
    return {"record": tag, "fields": fields}


def _elm(node: Node, arrays: Arrays) -> Node:
    """A linear model was stored as an ELM with no nodes."""
    n_inputs, n_nodes = arrays.read(node["fields"]["weights"]).shape
    return node | {"record": "elm"} if n_nodes else record_node("linear", n_inputs=n_inputs)


def _architecture(node: Node, arrays: Arrays) -> Node:
    constants = {"norm_epsilon": 1e-5, "position_base": 10_000.0}
    return record_node("transformer_architecture", **node["fields"], **constants)


def _tuple(values: Any) -> Node:
    return {"tuple": np.asarray(values).tolist()}


def _regressors(node: Node, arrays: Arrays) -> Node:
    old = node["fields"]
    season = max(old["calendar"]["fields"]["season"], 4)
    constants = [share * season for share in (0.06, 0.25, 1, 3) if share * season > 0.7]
    return record_node(
        "regressors",
        **old,
        time_constants=_tuple(constants),
        memory=int(4 * constants[-1]) if len(arrays.read(old["is_switch"])) else 0,
        most_averaged=8,
        most_profiles=8,
        harmonics=_tuple([3, 2, 15]),
        gains=_tuple([2.8, 2, 0.7]),
    )


def _response(node: Node, arrays: Arrays) -> Node:
    old = dict(node["fields"])
    return record_node("response", regressors=old.pop("drivers"), **old, input_limit=8.0)


def _window_scaler(node: Node, arrays: Arrays) -> Node:
    lookback, season = node["fields"]["lookback"], node["fields"]["season"]
    return record_node(
        "window_scaler",
        **node["fields"],
        level_rows=min(lookback, max(season, 4)),
        change_lag=season if 1.5 * season <= lookback else 1,
        scale_floor=_tuple([1e-3, 1e-9]),
        gain_prior=0.05,
        gain_evidence=_tuple([9, 10]) if lookback > 8 else None,
        log_headroom=5,
        guard=None,
    )


def _regression(*models: Node) -> Node:
    """Each kind of model becomes a regression, and each wrapper sets some of its fields."""
    fallbacks = {"untransformed": None, "floor": _tuple([]), "floor_share": _tuple([])}
    return record_node("regression", models=list(models), **fallbacks, jump_limit=None, jump_rows=0)


def _direct(node: Node, arrays: Arrays) -> Node:
    old = dict(node["fields"])
    scaler, design = old.pop("framing"), dict(old.pop("design")["fields"])
    window, horizon, n_known = scaler["fields"], design.pop("horizon"), design.pop("n_known")
    n, season = window["lookback"], window["season"]
    n_channels = len(arrays.read(window["scaling"]["fields"]["mean"]))
    n_observed = n_channels - len(arrays.read(window["center"])) - n_known
    summary = design["expansion"] and record_node(
        "window_summary",
        lags=_tuple([*range(max(0, n - 4), n), n - (season if season <= n else 1)]),
        means=_tuple([rows for rows in (8, 24) if rows <= n]),
        response_steps=_tuple(
            range(n - 1, n + horizon, max(1, horizon // 3)) if window["response"] else []
        ),
        observed=_tuple([min(n_observed, 8) * bool(design["observed_lags"]), min(2, n)]),
    )
    design = record_node("design", **design, summary=summary, input_limit=8.0)
    variance = arrays.add(np.zeros(horizon))
    return _regression(
        record_node(
            "direct_ridge", scaler=scaler, design=design, **old, variance=variance, gram=None
        )
    )


def _window_transformer(node: Node, arrays: Arrays) -> Node:
    old = dict(node["fields"])
    return _regression(record_node("window_transformer", scaler=old.pop("framing"), **old))


def _seasonal_naive(node: Node, arrays: Arrays) -> Node:
    return _regression(record_node("seasonal_naive", **node["fields"], seasons=2))


def _mean(node: Node, arrays: Arrays) -> Node:
    return _regression(*(each["fields"]["models"][0] for each in node["fields"]["members"]))


def _guarded(node: Node, arrays: Arrays) -> Node:
    main, plain = (node["fields"][name]["fields"] for name in ("main", "plain"))
    floor = arrays.read(node["fields"]["floor"])
    if floor.shape != arrays.read(plain["models"][0]["fields"]["scaler"]["fields"]["center"]).shape:
        raise ValueError("the floor does not fit the targets")
    fallback = {
        "untransformed": plain["models"][0],
        "floor": _tuple(floor),
        "floor_share": _tuple(0 * floor),
    }
    return record_node("regression", **main | fallback)


def _wary(node: Node, arrays: Arrays) -> Node:
    old = node["fields"]
    jumps = {"jump_limit": old["limit"], "jump_rows": max(old["season"], 4)}
    return record_node("regression", **old["main"]["fields"] | jumps)


def _panel(node: Node, arrays: Arrays) -> Node:
    """Each series was followed by a horizon of spare rows."""
    old = dict(node["fields"])
    lengths, horizon = arrays.read(old["lengths"]), old.pop("horizon")
    runs = np.column_stack([lengths, np.full(len(lengths), horizon)]).ravel()
    is_history = np.repeat(np.arange(len(runs)) % 2 == 0, runs)
    return record_node(
        "panel", **old | {"values": arrays.add(arrays.read(old["values"])[:, is_history])}
    )


def _bands(node: Node, arrays: Arrays, season: int, fill_limit: int) -> Node:
    window, usual = node["fields"]["window"], node["fields"]["usual_range"]
    trust = window / (window + 48) * np.where(arrays.read(usual) > 0, 0.75, 1)
    lag = season if 1.5 * season <= window else 1
    unit = record_node(
        "trimmed_unit",
        window=window,
        lag=lag,
        cap=0.75,
        size_share=1e-3,
        trust=arrays.add(trust),
        usual=usual,
        fill_limit=fill_limit,
    )
    tail = np.array([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.015, 0.02, *np.arange(1, 20) / 40])
    levels = arrays.add(np.concatenate([tail, [0.5], 1 - tail[::-1]]))
    return record_node(
        "conformal_bands",
        unit=unit,
        levels=levels,
        offsets=node["fields"]["quantiles"],
        straddles=True,
    )


def _reach(regressions: list[Node], season: int) -> tuple[int, int]:
    """The lookback and the span of these regressions together."""
    sizes = []
    for each in (regression["fields"] for regression in regressions):
        for model in (part["fields"] for part in [*each["models"], each["untransformed"]] if part):
            window = model["scaler"]["fields"] if "scaler" in model else {}
            lookback = window["lookback"] if window else season * (2 if model["drift"] else 1)
            response = window.get("response")
            sizes.append(
                (
                    lookback,
                    lookback
                    + (response["fields"]["regressors"]["fields"]["memory"] if response else 0),
                )
            )
    lookback, span = np.max(sizes, axis=0).tolist()
    return lookback, span


def _label(model: Any, regressions: list[Node]) -> str:
    """The name of the preset that the `model` parameter is a variant of."""
    if all(each["fields"]["models"][0]["record"] == "seasonal_naive" for each in regressions):
        return "seasonal_naive"
    match model:
        case {"model": "feature_ridge", "params": {"features": features}}:
            return _label(features or "linear", regressions)
        case {"model": "transformer", "params": {"relative": relative}}:
            return "transformer" if relative else "classic"
        case {"model": tag}:
            return tag.removesuffix("_features")
    return model


def _forecaster(node: Node, arrays: Arrays) -> Node:
    """Its model becomes the one member of an ensemble, with seasonal naive as the last resort."""
    old = node["fitted"]
    schema, history = dict(old["schema_"]["fields"]), old["history_"]
    task = record_node(
        "task", horizon=schema.pop("horizon"), calendar=old["calendar_"], quantiles=_tuple([])
    )
    season, no_ids = old["calendar_"]["fields"]["season"], arrays.add(np.empty(0, np.int64))
    fill_limit, member = max(6, season // 4), old["model_"]["fields"]
    if old["model_"]["record"] == "regression":
        member = {"shared": old["model_"], "ids": no_ids, "own": []}
    regressions = [member["shared"], *(each for row in member["own"] for each in row)]
    label, (lookback, span) = (
        _label(node["params"]["model"], regressions),
        _reach(regressions, season),
    )
    regression = record_node("regression_member", **member, season=season, fill_limit=fill_limit)
    naive = record_node("seasonal_naive", season=season, drift=0.0, seasons=2)
    unweighed = {"spread_weight": 0.0, "error": None, "tolerance": None}
    members = [
        record_node("weighted_member", name=label, model=regression, weight=1.0, **unweighed),
        record_node("weighted_member", name="seasonal_naive", model=naive, weight=0.0, **unweighed),
    ]
    own = arrays.add(np.empty((len(arrays.read(old["nonnegative_"])), 0), bool))
    ensemble = record_node(
        "ensemble",
        label=label,
        members=members,
        channels=_tuple(range(len(arrays.read(history["fields"]["values"])))),
        unit=None,
        bands=old["intervals_"] and _bands(old["intervals_"], arrays, season, fill_limit),
        band_weight=1.0,
        floor=record_node(
            "zero_floor", usual=old["nonnegative_"], ids=no_ids, own=own, window=lookback
        ),
        idle=None,
        lookback=lookback,
        span=span + season + fill_limit + 1,
        can_update=False,
        most_widening=1.0,
        imputes=False,
        events=[],
    )
    fitted = record_node(
        "fitted_forecaster",
        schema=record_node("schema", **schema),
        task=task,
        cleaner=None,
        ensemble=ensemble,
        history=history,
    )
    return {
        "model": "forecaster",
        "params": node["params"] | {"clean": False},
        "fitted": {"fitted_": fitted},
    }


# Each old class name maps to its tag, or to a function that returns the replacement for its node.
# The function sees the node with its children already migrated.
_MIGRATIONS: dict[str, str | Callable[[Node, Arrays], Any]] = {
    # Estimators have nodes of the form {"model": name, "params": {...}, "fitted": {...}}.
    "DelayEmbedding": "delay_embedding",
    "ELMFeatures": "elm_features",
    "FeatureRidge": "feature_ridge",
    "Forecaster": _forecaster,
    "NARX": "narx",
    "PolynomialFeatures": "polynomial_features",
    "Transformer": "transformer",
    # Records have nodes of the form {"record": name, "fields": {...}}.
    "Architecture": _architecture,
    "DynamicsPlan": "dynamics_plan",
    "ELM": _elm,
    "Factor": "least_squares_factor",
    "Polynomial": "polynomial",
    "Readout": "readout",
    "Reduction": "reduction",
    "RowPlan": "row_plan",
    "Scaling": "scaling",
    "TransformerPlan": "transformer_plan",
    # These are the records of a Forecaster.
    "Calendar": "calendar",
    "Covariate": "covariate",
    "Design": "design",
    "Direct": _direct,
    "Drivers": _regressors,
    "Framing": _window_scaler,
    "Grouping": "grouping",
    "Guarded": _guarded,
    "Intervals": "conformal_bands",
    "Mean": _mean,
    "Neural": _window_transformer,
    "Panel": _panel,
    "Response": _response,
    "Schema": "schema",
    "SeasonalNaive": _seasonal_naive,
    "Separate": "regression_member",
    "TimeAxis": "time_axis",
    "Wary": _wary,
}


def migrate(tree: Node, stored: dict[str, Array]) -> tuple[Node, dict[str, Array]]:
    """Returns the new tree, and the arrays that it refers to."""
    arrays = Arrays(stored)
    tree = _migrated(tree, arrays)
    return tree, {name: arrays.by_name[name] for name in _array_names(tree)}


def _migrated(node: Any, arrays: Arrays) -> Any:
    def each(items: Node) -> Node:
        return {name: _migrated(item, arrays) for name, item in items.items()}

    match node:
        case list():
            return [_migrated(item, arrays) for item in node]
        case {"tuple": items}:
            return {"tuple": _migrated(items, arrays)}
        case {"dict": items}:
            return {"dict": each(items)}
        case {"record": _, "fields": fields}:
            key, node = "record", node | {"fields": each(fields)}
        case {"model": _, "params": params, "fitted": fitted}:
            key, node = "model", node | {"params": each(params), "fitted": each(fitted)}
        case _:
            return node
    rule = _MIGRATIONS[node[key]]
    return node | {key: rule} if isinstance(rule, str) else rule(node, arrays)


def _array_names(node: Any) -> Iterator[str]:
    match node:
        case {"array": str(name)} if len(node) == 1:
            yield name
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _array_names(child)
