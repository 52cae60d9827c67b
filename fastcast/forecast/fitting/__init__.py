"""Choosing a forecaster's settings and fitting its models. Forecasting needs none of this."""
