"""Forecasting from tables."""

from fastcast.forecast.backtesting import Backtest, backtest
from fastcast.forecast.forecaster import Forecaster

__all__ = ["Backtest", "Forecaster", "backtest"]
