import json
import os
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

from otoptic.errors import InputError, OtopticError, UsageError
from otoptic.files import content_hash
from otoptic.inference import predict
from otoptic.nets.gradients import layer_gradients
from otoptic.nets.network import build_network
from otoptic.nets.runtime import keras
from otoptic.regions import write_region
from otoptic.training import convert_released
from otoptic.training.model_folder import load_keras
from small_models import EAR_CARD, EYE_CARD, eye_run, network, save  # noqa: F401
from support import ROOT, damaged_copies


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_card(folder, **changes):
    card = json.loads((folder / "card.json").read_text())
    (folder / "card.json").write_text(json.dumps(card | changes))


@pytest.fixture
def copy(eye_run, tmp_path):  # noqa: F811
    return shutil.copytree(eye_run[0] / "fold-1", tmp_path / "model")


def test_plain_keras_opens_a_model_trained_in_mixed_precision_with_the_fast_layer(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = build_network(EAR_CARD.network, EAR_CARD.input.shape, "binary", 2)
        save(tmp_path / "model", EAR_CARD, model)
    finally:
        keras.config.set_dtype_policy("float32")
    plain = keras.models.load_model(tmp_path / "model" / "model.keras")
    assert {layer.compute_dtype for layer in plain.layers} == {"float32"}
    assert type(plain.get_layer("conv1")) is keras.layers.Conv3D
    for loaded in (plain, load_keras(tmp_path / "model")):
        assert all(map(np.array_equal, loaded.get_weights(), model.get_weights()))


def test_a_model_saved_on_jax_gives_the_same_scores_and_gradients_here(tmp_path):
    script = (
        "import sys, numpy as np; from small_models import *\n"
        "from otoptic.nets.gradients import layer_gradients\n"
        "model = network(EYE_CARD); save(sys.argv[1], EYE_CARD, model)\n"
        "x = np.linspace(0, 255, 64 * 64 * 3, dtype='f').reshape(1, 64, 64, 3)\n"
        "gradients = layer_gradients(model, 'block1')(x, np.ones((1, 1), 'f'))[1]\n"
        "np.savez(sys.argv[2], x=x, scores=model(x), gradients=gradients)"
    )
    env = os.environ | {"KERAS_BACKEND": "jax", "PYTHONPATH": str(ROOT / "tests")}
    line = [sys.executable, "-c", script, tmp_path / "model", tmp_path / "jax.npz"]
    subprocess.run(line, env=env, check=True)

    model, theirs = load_keras(tmp_path / "model"), np.load(tmp_path / "jax.npz")
    np.testing.assert_allclose(model(theirs["x"]), theirs["scores"], atol=1e-5)
    ours = layer_gradients(model, "block1")(theirs["x"], np.ones((1, 1), "f"))[1]
    np.testing.assert_allclose(ours, theirs["gradients"], atol=1e-6)


def test_a_model_is_replaced_only_by_force_and_only_by_a_whole_one(copy, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="--force"):
        save(copy, EYE_CARD, seed=9)
    with pytest.raises(UsageError, match="other files"):
        save(tmp_path, EYE_CARD, force=True)
    with pytest.raises(OSError):
        save(copy, EYE_CARD, seed=9, force=True, extra={"no/such/folder": b""})
    assert contents(tmp_path) == before
    save(copy, EYE_CARD, seed=9, force=True)
    assert contents(tmp_path).keys() == before.keys() and contents(tmp_path) != before


def test_the_layers_named_in_the_keras_file_are_never_built(copy):
    path = copy / "model.keras"
    wanted = load_keras(copy).get_weights()
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = {"module": "a_strangers_module", "class_name": "Layer", "config": {}}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, content)
    edit_card(copy, file_hashes={"model.keras": content_hash(path)})
    assert all(map(np.array_equal, load_keras(copy).get_weights(), wanted))


@pytest.mark.parametrize("name", ["model.onnx", "model.keras", "card.json", "cases.json"])
def test_a_damaged_file_is_named_or_changes_no_score(name, copy, eye_run):  # noqa: F811
    def scores():
        return list(next(predict(copy, eye_run[1][-1:]))["scores"].values())

    wanted, refused = scores(), 0
    for damaged in damaged_copies((copy / name).read_bytes()):
        (copy / name).write_bytes(damaged)
        try:
            assert scores() == wanted
        except OtopticError as error:
            assert str(copy) in str(error)
            refused += 1
    assert refused >= 6


def test_a_later_format_is_refused_and_unknown_fields_are_not(copy):
    edit_card(copy, remark="added by a later release")
    load_keras(copy)
    edit_card(copy, format_version=3)
    with pytest.raises(InputError, match="needs a newer otoptic"):
        load_keras(copy)


def test_a_card_of_the_first_format_keeps_reading_photographs_as_it_did(copy, tmp_path):
    values = np.tile(np.arange(64, dtype="u2"), (64, 1)) << 6  # 12 bits in a 16-bit file
    Image.fromarray(values).save(tmp_path / "deep.png")
    Image.fromarray((values >> 8).astype("u1")).save(tmp_path / "as it was read.png")

    def scores():
        return [answer["scores"] for answer in predict(copy, sorted(tmp_path.glob("*.png")))]

    assert scores()[0] != scores()[1]
    edit_card(copy, format_version=1, input={"size": [64, 64]})
    assert scores()[0] == scores()[1]


def authors_network():
    layers, stack = keras.layers, [keras.Input((128, 128, 32, 1))]
    for filters in (64, 64, 128, 256):
        stack += [layers.Conv3D(filters, 3, padding="same", activation="relu")]
        stack += [layers.MaxPooling3D(2), layers.BatchNormalization()]
    head = [layers.Dense(64, "relu"), layers.Dropout(0.3), layers.Dense(2, "softmax")]
    return keras.Sequential([*stack, layers.GlobalAveragePooling3D(), *head])


def write_keras_2(path, model, group="/"):
    """The layout of Keras 2's `save_weights`; `save` puts the same under `model_weights`."""
    with h5py.File(path, "w") as file:
        root = file.require_group(group)
        root.attrs.update(backend="tensorflow", keras_version="2.9.0")
        root.attrs["layer_names"] = np.array([layer.name for layer in model.layers], "S")
        for layer in model.layers:
            names = [f"{layer.name}/{weight.name}:0" for weight in layer.weights]
            root.create_group(layer.name).attrs["weight_names"] = np.array(names, "S")
            for name, value in zip(names, layer.get_weights(), strict=True):
                root[layer.name][name] = value


def test_released_weights_score_as_in_their_own_network(tmp_path):
    theirs, rng = authors_network(), np.random.default_rng(0)
    theirs.set_weights([w + rng.uniform(0, 0.1) * (w.ndim == 1) for w in theirs.get_weights()])
    write_keras_2(tmp_path / "task2.h5", theirs, "model_weights")
    card = convert_released(tmp_path / "task2.h5", "cholesteatoma", tmp_path / "model")
    assert card.thresholds == {"cholesteatoma": 0.45}

    voxels = rng.integers(-1000, 2000, (128, 128, 32), np.int16)
    cut = {"case": "ear", "spacing": [0.5] * 3, "hu_range": [-1024, 3071]}
    (found,) = predict(tmp_path / "model", [write_region(tmp_path / "ear.npy", voxels, cut)])
    wanted = np.array(theirs((voxels[None, ..., None] + 1024.0) / 4095))[0, 1]
    assert 0.01 < wanted < 0.99
    assert found["scores"]["cholesteatoma"] == pytest.approx(wanted, abs=1e-4)
    np.save(tmp_path / "bare.npy", voxels)
    with pytest.raises(InputError, match=r"0.43x0.43x0.7 mm \(assumed"):
        list(predict(tmp_path / "model", [tmp_path / "bare.npy"]))


def test_another_networks_weights_are_not_converted(tmp_path):
    write_keras_2(tmp_path / "other.h5", network(EAR_CARD))
    with pytest.raises(InputError, match="four-block"):
        convert_released(tmp_path / "other.h5", "pathological", tmp_path / "model")
    assert not (tmp_path / "model").exists()
