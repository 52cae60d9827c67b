"""The suite of real forecasting tasks: its protocol, its metrics, and who is run on it."""
