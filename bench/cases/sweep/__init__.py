"""Every feature through every interface, on seeded random shapes: `python -m bench sweep`."""

from bench.cases.sweep import commands, dynamics, forecasting, rows, transformer  # noqa: F401
