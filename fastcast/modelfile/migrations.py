"""Rewrites files of format versions 1 and 2 as the current version.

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


# Each old class name maps to its tag, or to a function that returns the replacement for its node.
# The function sees the node with its children already migrated.
_MIGRATIONS: dict[str, str | Callable[[Node, Arrays], Any]] = {
    # Estimators have nodes of the form {"model": name, "params": {...}, "fitted": {...}}.
    "DelayEmbedding": "delay_embedding",
    "ELMFeatures": "elm_features",
    "FeatureRidge": "feature_ridge",
    "Forecaster": "forecaster",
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
    "Direct": "direct",
    "Drivers": "drivers",
    "Framing": "framing",
    "Grouping": "grouping",
    "Guarded": "guarded",
    "Intervals": "intervals",
    "Mean": "mean",
    "Neural": "neural",
    "Panel": "panel",
    "Response": "response",
    "Schema": "schema",
    "SeasonalNaive": "seasonal_naive",
    "Separate": "separate",
    "TimeAxis": "time_axis",
    "Wary": "wary",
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
