import numpy as np
import pytest

from tests.forecast.paths.support import fitted, hourly, lasting_noise

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
METERS, FITTED, FRESH = 20, 24 * 30, 24 * 40


def daily_deviation(model):
    total = model.aggregate(per=24, level=80)
    return (total["y_hi_80"] - total["y_lo_80"]).item() / 2.563


@pytest.mark.parametrize(("before", "after"), [(0.02, 0.5), (0.5, 0.02)])
def test_updates_follow_what_the_series_share(before, after):
    rng = np.random.default_rng(0)
    share = np.repeat([before, after], [FITTED, FRESH])
    own = np.sqrt(1 - share) * rng.normal(size=(METERS, len(share)))
    table = hourly(own + np.sqrt(share) * lasting_noise(rng, len(share)))
    row = table.groupby("id").cumcount()
    model = fitted(table[row < FITTED])
    stale = daily_deviation(model)
    for end in range(FITTED, len(share), 120):
        model.update(table[(end <= row) & (row < end + 120)])
    lasting = 0.8 ** np.abs(np.subtract.outer(range(24), range(24)))
    true = np.sqrt(METERS**2 * after * lasting.sum() + METERS * 24 * (1 - after))
    assert abs(daily_deviation(model) - true) < abs(stale - true) / 2
