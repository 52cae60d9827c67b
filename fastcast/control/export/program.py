"""A plan as C: its sizes, its tables, and the pieces of template that read them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.backends.operands import hidden_layer
from fastcast.control.export.source import literal, table
from fastcast.control.starting import FILTERED_ROWS
from fastcast.plans import monomials
from fastcast.plans.rows import ACTIVATIONS, MONOMIALS, Scaling
from fastcast.plans.transition import Transition
from fastcast.support.checks import SINGLE, Array

# Each activation of a wide z, and its slope from a real z and the activation's value h.
_NODES = {
    "tanh": ("widen(tanh{f}(narrow(z)))", "1 - h * h"),
    "sigmoid": ("widen(1 / (1 + exp{f}(-narrow(z))))", "h * (1 - h)"),
    "relu": ("narrow(z) < 0 ? widen(0) : z", "z > 0"),
    "sin": ("widen(sin{f}(narrow(z)))", "cos{f}(z)"),
    "identity": ("z", "1"),
    "cube": ("times(z, times(z, z))", "3 * z * z"),
}


@dataclass(frozen=True)
class Program:
    """
    Attributes:
        real: The type of every number that the caller sees.
        is_paired: Whether rows, terms and weights are each the sum of two floats.
    """

    plan: Transition
    real: np.dtype
    is_paired: bool = False

    def __post_init__(self) -> None:
        if not self.plan.row.expansion.has_kernel:
            raise ValueError(
                "C export needs a degree above 0, or one of the activations "
                f"{', '.join(ACTIVATIONS)}."
            )

    @cached_property
    def origin(self) -> Array:
        """The operating point of each column of a row. A double has digits to spare."""
        plan, origin = self.plan, np.zeros(self.plan.width)
        if self.real == SINGLE and not plan.reduction:
            origin[plan.taps[0] % plan.width] = self.scaling.mean[: len(plan.taps[0])]
            if plan.latent and plan.noise:
                origin[plan.latent :] = plan.noise.mean[plan.latent :]
        return self.rounded(origin)

    @cached_property
    def scaling(self) -> Scaling:
        n = self.plan.row.n_inputs
        return self.plan.row.scaling or Scaling(np.zeros(n), np.ones(n))

    @cached_property
    def shift(self) -> Array:
        """What centres each tap, given that rows are held less the origin."""
        y_taps, u_taps = self.plan.taps
        return np.r_[self.origin[y_taps % self.plan.width], 0 * u_taps] - self.scaling.mean

    @cached_property
    def readout(self) -> Array:
        """(terms, width), for rows less the origin."""
        rows = self.plan.row.readout_rows()
        rows[0] -= 0 if self.plan.difference else self.origin
        return rows

    @cached_property
    def lengths(self) -> Array | None:
        """The terms that each column reads, if some have only the linear ones, as an observer's
        delays and disturbances do."""
        linear = 1 + self.plan.row.n_inputs
        lengths = np.where(self.readout[linear:].any(axis=0), len(self.readout), linear)
        return lengths if lengths.min() < len(self.readout) else None

    def rounded(self, values: Array) -> Array:
        """As the C code gets them. Values that overflow are left for their table to refuse."""
        with np.errstate(over="ignore"):
            return np.where(np.isinf(cast := values.astype(self.real)), values, cast)

    def sources(self) -> list[str]:
        """The templates of the model's C file. Those of a controller can follow them."""
        first = ["sizes.c", "paired.c" if self.is_paired else "plain.c", "step.c"]
        if self.plan.latent:
            return [*first, "slopes.c", "filter.c", "latent.c"]
        return [*first, "lagged.c"]

    def headers(self) -> list[str]:
        """The templates of the declarations in model.h."""
        return ["latent.h" if self.plan.latent else "lagged.h", "step.h"]

    def fields(self, name: str) -> dict[str, Any]:
        plan, real = self.plan, "float" if self.real == SINGLE else "double"
        layer, terms = hidden_layer(plan.row.expansion), len(self.readout)
        activation, slope = (
            each.format(f="f" * (real == "float")) for each in _NODES[str(layer.activation)]
        )
        widest = 1e15 * (plan.noise.variance.max(initial=1) if plan.noise else 1)
        return {
            "name": name,
            "NAME": name.upper(),
            "header": name,
            "kind": "StateSpace" if plan.latent else "NARX",
            "real": real,
            "wide": "struct { float high, low; }" if self.is_paired else real,
            "outputs": plan.y_channels,
            "inputs": plan.u_channels,
            "width": plan.width,
            "latent": plan.latent,
            "y_depth": plan.y_depth,
            "u_depth": plan.u_depth,
            "y_now": plan.y_depth * plan.width,
            "u_now": plan.u_depth * plan.u_channels,
            "y_room": (plan.y_depth + 1) * plan.width,
            "u_room": max(1, (plan.u_depth + 1) * plan.u_channels),
            "y_taps": len(plan.taps[0]),
            "taps": plan.row.n_inputs,
            "terms": terms,
            "terms_of": "TERMS" if self.lengths is None else "LENGTH[k]",
            "widest_variance": literal(self.real.type(min(widest, np.finfo(self.real).max / 1e3))),
            "products": terms - 1 - layer.n_features,
            "nodes": len(layer.bias),
            "difference": int(plan.difference),
            "reduced": int(plan.reduction is not None),
            "limit": literal(self.real.type(min(plan.limit, float(np.finfo(self.real).max)))),
            "activation": activation,
            "slope": slope,
            "fewest_rows": plan.fewest_rows or 1,
            "filtered_rows": FILTERED_ROWS,
            "tables": "\n\n".join(self._tables()),
        }

    def _tables(self) -> list[str]:
        plan, expansion = self.plan, self.plan.row.expansion
        narrow = {"TAP": np.concatenate(plan.taps), "ORIGIN": self.origin}
        wide = {"SHIFT": self.shift, "GAIN": 1 / self.scaling.scale, "READOUT": self.readout.T}
        if self.lengths is not None:
            narrow["LENGTH"] = self.lengths
        if isinstance(expansion, MONOMIALS):
            segments = monomials.segments(expansion)
            pairs = [(factor, source + i) for factor, source, _, n in segments for i in range(n)]
            narrow["FACTORS"] = np.array(pairs)
        else:
            layer = hidden_layer(expansion)
            wide["HIDDEN"] = np.vstack([layer.bias, layer.weights]).T
        if plan.reduction:
            wide["ENCODER"] = plan.reduction.encoder.readout_rows().T
            wide["DECODER"] = plan.reduction.decoder.readout_rows().T
        if plan.latent and (noise := plan.noise):
            # The filter counts an output in deviations of its noise, so no unit can overflow.
            unit = np.sqrt(noise.process[plan.latent :] + noise.measurement)
            narrow["UNIT"] = np.r_[np.ones(plan.latent), unit]
            narrow["NOISE_VARIANCE"] = np.r_[noise.process[: plan.latent], np.ones(len(unit))]
            narrow["PRIOR_VARIANCE"] = noise.variance[: plan.latent]
            wide["PRIOR_MEAN"] = noise.mean - self.origin
        return [table(name, each, self.real) for name, each in narrow.items() if each.size] + [
            table(name, each, self.real, "wide", self.is_paired)
            for name, each in wide.items()
            if each.size
        ]
