"""Runs a dynamical model inside a control loop, with only NumPy and the extension."""

from fastcast.control.export import export_c
from fastcast.control.mpc import MPC
from fastcast.control.stepper import Stepper

__all__ = ["MPC", "Stepper", "export_c"]
