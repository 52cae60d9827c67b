"""The one file format for every kind of model."""
