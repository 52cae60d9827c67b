"""Writes a model as source code that runs without Python."""

from fastcast.control.export.c import export_c

__all__ = ["export_c"]
