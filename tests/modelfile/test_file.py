import json
import os
import pickle
import re

import numpy as np
import pytest
import safetensors.numpy

import fastcast as fc
from fastcast.modelfile import file as modelfile
from fastcast.modelfile import migrations
from fastcast.modelfile.registry import MODEL_TYPES, RECORD_TYPES, record
from tests.examples_of_models import FOLDER, MAKERS, X, answer, saved_answer
from tests.support import assert_close

SAVED = sorted(FOLDER.glob("*.safetensors"))
EVERY_FILE = pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)


@EVERY_FILE
def test_files_of_every_released_version_give_their_answers(path):
    expected = np.loadtxt(path.with_suffix(".txt"))
    assert_close(saved_answer(path), expected, 1e-5 if "transformer" in path.stem else 1e-9)


def test_the_saved_files_cover_every_kind_and_record():
    text = "".join(json.dumps(modelfile.ModelFile.read(path).tree) for path in SAVED)
    for path in SAVED:
        fc.load(path)
    assert [name for name in (*MODEL_TYPES, *RECORD_TYPES) if f'"{name}"' not in text] == []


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
    metadata = {
        "format": "fastcast",
        "format_version": str(modelfile.FORMAT_VERSION),
        "model": text,
    }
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
        (lambda: rewrite(path, file.tree, file.arrays, format_version="2"), "damaged"),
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


@pytest.mark.parametrize("name", ["ridge", "narx", "transformer"])
def test_a_file_names_no_class(name, tmp_path):
    model = MAKERS[name]()
    model.save(tmp_path / "model")
    file = modelfile.ModelFile.read(tmp_path / "model")
    assert file.kind == type(model).__name__
    assert re.findall("[A-Z]", json.dumps(file.tree)) == []


def test_a_tag_must_be_explicit_and_unique():
    with pytest.raises(ValueError, match="snake_case"):
        record("RowPlan")
    with pytest.raises(ValueError, match="snake_case"):
        record(int)
    with pytest.raises(ValueError, match="'row_plan' belongs to"):
        record("row_plan")(type("Other", (), {}))


def test_old_files_gain_their_constants_and_linear_expansions():
    shape = fc.load(FOLDER / "v1-transformer.safetensors").plan_.architecture
    assert (shape.norm_epsilon, shape.position_base) == (1e-5, 10_000)
    encoder = fc.load(FOLDER / "v2-narx.safetensors").plan_.reduction.encoder
    assert type(encoder.expansion) is RECORD_TYPES["linear"]


@pytest.mark.parametrize("constant", ["norm_epsilon", "position_base"])
def test_a_transformer_answers_with_the_constants_in_its_file(constant, tmp_path):
    file = modelfile.ModelFile.read(FOLDER / "v2-transformer.safetensors")
    before = answer(file.decode())
    file.tree["fitted"]["plan_"]["fields"]["architecture"]["fields"][constant] = 2.0
    rewrite(tmp_path / "model", file.tree, file.arrays)
    assert np.abs(answer(fc.load(tmp_path / "model")) - before).max() > 1e-6


def test_a_migration_can_replace_an_array(monkeypatch):
    def doubled(node, arrays):
        return migrations.record_node("new", x=arrays.add(2 * arrays.read(node["fields"]["x"])))

    monkeypatch.setitem(migrations._MIGRATIONS, "Old", doubled)
    old = {"dict": {"record": {"record": "Old", "fields": {"x": {"array": "a"}}}}}
    tree, arrays = migrations.migrate(old, {"a": np.ones(2)})
    ((name, values),) = arrays.items()
    assert tree == {"dict": {"record": {"record": "new", "fields": {"x": {"array": name}}}}}
    assert values.tolist() == [2, 2]


def saved_labels(labels, path):
    arrays = {}
    rewrite(path, modelfile._encode(labels, "ids", arrays), arrays)
    return modelfile.ModelFile.read(path)


@pytest.mark.parametrize(
    "items, kind",
    [
        (["", "a\0", "\0", "Zürich", "\U0001f600", "\ud83d", "\ude00", ""], "text"),
        ([["a", "bc"], ["", "d"]], "text"),
        ([], "text"),
        ([-(2**63), 0, 2**63 - 1], "integers"),
        ([2**64 - 1], "integers"),
        ([-1, 2**63], "objects"),
        ([2**70], "objects"),
        ([True, 2], "objects"),
        (["a", 1, None, 0.5], "objects"),
    ],
)
def test_labels_come_back_exactly(items, kind, tmp_path):
    file = saved_labels(np.array(items, dtype=object), tmp_path / "model")
    assert kind in file.tree
    assert file.decode().dtype == object
    assert repr(file.decode().tolist()) == repr(items)


def test_ids_that_would_overflow_the_header(tmp_path):
    ids = np.array([f"{i:0260d}" for i in range(400_000)], dtype=object)
    assert np.array_equal(saved_labels(ids, tmp_path / "model").decode(), ids)


@pytest.mark.parametrize(
    "part, values",
    [
        ("offsets", np.array([1, 2, 3])),
        ("offsets", np.array([0, 4, 3])),
        ("offsets", np.array([0, 1, 2])),
        ("offsets", np.array([0, 3])),
        ("offsets", np.array([], np.int64)),
        ("offsets", np.array([0.0, 1, 3])),
        ("text", np.array([97, 255, 99], np.uint8)),
    ],
)
def test_inconsistent_text_is_refused(part, values, tmp_path):
    file = saved_labels(np.array(["a", "bc"]), tmp_path / "model")
    rewrite(tmp_path / "model", file.tree, file.arrays | {f"ids.{part}": values})
    with pytest.raises(ValueError, match="damaged"):
        fc.load(tmp_path / "model")
