"""Measuring forecasts against what happened."""
