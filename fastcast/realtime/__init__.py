"""A dynamical model inside a control loop. Needs only NumPy and the extension."""

from fastcast.realtime.export import export_c
from fastcast.realtime.stepper import Stepper

__all__ = ["Stepper", "export_c"]
