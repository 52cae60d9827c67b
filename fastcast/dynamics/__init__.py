"""Learning a dynamical system from its trajectories."""

from fastcast.dynamics.narx import NARX
from fastcast.dynamics.search import identify
from fastcast.dynamics.state_space import StateSpace

__all__ = ["NARX", "StateSpace", "identify"]
