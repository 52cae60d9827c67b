"""A transition as equations, in the user's names and units."""

import keyword
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.backends.operands import hidden_layer
from fastcast.backends.reference.rows import monomial_factors
from fastcast.control.export.program import Program
from fastcast.control.export.rounding import amplification
from fastcast.control.export.trials import Example, FreeRun, Ranges
from fastcast.dynamics.formulas.sums import Sum, Variable, line
from fastcast.plans.rows import MONOMIALS, RowPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array

# A free run of the text should stay within this share of each output's range.
_RUN_ERROR = 1e-6
# No step is written more exactly than this, which leaves out terms that are only rounding.
_LEAST_ERROR = 1e-13
# A model with more terms is shortened to so many equations of each kind, and terms in each.
MOST_TERMS, _SHOWN_EQUATIONS, _SHOWN_TERMS = 500, 4, 8
# Latent states have a variance near 1, so they stay within about this.
_STATE_REACH = 5.0


class Equation(NamedTuple):
    left: str
    right: Sum
    first: tuple[str, ...] = ()
    function: str = ""
    suffix: str = ""


@dataclass(frozen=True)
class Writer:
    """`names` and `ranges` are of the outputs and then the inputs. `example` starts a trial run."""

    plan: Transition
    names: list[str]
    ranges: Ranges
    example: tuple[Array, Array]
    digits: int | None

    def text(self, full: bool) -> str:
        sections = self._sections()
        count = sum(len(each.right.terms) for section in sections.values() for each in section)
        is_short = count > MOST_TERMS and not full
        most, shown = (_SHOWN_TERMS, _SHOWN_EQUATIONS) if is_short else (None, None)
        summary = f"# The largest of {count:,} terms. equation(full=True) writes them all."
        lines = [summary] * is_short
        for title, equations in sections.items():
            lines += [f"# {title}"] * (len(sections) > 1)
            for left, right, first, *around in equations[:shown]:
                lines.append(line(left, [*first, *right.written(self.digits, most)], *around))
            if shown and len(equations) > shown:
                lines.append(f"# ... and {len(equations) - shown:,} more, to {equations[-1].left}")
        return "\n".join(lines)

    def _sections(self) -> dict[str, list[Equation]]:
        plan, n, columns = self.plan, self.plan.latent, self._columns
        outputs = self._channels[: plan.y_channels]
        nodes, sums = self._row()
        rows = [
            Equation(f"{name}[t{'+1' * (k < n)}]", sums[k], (f"+ {name}[t-1]",) * plan.difference)
            for k, (name, *_) in enumerate(columns)
        ]
        sections = {"Nodes": nodes, "Latent states": rows[:n], "Outputs": rows[n:]}
        if plan.reduction:
            sections = {
                "Components of measured rows": self._mapped(
                    plan.reduction.encoder, outputs, columns
                ),
                "Nodes": nodes,
                "Components of predicted rows": rows,
                "Outputs": self._mapped(plan.reduction.decoder, columns, outputs),
            }
        return {title: each for title, each in sections.items() if each}

    def _row(self) -> tuple[list[Equation], list[Sum]]:
        """The nodes that matter, and the sum that makes each column of a row."""
        row, variables = self.plan.row, self._regressors()
        weights, layer, n = row.readout_rows(), hidden_layer(row.expansion), row.n_inputs
        allowed = self._tolerance * np.array([each.reach for each in self._columns])
        affine = [(), *((i,) for i in range(n))]
        terms = [*affine, *((n + j,) for j in range(len(layer.bias)))]
        if isinstance(row.expansion, MONOMIALS):
            terms = [(), *filter(None, monomial_factors(row.expansion))]
        reach = np.array([each.reach / each.scale for each in variables]) @ np.abs(layer.weights)
        reach, kind = np.maximum(reach + np.abs(layer.bias), 1), layer.activation
        sizes = reach**3 if kind == "cube" else reach ** (kind not in ("tanh", "sigmoid", "sin"))
        names = self._numbered("h", len(layer.bias))
        read = variables + [Variable(*each) for each in zip(names, sizes.tolist(), strict=True)]
        sums = [
            Sum(dict(zip(terms, each.tolist(), strict=True)), read, float(error))
            for each, error in zip(weights.T, allowed, strict=True)
        ]
        around = {"cube": ("", "**3"), "identity": ()}.get(str(kind), (_function_name(kind),))
        nodes, slopes = [], 3 * reach**2 if kind == "cube" else np.ones(len(names))
        for j, name in enumerate(names):
            if any((n + j,) in each.terms for each in sums):
                effect = slopes[j] * np.abs(weights[1 + n + j] / allowed).max() * len(names) ** 0.5
                inner = dict(
                    zip(affine, np.r_[layer.bias[j], layer.weights[:, j]].tolist(), strict=True)
                )
                nodes.append(Equation(name, Sum(inner, variables, float(1 / effect)), (), *around))
        return nodes, sums

    def _regressors(self) -> list[Variable]:
        plan, scaling, result = self.plan, self.plan.row.scaling, list[Variable]()
        sources = self._columns, self._channels[plan.y_channels :]
        for taps, channels, newest in zip(plan.taps, sources, (bool(plan.latent), 0), strict=True):
            for tap in taps.tolist():
                (text, reach, middle, _), i = channels[tap % len(channels)], len(result)
                mean, scale = (scaling.mean[i], scaling.scale[i]) if scaling else (0, 1)
                text += f"[t{tap // len(channels) + newest or ''}]"
                reach += abs(middle - mean)
                result.append(Variable(text, float(reach), float(mean), float(scale)))
        return result

    def _mapped(
        self, affine: RowPlan, read: list[Variable], made: list[Variable]
    ) -> list[Equation]:
        variables = [Variable(f"{each.text}[t]", each.reach + abs(each.centre)) for each in read]
        terms = [(), *((i,) for i in range(len(read)))]
        return [
            Equation(
                f"{each.text}[t]",
                Sum(
                    dict(zip(terms, weights, strict=True)), variables, self._tolerance * each.reach
                ),
            )
            for each, weights in zip(made, affine.readout_rows().T.tolist(), strict=True)
        ]

    @cached_property
    def _tolerance(self) -> float:
        """The share of its reach by which a step may miss each column."""
        if not self.plan.row.expansion.has_kernel:
            return _LEAST_ERROR
        program = Program(self.plan, DOUBLE)
        run = FreeRun.of(program, Example.of(program, *self.example), self.ranges)
        reaches = np.array([each.reach for each in self._columns])
        return max(_RUN_ERROR / amplification(self.plan, run.rows, run.u, reaches), _LEAST_ERROR)

    @cached_property
    def _channels(self) -> list[Variable]:
        """The outputs and then the inputs, each centred on the middle of its range."""
        texts: dict[str, None] = {}
        for i, name in enumerate(self.names):
            name = ("y" if i < self.plan.y_channels else "u") * name.isdigit() + name
            while _quoted(name) in texts:
                name += "_"
            texts[_quoted(name)] = None
        reaches, middles = (self.ranges.size / 2).tolist(), self.ranges.middle.tolist()
        return [Variable(*each) for each in zip(texts, reaches, middles, strict=True)]

    @cached_property
    def _columns(self) -> list[Variable]:
        """Those of a row."""
        plan, outputs = self.plan, slice(self.plan.y_channels)
        if not plan.reduction:
            states = [Variable(name, _STATE_REACH) for name in self._numbered("x", plan.latent)]
            return states + self._channels[outputs]
        encoder = plan.reduction.encoder.readout_rows()
        reaches = self.ranges.size[outputs] / 2 @ np.abs(encoder[1:])
        middles = np.r_[1, self.ranges.middle[outputs]] @ encoder
        parts = self._numbered("z", plan.width), reaches.tolist(), middles.tolist()
        return [Variable(*each) for each in zip(*parts, strict=True)]

    def _numbered(self, letter: str, count: int) -> list[str]:
        """Names that the user has not taken."""
        taken = {each.text for each in self._channels}
        while taken.intersection(names := [f"{letter}{i + 1}" for i in range(count)]):
            letter += "_"
        return names


def _quoted(name: str) -> str:
    """A name that could be read as part of a formula goes in quotes."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and name != "t"
    return name if is_plain else repr(name)


def _function_name(activation: object) -> str:
    name = activation if isinstance(activation, str) else getattr(activation, "__name__", "")
    return name if name.isidentifier() else "activation"
