"""Picks what the report of a backtest says. `fastcast.report` draws it."""

from fastcast.forecast.evaluation.reporting.overview import describe, notebook_summary

__all__ = ["describe", "notebook_summary"]
