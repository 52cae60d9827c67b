"""Forecasting from tables."""
