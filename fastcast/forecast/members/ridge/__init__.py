"""A ridge regression in two stages: the response to what is known ahead, then to the lags."""
