"""A grid search passes NumPy scalars. Each must act as its Python value does."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

import fastcast as fc
from fastcast.modelfile.file import checksum
from tests.examples_of_models import MAKERS, TABLE, WINDOWS, X
from tests.support import driven_plant, meters, tiny_transformer


def as_numpy(value):
    if isinstance(value, BaseEstimator) and not hasattr(value, "plan_"):
        params = value.get_params(deep=False)
        return type(value)(**{name: as_numpy(each) for name, each in params.items()})
    if isinstance(value, list | tuple):
        return type(value)(map(as_numpy, value))
    return np.array([value])[0] if isinstance(value, str | int | float) else value


def with_numpy(call, *arguments, **options):
    return call(*as_numpy(arguments), **{name: as_numpy(each) for name, each in options.items()})


METERS = meters(2, 200)
COLUMNS = {"target": "load", "time": "time", "id": "meter", "observed": ["temperature"]}
MODELS = {
    "polynomial": (fc.PolynomialFeatures(3, interaction_only=True), (X,)),
    "elm": (fc.ELMFeatures(4, activation="relu"), (X,)),
    "delay": (fc.DelayEmbedding([0, 3]), (X,)),
    "ridge": (fc.FeatureRidge(fc.ELMFeatures(5), fit_intercept=False), (X, TABLE["load"])),
    "narx": (fc.NARX([1, 2], 2, alpha=[0.5, 1.0], difference=True), driven_plant(200)),
    "transformer": (tiny_transformer(halve_every=2), (WINDOWS[:, :4], WINDOWS[:, 4:, 0])),
    "forecaster": (fc.Forecaster(3, **COLUMNS), (METERS,)),
    "stated": (
        fc.Forecaster(
            3, **COLUMNS, model=["linear", "theta"], calendar=["day"], freq="h", tz="UTC"
        ).set_params(transform="log", lookback=24, clean=False),
        (METERS,),
    ),
    "no calendar": (fc.Forecaster(3, **COLUMNS, model="linear", calendar=False), (METERS,)),
    "one cycle": (fc.Forecaster(3, **COLUMNS, model="linear", calendar="day"), (METERS,)),
}


@pytest.mark.parametrize("model, data", MODELS.values(), ids=MODELS)
def test_numpy_parameters_give_the_same_model_file(model, data, tmp_path):
    fitted = as_numpy(model).fit(*data)
    fitted.save(tmp_path / "model", trainable=np.True_)
    assert checksum(fc.load(tmp_path / "model")) == checksum(model.fit(*data))
    if isinstance(model, fc.Forecaster):
        assert json.dumps(fitted.info()) == json.dumps(model.info())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_numpy_arguments_of_forecasts(convert):
    model, table = fc.Forecaster(3, **COLUMNS, model="linear"), convert(METERS)
    asked = {"level": 80, "quantiles": [0.5]}
    twin = as_numpy(model).fit(table)
    assert with_numpy(twin.predict, **asked).equals(model.fit(table).predict(**asked))
    for options in ({"start": 0.9, "refit": "update"}, {"start": 190, "refit": True}):
        actual = with_numpy(fc.backtest, model, table, stride=6, **options)
        expected = fc.backtest(model, table, stride=6, **options)
        assert actual.forecasts.equals(expected.forecasts)
        assert len(with_numpy(actual.metrics_by, "step")) == len(expected.metrics_by("step"))


def test_numpy_arguments_of_other_calls(tmp_path):
    narx, (y, u) = MAKERS["narx"](), driven_plant(20)
    run = with_numpy(narx.simulate, y[:2], u[2:], u_past=u[:2], on_divergence="nan")
    np.testing.assert_array_equal(run, narx.simulate(y[:2], u[2:], u_past=u[:2]))
    assert with_numpy(fc.export_c, narx, tmp_path, "plant", dtype="float")[0].name == "plant.h"
    with with_numpy(fc.use_backend, "native", isa="baseline"):
        with_numpy(fc.set_num_threads, 3)
        assert (fc.get_backend(), fc.get_num_threads()) == ("native", 3)
    source, out, ridge = tmp_path / "in.csv", tmp_path / "out", MAKERS["ridge"]()
    X.assign(key=1).to_csv(source, index=False, sep=";", decimal=",")
    spelling = {"decimal": ",", "dayfirst": True}
    assert with_numpy(fc.read_table, source, **spelling).equals(fc.read_table(source, **spelling))
    fc.score_files(ridge, source, out, keep="key", **spelling)
    again = with_numpy(fc.score_files, ridge, source, out, keep="key", skip_bad=False, **spelling)
    assert again.parts_resumed == 1


def test_a_grid_of_arrays(tmp_path):
    grid = {"features__activation": np.array(["tanh", "relu"]), "alpha": np.float32([0.1, 1])}
    search = GridSearchCV(fc.FeatureRidge(fc.ELMFeatures(5)), grid, cv=2, error_score="raise")
    search.fit(X, TABLE["load"]).best_estimator_.save(tmp_path / "model")
    np.testing.assert_array_equal(fc.load(tmp_path / "model").predict(X), search.predict(X))
