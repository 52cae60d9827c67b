"""The settings of the Theta method (Assimakopoulos and Nikolopoulos, 2000)."""

from fastcast.modelfile.registry import expect, record


@record("theta_plan")
class ThetaPlan:
    """Each window is seasonally adjusted, then forecast by exponential smoothing with a drift.

    Attributes:
        span: The most rows that are read.
        fewest_averaged: Of a season's rows, how many a centred moving average needs.
        alphas: The smoothing rates, of which the one with the least one-step error is taken.
        season_fade: What a season counts in the seasonal indices, against the next one.
        shrinkage: The indices shrink by this times the share of their variance that is noise.
        drift_share: Of the least-squares slope. A half is the classical Theta method.
        variance_fade: What an error counts in the variance, against the next one.
        multiplicative_share: A positive window is forecast with both additive and multiplicative
            indices, and the second forecast has this share of their mean.
        least_factor: The smallest multiplicative index.
        fewest_sloped: A window with fewer values has no drift.
    """

    season: int
    span: int
    fewest_averaged: int
    alphas: tuple[float, ...] = (0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
    season_fade: float = 0.85
    shrinkage: float = 1.5
    drift_share: float = 0.5
    variance_fade: float = 0.97
    multiplicative_share: float = 0.5
    least_factor: float = 0.01
    fewest_sloped: int = 2

    def __post_init__(self) -> None:
        expect(0 < self.fewest_averaged <= self.season <= self.span < 2**31, "impossible season")
        expect(len(self.alphas), "there must be a smoothing rate")
