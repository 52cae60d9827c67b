import json
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

import fastcast as fc
from fastcast.modelfile import file as modelfile
from tests.examples_of_models import FOLDER, MAKERS, X, answer
from tests.support import assert_close

SAVED = sorted(FOLDER.glob("*.safetensors"))
EVERY_FILE = pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)


@EVERY_FILE
def test_files_of_every_released_version_give_their_answers(path):
    expected = np.loadtxt(path.with_suffix(".txt"))
    assert_close(
        answer(fc.load(path)).ravel(), expected, 1e-5 if "transformer" in path.stem else 1e-9
    )


def test_the_saved_files_cover_every_kind_and_record():
    text = "".join(json.dumps(modelfile.ModelFile.read(path).tree) for path in SAVED)
    for path in SAVED:
        fc.load(path)
    assert [
        name
        for name in (*modelfile.MODEL_HOMES, *modelfile.RECORD_TYPES)
        if f'"{name}"' not in text
    ] == []


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_saving_and_pickling_change_no_bit(make, tmp_path):
    model = make()
    model.save(tmp_path / "model")
    loaded, unpickled = fc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    assert modelfile.checksum(loaded) == modelfile.checksum(model)
    expected = answer(model)
    for twin in (loaded, unpickled, pickle.loads(pickle.dumps(fc.load(tmp_path / "model")))):
        np.testing.assert_array_equal(answer(twin), expected)
    pickle.dumps(model)


def rewrite(path, tree, arrays, **changes):
    """With a right checksum, as a faulty writer would leave it."""
    text = json.dumps(tree)
    metadata = {"format": "fastcast", "format_version": "1", "model": text}
    safetensors.numpy.save_file(
        arrays, path, metadata | {"checksum": modelfile._checksum(text, arrays)} | changes
    )


def test_truncated_foreign_newer_and_damaged_files(tmp_path):
    source, path = FOLDER / "v1-ridge.safetensors", tmp_path / "model"
    data, file = source.read_bytes(), modelfile.ModelFile.read(source)
    for write, message in [
        (lambda: None, "no model file"),
        (lambda: path.write_bytes(b""), "truncated"),
        (lambda: path.write_bytes(data[:-9]), "truncated"),
        (lambda: path.write_bytes(pickle.dumps(X)), "not a fastcast model"),
        (lambda: safetensors.numpy.save_file({"w": np.ones(2)}, path), "not a fastcast model"),
        (lambda: path.write_bytes(data[:-9] + b"\1" * 9), "checksum"),
        (
            lambda: rewrite(path, file.tree, file.arrays, format_version="99"),
            "newer fastcast.*Upgrade",
        ),
        (lambda: rewrite(path, file.tree | {"model": "Popen"}, file.arrays), "damaged"),
    ]:
        write()
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            fc.load(path)


@EVERY_FILE
def test_an_array_of_the_wrong_shape_is_refused_on_loading(path, tmp_path):
    file, wrongly_opened = modelfile.ModelFile.read(path), []
    for name, array in file.arrays.items():
        if array.size:
            rewrite(
                tmp_path / "model",
                file.tree,
                file.arrays | {name: np.ascontiguousarray(array[..., :-1])},
            )
            try:
                fc.load(tmp_path / "model")
                wrongly_opened.append(name)
            except ValueError as error:
                assert "damaged" in str(error)
    assert wrongly_opened == []


@EVERY_FILE
def test_mutated_bytes_are_refused_or_harmless(path, tmp_path, rng):
    data, expected = path.read_bytes(), modelfile.checksum(fc.load(path))
    for at in rng.integers(0, len(data), 40):
        (tmp_path / "model").write_bytes(data[:at] + rng.bytes(1) + data[at + 1 :])
        try:
            assert modelfile.checksum(fc.load(tmp_path / "model")) == expected
        except ValueError as error:
            assert str(tmp_path / "model") in str(error)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"activation.*custom callable"):
        fc.FeatureRidge(fc.ELMFeatures(3, activation=np.cos)).fit(X, X).save(path)
    with pytest.raises(ValueError, match="Call fit first"):
        fc.NARX().save(path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        MAKERS["ridge"]().save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
