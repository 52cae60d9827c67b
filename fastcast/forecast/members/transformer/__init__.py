"""A Transformer on the same windows as the ridge."""
