"""Feature maps, as scikit-learn transformers."""

from fastcast.features.base import FeatureMap
from fastcast.features.delay import DelayEmbedding
from fastcast.features.elm import ELMFeatures
from fastcast.features.polynomial import PolynomialFeatures

__all__ = ["DelayEmbedding", "ELMFeatures", "FeatureMap", "PolynomialFeatures"]
