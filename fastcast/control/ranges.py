"""What a model knows of the range of its training data."""

from typing import NamedTuple

import numpy as np

from fastcast.plans.transition import Transition
from fastcast.support.checks import Array


class Ranges(NamedTuple):
    """The middle and the width of each output's training range, and then of each input's."""

    middle: Array
    width: Array

    @classmethod
    def of(cls, plan: Transition, example: tuple[Array, Array], limits: Array | None) -> "Ranges":
        """An old model file has no limits. Its scaling tells them roughly, or else its example."""
        rows = np.hstack(example)
        low, high = (rows.min(axis=0), rows.max(axis=0)) if limits is None else limits
        middle, width = (low + high) / 2, high - low
        if limits is None:
            width[: plan.y_channels] = np.abs(example[0]).max(axis=0)
        if limits is None and (scaling := plan.row.scaling):
            y_taps, u_taps = plan.taps
            channels = np.r_[y_taps % plan.width, plan.y_channels + u_taps % (plan.u_channels or 1)]
            known = slice(len(y_taps) if plan.reduction else 0, None)
            middle[channels[known]] = scaling.mean[known]
            width[channels[known]] = np.sqrt(12) * scaling.scale[known]
        return cls(middle, width)

    @property
    def size(self) -> Array:
        """What errors are judged against. A channel that never moved has only its value."""
        return np.where(self.width > 0, self.width, np.maximum(np.abs(self.middle), 1))
