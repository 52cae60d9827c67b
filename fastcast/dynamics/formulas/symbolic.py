"""A transition as a CasADi function of its state vector."""

from functools import reduce
from operator import mul
from typing import Any

from fastcast.backends.reference.rows import monomial_factors
from fastcast.plans.rows import ACTIVATIONS, ELM, MONOMIALS, RowPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import import_extra


def casadi_function(plan: Transition) -> Any:
    casadi = import_extra("casadi", "casadi", "to_casadi")
    (y_order, u_order), (y_taps, u_taps) = plan.state_order(), plan.taps
    x, u = casadi.SX.sym("x", len(y_order) + len(u_order)), casadi.SX.sym("u", plan.u_channels)
    # Each history maps an offset from the current row to its expression.
    state = x.elements()
    ys = dict(zip(y_order.tolist(), state, strict=False))
    us = dict(zip(u_order.tolist(), state[len(ys) :], strict=True)) | dict(enumerate(u.elements()))
    row = _applied(casadi, plan.row, casadi.vcat([ys[i] for i in y_taps] + [us[i] for i in u_taps]))
    if plan.difference:
        row += x[: plan.width]
    ys |= dict(enumerate(row.elements()))
    following = [ys[i + plan.width] for i in y_order] + [us[i + plan.u_channels] for i in u_order]
    y = _applied(casadi, plan.reduction.decoder, row) if plan.reduction else row[plan.latent :]
    x_next = casadi.vertcat(casadi.SX(0, 1), *following)
    return casadi.Function("step", [x, u], [x_next, casadi.densify(y)], ["x", "u"], ["x_next", "y"])


def _applied(casadi: Any, row: RowPlan, values: Any) -> Any:
    expansion = row.expansion
    x = (values - row.scaling.mean) / row.scaling.scale if row.scaling else values
    features = x.elements()
    if isinstance(expansion, MONOMIALS):
        terms = filter(None, monomial_factors(expansion))
        features = [reduce(mul, (features[i] for i in term)) for term in terms]
    elif isinstance(expansion, ELM):
        if callable(expansion.activation):
            raise ValueError(f"to_casadi needs one of the activations {', '.join(ACTIVATIONS)}.")
        activation = {
            "tanh": casadi.tanh,
            "sigmoid": lambda z: (1 + casadi.tanh(z / 2)) / 2,  # Its slope cannot overflow.
            "relu": lambda z: casadi.if_else(z > 0, z, 0),
            "sin": casadi.sin,
            "identity": lambda z: z,
            "cube": lambda z: z**3,
        }[expansion.activation]
        features += activation(casadi.DM(expansion.weights.T) @ x + expansion.bias).elements()
    return casadi.DM(row.readout_rows().T) @ casadi.vcat([1, *features])
