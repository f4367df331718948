"""Writing a model folder whole, and loading its Keras network without running anything in it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import numpy as np

from otoptic.errors import InputError
from otoptic.nets.freezing import split_at
from otoptic.nets.network import build_network, centre_logits
from otoptic.nets.onnx.export import export_twin, multiply_adds
from otoptic.nets.runtime import dtype_policy, keras
from otoptic.nets.specs import feature_layer, uses_softmax
from otoptic.training.card import (
    BACKBONE_KERAS_FILE,
    HEAD_FILE,
    HEAD_WEIGHTS_FILE,
    KERAS_FILE,
    ONNX_FILE,
    Card,
    Cases,
    checked_file,
    read_card,
)
from otoptic.training.saving import describe_model, library_versions, new_model_folder


def save_model(
    folder: Path,
    model: keras.Model,
    card: Card,
    trained: Iterable[str] = (),
    held_out: Iterable[str] = (),
    extra: Mapping[str, bytes] | None = None,
    force: bool = False,
) -> Card:
    """Write the network, its ONNX twin, its card and any `extra` files, all or none of them.

    `trained` and `held_out` are content keys. Only with `force` is an earlier model replaced.
    """
    cases = Cases(trained=tuple(sorted(set(trained))), held_out=tuple(sorted(set(held_out))))
    with new_model_folder(folder, force) as partial:
        return describe_model(partial, write_networks(partial, model, card), cases, extra or {})


def load_keras(folder: Path) -> keras.Model:
    """The folder's network, in float32.

    It is built from the card, and only weights are read from the Keras file: the file's own
    description of its layers, which could name any code, is never looked at.
    """
    card = read_card(folder)
    names = (BACKBONE_KERAS_FILE, HEAD_WEIGHTS_FILE) if card.shares_backbone else (KERAS_FILE,)
    paths = [checked_file(folder, card, name) for name in names]
    model = blank_network(card)
    try:
        if card.shares_backbone:
            _load_parts(model, *paths)
        else:
            model.load_weights(paths[0])
    except Exception as error:  # zipfile's, h5py's and Keras' own
        raise InputError("does not hold the weights that the card describes", paths[0]) from error
    return model


def _load_parts(model: keras.Model, backbone_path: Path, head_path: Path) -> None:
    split_at(model, "features")[0].load_weights(backbone_path)
    with np.load(head_path, allow_pickle=False) as head:
        for weight in model.get_layer("pooled").weights:
            weight.assign(head["pooled"])
        model.get_layer("logits").set_weights([head["kernel"], head["bias"]])


def blank_network(card: Card) -> keras.Model:
    """The card's network in float32 and stock layers, with random weights."""
    with dtype_policy("float32"):
        shape, n_classes = card.input.shape, len(card.classes)
        return build_network(card.network, shape, card.task, n_classes, None, portable=True)


def write_networks(folder: Path, model: keras.Model, card: Card) -> Card:
    """Write the Keras file and its twin, and give the card with what they tell of the network."""
    if uses_softmax(card.network, card.task):
        centre_logits(model)
    stock = stock_copy(model, card)
    stock.save(folder / KERAS_FILE)
    layer = feature_layer(card.network, card.input.shape)
    twin = export_twin(stock, layer)
    (folder / ONNX_FILE).write_bytes(twin.whole)
    (folder / HEAD_FILE).write_bytes(twin.head)
    return msgspec.structs.replace(
        card,
        versions=library_versions(keras.backend.backend()),
        parameters=stock.count_params(),
        multiply_adds=multiply_adds(stock),
        feature_layer=layer,
        backbone_hash=twin.backbone_hash,
    )


def stock_copy(model: keras.Model, card: Card) -> keras.Model:
    """The network as plain Keras loads it: float32, stock layers, no optimizer or loss."""
    if not model.compiled and all(
        layer.compute_dtype == "float32" and type(layer).__module__.startswith("keras")
        for layer in model.layers
    ):
        return model
    copy = blank_network(card)
    copy.set_weights(model.get_weights())
    return copy
