"""Ridge regression that streams over the rows, and never holds the whole feature matrix."""

from fastcast.ridge.estimator import FeatureRidge

__all__ = ["FeatureRidge"]
