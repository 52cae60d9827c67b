"""Adds the pretrained Chronos-2 to the default ensemble, as a member of your own.

It needs `pip install chronos-forecasting`, and downloads amazon/chronos-2 from Hugging Face.
"""

from functools import cache

import numpy as np
from chronos import Chronos2Pipeline

import fastcast as fc
from fastcast.forecast.demo import demo_table


@cache
def pipeline():
    """Kept outside the member, because the Forecaster copies its members."""
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


class Chronos2:
    span = 512  # The rows of history that each forecast gets.

    def fit(self, panel, task):
        return self  # A pretrained model has nothing to learn.

    def forecast(self, panel, origins, task):
        def columns(channels, rows):
            return {str(channel): panel.values[channel, rows] for channel in channels}

        covariates = range(panel.n_targets, len(panel.values))
        inputs = [
            {
                "target": panel.targets[:, start:origin],
                "past_covariates": columns(covariates, slice(start, origin)),
                "future_covariates": columns(
                    covariates[panel.n_observed :], slice(origin, origin + task.horizon)
                ),
            }
            for start, origin in zip(panel.starts, origins, strict=True)
        ]
        levels = list(task.quantiles) or [0.5]
        quantiles, medians = pipeline().predict_quantiles(inputs, task.horizon, levels)
        # Chronos-2 has no mean, so its median stands in.
        # fastcast wants (targets, origins, horizon), and the quantiles' own axis before those.
        return np.stack(medians, axis=1), np.stack(quantiles).transpose(3, 1, 0, 2)


table = demo_table(days=60)
history, tomorrow = table[:-24], table[-24:]
known = ["temperature", "holiday"]
model = fc.Forecaster(24, target="load", known=known, model=["auto", Chronos2()]).fit(history)
print(model.predict(future=tomorrow.drop(columns="load"), level=80).head())
print(model.info()["members"])
