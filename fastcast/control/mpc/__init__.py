"""Predictive control on a fitted model."""

from fastcast.control.mpc.controller import MPC

__all__ = ["MPC"]
