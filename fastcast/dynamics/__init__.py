"""Learning a dynamical system from its trajectories."""

from fastcast.dynamics.narx import NARX

__all__ = ["NARX"]
