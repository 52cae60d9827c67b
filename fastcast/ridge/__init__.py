"""Ridge regression on features that are never held whole."""

from fastcast.ridge.estimator import FeatureRidge

__all__ = ["FeatureRidge"]
