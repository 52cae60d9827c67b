"""Covariates written as text."""

import pandas as pd
import pytest

import fastcast as fc
from tests.support import load_table


def test_numbers_written_oddly_are_not_taken_for_categories(rng):
    cells = [f"{-x} CR" if x < 0 else str(x) for x in rng.normal(size=300).round(2)]
    with pytest.raises(ValueError, match=r"'k' must hold numbers, but has '0.13 CR' in row 2"):
        fc.Forecaster(3, target="load", known="k").fit(load_table(300).assign(k=cells))


@pytest.mark.parametrize("form", ["{} °C", "{}%", "${}"])
def test_numbers_with_a_unit_are_numbers(form):
    table = load_table(406)
    spelled = table.assign(temperature=table["temperature"].map(form.format))
    forecaster = fc.Forecaster(6, target="load", known="temperature", model="linear")
    forecasts = [forecaster.fit(each[:400]).predict(future=each[400:]) for each in (table, spelled)]
    pd.testing.assert_frame_equal(*forecasts)


def test_a_level_that_the_fit_never_saw_is_noted(rng):
    table = load_table(406).assign(tariff=rng.choice(["Peak", "off "], 406))
    forecaster = fc.Forecaster(6, target="load", known="tariff", model="linear").fit(table[:400])
    respelled = table[400:].assign(tariff=table["tariff"].str.upper().str.strip())
    pd.testing.assert_frame_equal(
        forecaster.predict(future=respelled), forecaster.predict(future=table[400:])
    )
    with pytest.warns(fc.DataWarning, match=r"has 'flat', which the fit never saw \(6 such rows"):
        forecaster.predict(future=table[400:].assign(tariff="flat"))
