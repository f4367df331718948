"""Small models of phantoms, shared by the tests of prediction and heatmaps."""

import functools
import json

import numpy as np
import pytest

from otoptic.cohort.pixels import content_key
from otoptic.images import write_image
from otoptic.nets.specs import NetworkSpec
from otoptic.phantoms.photos import draw_cornea, draw_volume
from otoptic.training.card import Card, Geometry, InputSpec

PHOTO = InputSpec(size=(64, 64))
EAR = InputSpec("volume", (32, 32, 32), geometry=Geometry((32, 32, 32)))
EYE_CARD = Card(
    task="binary",
    classes=("clear", "ulcer"),
    network=NetworkSpec("tiny"),
    input=PHOTO,
    labels=("finding",),
)
EAR_CARD = Card(
    task="binary",
    classes=("normal", "lesion"),
    network=NetworkSpec("conv3d", filters=(4, 8, 8), hidden_units=8, binary="softmax"),
    input=EAR,
)


def network(card, seed=0):
    """The card's network with random weights, batch-norm statistics included."""
    from otoptic.nets.runtime import keras
    from otoptic.training.model_folder import blank_network

    keras.utils.set_random_seed(seed)
    model, rng = blank_network(card), np.random.default_rng(seed)
    for weight in model.weights:
        if weight.ndim == 1:
            weight.assign(weight.numpy() + rng.uniform(-0.2, 0.2, weight.shape))
    return model


def save(folder, card, model=None, seed=0, **options):
    from otoptic.training.model_folder import save_model

    save_model(folder, network(card, seed) if model is None else model, card, **options)
    return folder


def draw_ear(rng, lesion):
    """A phantom volume in Hounsfield units, and its lesion's mask."""
    voxels, mask = draw_volume(rng, lesion)
    return voxels.astype(np.int16) * 12 - 1000, mask


@functools.cache
def _eye_model(root):
    from otoptic.nets.runtime import keras

    rng, truth = np.random.default_rng(0), np.arange(128) % 2
    pictures = [draw_cornea(rng, ["bacteria"] * ulcer, 64)[0] for ulcer in truth]
    model = network(EYE_CARD)
    model.compile(keras.optimizers.Adam(3e-3), "binary_crossentropy")
    model.fit(np.array(pictures, np.float32), truth, batch_size=8, epochs=6, verbose=0)
    return save(root / "eye model", EYE_CARD, model)


@functools.cache
def _ear_model(root):
    """Planted weights: so narrow a network would learn whichever edge its seed favours."""
    from otoptic.training.model_folder import blank_network

    model, rng = blank_network(EAR_CARD), np.random.default_rng(0)
    for name in ("conv1", "conv2", "conv3", "hidden"):  # each unit takes a weighted mean
        kernel = model.get_layer(name).kernel
        kernel.assign(rng.uniform(0, 2, kernel.shape) / np.prod(kernel.shape[:-1]))
    model.get_layer("conv1").bias.assign([-0.45] * 4)  # between the tissue and the ball
    model.get_layer("logits").set_weights([np.tile([0, 100.0], (8, 1)), np.array([2.0, 0])])
    return save(root / "ear model", EAR_CARD, model)


@functools.cache
def _eye_run(root):
    from msgspec.structs import replace

    rng, run = np.random.default_rng(1), root / "run"
    photos = [
        write_image(root / "eyes" / f"œil {n}.png", draw_cornea(rng, ["fungi"] * (n % 2), 96)[0])
        for n in range(6)
    ]
    keys = [content_key({"image": str(photo)}) for photo in photos]
    for index in range(3):
        card = replace(EYE_CARD, fold=index + 1, thresholds={"ulcer": (0.0, 1.0, 1.0)[index]})
        trained = [key for n, key in enumerate(keys[:4]) if n != index]
        save(run / f"fold-{index + 1}", card, seed=index, trained=trained, held_out=[keys[index]])
    stored = {"format_version": 1, "folds": 3, "thresholds": {"ulcer": 0.0}}
    (run / "run.json").write_text(json.dumps(stored))
    return run, photos


@pytest.fixture(scope="session")
def eye_model(tmp_path_factory):
    """A model folder that has learned to tell a planted ulcer."""
    return _eye_model(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def ear_model(tmp_path_factory):
    """A model folder that detects a bright ball in a volume."""
    return _ear_model(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def eye_run(tmp_path_factory):
    """An untrained run of three folds, and six photographs.

    Folds 1 to 3 held out the first three, all were trained on the fourth, and the rest are new.
    Fold 1 and the pooled threshold call everything an ulcer; the other folds, nothing.
    """
    return _eye_run(tmp_path_factory.getbasetemp())
