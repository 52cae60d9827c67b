"""A fitted model as formulas: text for people, and expressions for CasADi."""

from fastcast.dynamics.formulas.base import Formulas

__all__ = ["Formulas"]
