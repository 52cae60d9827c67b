"""What a model file holds of the training data."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.modelfile.file import ModelFile
from tests.examples_of_models import FOLDER, MAKERS, STEPS, X, answer
from tests.support import assert_close, driven_plant, load_table

CANNOT_LEARN = "saved with trainable=False"


def for_scoring(model, path):
    model.save(path, trainable=False)
    return fc.load(path)


def assert_rows_hidden(model, path):
    """The saved factor has the Gram matrix of the one in memory, and none of its rows."""
    model.save(path)
    rows, saved = model.factor_.triangle, fc.load(path).factor_.triangle
    assert_close(saved.T @ saved, rows.T @ rows, 1e-13)
    assert not np.tril(saved, -1).any()
    assert not np.isclose(np.abs(saved[:, None]), np.abs(rows), rtol=1e-3).all(axis=2).any()


@pytest.mark.parametrize("features", [fc.ELMFeatures(60), fc.PolynomialFeatures(4), None])
def test_a_short_ridge_hides_its_rows_and_learns_on(features, tmp_path, rng):
    rows, y = rng.normal(size=(200, 5 if features else 60)), rng.normal(size=200)
    model = fc.FeatureRidge(features, 0.1, standardize=False).fit(rows[:30], y[:30])
    assert_rows_hidden(model, tmp_path / "model")
    loaded = fc.load(tmp_path / "model")
    for end, new in ((40, slice(30, 40)), (200, slice(40, 200))):
        whole = fc.FeatureRidge(features, 0.1, standardize=False).fit(rows[:end], y[:end])
        loaded.partial_fit(rows[new], y[new])
        np.testing.assert_array_equal(loaded.coef_, model.partial_fit(rows[new], y[new]).coef_)
        assert_close(loaded.coef_, whole.coef_, 1e-9)


def test_a_short_narx_hides_its_rows_and_learns_on(tmp_path):
    model = fc.NARX(features=fc.ELMFeatures(60), alpha=0.1, loss="one_step").fit(*driven_plant(30))
    assert_rows_hidden(model, tmp_path / "model")
    np.testing.assert_array_equal(answer(fc.load(tmp_path / "model")), answer(model))


def test_a_ridge_for_scoring(tmp_path):
    model = MAKERS["ridge"]()
    loaded = for_scoring(model, tmp_path / "model")
    assert not [name for name in ModelFile.read(tmp_path / "model").arrays if "factor" in name]
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    for learn in (
        lambda: loaded.partial_fit(X, STEPS),
        lambda: loaded.merge(model),
        lambda: model.merge(loaded),
    ):
        with pytest.raises(ValueError, match=CANNOT_LEARN):
            learn()
    np.testing.assert_array_equal(loaded.fit(X, STEPS).coef_, model.fit(X, STEPS).coef_)


def test_a_narx_for_scoring(tmp_path, backend):
    (y, u), path = driven_plant(200), tmp_path / "model"
    model = fc.NARX(features=fc.PolynomialFeatures(), alpha=0.1).fit(y, u)
    loaded, arrays = for_scoring(model, path), ModelFile.read(path).arrays
    assert not [name for name in arrays if "factor" in name or "covariance" in name]
    assert not any(np.isin(each, [*y[2:].ravel(), *u.ravel()]).any() for each in arrays.values())
    steppers = [each.stepper(y[:2], u[:2]) for each in (model, loaded)]
    steppers.append(fc.Stepper.load(path, y[:2], u[:2]).copy())
    results = [[each.step(u[2]), each.rollout(u[3:9]), *each.jacobian(u[3])] for each in steppers]
    for stepper, result in zip(steppers[1:], results[1:], strict=True):
        np.testing.assert_equal(result, results[0])
        with pytest.raises(ValueError, match=CANNOT_LEARN):
            stepper.learn(y[3], u[3])
    exports = [fc.export_c(each, tmp_path / f"c{i}") for i, each in enumerate((model, loaded))]
    assert exports[0][1].read_text() == exports[1][1].read_text()


def test_a_forecaster_for_scoring(tmp_path):
    table, path = load_table(6010), tmp_path / "model"
    model = fc.Forecaster(6, target="load", known="temperature").fit(table[:6000])
    loaded, names = for_scoring(model, path), ModelFile.read(path).arrays
    assert not [name for name in names if name.endswith(("gram", "optimizer"))]
    assert loaded.fitted_.history.n_rows == loaded.fitted_.ensemble.span < 6000
    assert loaded.info() == model.info()
    for history in (None, table[:5000]):
        asked = {"history": history, "future": table, "level": 80}
        pd.testing.assert_frame_equal(
            loaded.predict(**asked), model.predict(**asked), check_exact=True
        )
    with pytest.raises(ValueError, match=CANNOT_LEARN):
        loaded.update(table[6000:])
    assert model.update(table[6000:]).info()["fitted_to"] == str(table["time"].max())


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.safetensors")), ids=lambda path: path.stem)
def test_every_saved_model_scores_alike_without_its_learning(path, tmp_path):
    model = fc.load(path)
    scoring = for_scoring(model, tmp_path / "model")
    np.testing.assert_array_equal(answer(scoring, trainable=False), answer(model, trainable=False))


@pytest.mark.parametrize("can_learn", [True, False])
@pytest.mark.parametrize("rest", [0, 30])
def test_a_file_for_scoring_has_no_row_of_the_log(tmp_path, can_learn, rest):
    y, u = (np.r_[each[5:6].repeat(rest, axis=0), each[5:]] for each in driven_plant(200))
    model = fc.NARX(loss="one_step").fit(y, u)
    if not can_learn:
        model.factor_ = None
    loaded = for_scoring(model, tmp_path / "model")
    for saved, real in zip(loaded.example_, model.example_, strict=True):
        assert saved.shape == real.shape
        assert not np.isclose(saved, real, rtol=1e-9, atol=0).any()


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_model_too_large_to_learn_says_so(tmp_path, monkeypatch):
    for module in ("dynamics.training.simulation_error", "control.fitted"):
        monkeypatch.setattr(f"fastcast.{module}.MOST_WEIGHTS", 2)
    y, u = driven_plant(200)
    model = fc.StateSpace(1, 0, delay=0, feedthrough=False).fit(y, u)
    model.save(tmp_path / "model")
    for stepper in (model.stepper(y, u), fc.Stepper.load(tmp_path / "model", y, u)):
        with pytest.raises(ValueError, match=r"has \d+ weights.*at most 2\. Use observe"):
            stepper.learn(y[0], u[0])
    # Least squares has no such limit, so there the file is the cause.
    scoring = for_scoring(fc.NARX(loss="one_step").fit(y, u), tmp_path / "model")
    with pytest.raises(ValueError, match=CANNOT_LEARN):
        scoring.stepper(y, u).learn(y[0], u[0])
