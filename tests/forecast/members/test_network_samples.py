"""How often the network learns from each sample."""

import numpy as np

from fastcast.forecast.members.network.optimizer import LEAST_USES, USUAL_USES, _uses


def test_a_window_counts_by_its_scale_within_its_series_whatever_the_unit():
    scales = np.array([1, 3, 1000, 3000, np.nan, 1e-6, 1, 0])
    expected = [0.5, 1.5, 0.5, 1.5, 1, LEAST_USES / USUAL_USES, 2, 1]
    uses = _uses(scales, np.array([0, 0, 1, 1, 1, 2, 2, 3]))
    np.testing.assert_allclose(uses / USUAL_USES, expected, rtol=1e-5)
