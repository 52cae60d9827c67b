"""An encoder-decoder Transformer: trained in torch, scored without it."""

from fastcast.transformer.estimator import Transformer

__all__ = ["Transformer"]
