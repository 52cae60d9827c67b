"""A small network of quantiles, pooled over all series, targets and steps."""
