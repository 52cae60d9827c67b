"""The methods that give a dynamical model's formulas."""

from typing import Any

import numpy as np

from fastcast.control.export.trials import Ranges
from fastcast.control.starting import initial_conditions
from fastcast.dynamics.formulas.symbolic import casadi_function
from fastcast.dynamics.formulas.text import Writer
from fastcast.modelfile.estimator import Estimator
from fastcast.plans.transition import Transition
from fastcast.support import checks
from fastcast.support.checks import Array


class Formulas(Estimator):
    plan_: Transition
    example_: tuple[Array, Array]
    range_: Array | None
    output_names_: list[str]
    input_names_: list[str]

    def equation(self, *, digits: int | None = None, full: bool = False) -> str:
        """The model as text, in your names and units and in Python's notation.

        Args:
            digits: Significant digits. By default each number has as many as keep a long free run
                within about a millionth of the outputs' range, and terms too small for that go.
            full: Write every term. Otherwise a model with more than 500 is shortened.
        """
        self._require_fitted()
        digits = None if digits is None else checks.whole_number(digits, "digits", 1, 17)
        ranges = Ranges.of(self.plan_, self.example_, self.range_)
        names = self.output_names_ + self.input_names_
        writer = Writer(self.plan_, names, ranges, self.example_, digits)
        return writer.text(checks.one_of(full, "full", (True, False)))

    def to_casadi(self) -> Any:
        """A `casadi.Function` from (x, u) to (x_next, y), in your units. x is the state of
        `linearize`, and `initial_state` gives its first value. Needs the `casadi` extra."""
        self._require_fitted()
        return casadi_function(self.plan_)

    def initial_state(self, y_past: Any, u_past: Any = None) -> Array:
        """The state vector of `linearize` and `to_casadi` after this history, newest row last."""
        self._require_fitted()
        self._require_same_columns(y_past, u_past)
        y, u = initial_conditions(self.plan_, y_past, u_past)
        if len(y) != 1 or len(u) != 1:
            raise ValueError("initial_state takes one history, as (steps, channels).")
        y_taps, u_taps = self.plan_.state_order()
        return np.append(y[0, y_taps], u[0, u_taps])

    def _require_same_columns(self, y: Any, *inputs: Any) -> None:
        raise NotImplementedError
