"""The families of models that an ensemble combines."""
