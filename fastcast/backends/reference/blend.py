"""The quantiles of an ensemble, in plain NumPy."""

import numpy as np

from fastcast.plans.blend import Blend
from fastcast.support.checks import Array


def blend(plan: Blend, out: Array) -> None:
    for at, gain in enumerate(plan.apart_gains):
        band = np.zeros(out.shape[1:]) if plan.bands is None else plan.bands[at]
        band = np.where(np.isnan(band), 0, band)
        total, weights = plan.band_weight * band, np.full(band.shape, float(plan.band_weight))
        for weight, quantiles, center in plan.parts:
            is_present = ~np.isnan(own := quantiles[at] - center)
            np.add(total, weight * own, out=total, where=is_present)
            np.add(weights, weight, out=weights, where=is_present)
        spread = np.divide(total, weights, out=band, where=weights > 0)
        if plan.apart is not None:
            spread += gain * plan.apart
        np.maximum(spread * plan.widening + plan.mean, plan.floor, out=out[at])
