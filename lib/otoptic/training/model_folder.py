"""Writing a model folder whole, and loading its Keras network without running anything in it."""

import shutil
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import msgspec

from otoptic import __version__
from otoptic.errors import InputError, UsageError
from otoptic.files import content_hash, write_whole
from otoptic.nets.network import build_network, centre_logits
from otoptic.nets.onnx.export import export_twin, multiply_adds
from otoptic.nets.runtime import keras
from otoptic.nets.specs import feature_layer, uses_softmax
from otoptic.training.card import (
    CARD,
    CASES,
    HEAD_FILE,
    KERAS_FILE,
    ONNX_FILE,
    Card,
    Cases,
    checked_file,
    read_card,
)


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
    folder = Path(folder).absolute()
    if folder.exists() and any(folder.iterdir()) and not (force and (folder / CARD).exists()):
        held = "a model; --force replaces it" if (folder / CARD).exists() else "other files"
        raise UsageError(f"the folder already holds {held}", folder)
    cases = Cases(trained=tuple(sorted(set(trained))), held_out=tuple(sorted(set(held_out))))
    with write_whole(folder) as partial:
        partial.mkdir()
        card = _write_networks(partial, model, card)
        files = {CARD: _readable(card), CASES: _readable(cases), **(extra or {})}
        for name, content in files.items():
            (partial / name).write_bytes(content)
        # No rename replaces a full folder, so the old one steps aside until the new one is in.
        old = partial.with_name(f"{partial.name}-replaced")
        if force and folder.exists():
            folder.rename(old)
    shutil.rmtree(old, ignore_errors=True)
    return card


def load_keras(folder: Path) -> keras.Model:
    """The folder's network, in float32.

    It is built from the card, and only weights are read from the Keras file: the file's own
    description of its layers, which could name any code, is never looked at.
    """
    card = read_card(folder)
    path = checked_file(folder, card, KERAS_FILE)
    model = blank_network(card)
    try:
        model.load_weights(path)
    except Exception as error:  # zipfile's, h5py's and Keras' own
        raise InputError("does not hold the weights that the card describes", path) from error
    return model


def blank_network(card: Card) -> keras.Model:
    """The card's network in float32 and stock layers, with random weights."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        shape, n_classes = card.input.shape, len(card.classes)
        return build_network(card.network, shape, card.task, n_classes, None, portable=True)
    finally:
        keras.config.set_dtype_policy(policy)


def _write_networks(folder: Path, model: keras.Model, card: Card) -> Card:
    if uses_softmax(card.network, card.task):
        centre_logits(model)
    stock = _stock_copy(model, card)
    stock.save(folder / KERAS_FILE)
    layer = feature_layer(card.network, card.input.shape)
    twin = export_twin(stock, layer)
    (folder / ONNX_FILE).write_bytes(twin.whole)
    (folder / HEAD_FILE).write_bytes(twin.head)
    libraries = ("keras", keras.backend.backend(), "onnx", "onnxruntime", "numpy", "pillow")
    return msgspec.structs.replace(
        card,
        versions={"otoptic": __version__} | {name: version(name) for name in libraries},
        parameters=stock.count_params(),
        multiply_adds=multiply_adds(stock),
        feature_layer=layer,
        backbone_hash=twin.backbone_hash,
        file_hashes={n: content_hash(folder / n) for n in (KERAS_FILE, ONNX_FILE, HEAD_FILE)},
    )


def _stock_copy(model: keras.Model, card: Card) -> keras.Model:
    """The network as plain Keras loads it: float32, stock layers, no optimizer or loss."""
    if not model.compiled and all(
        layer.compute_dtype == "float32" and type(layer).__module__.startswith("keras")
        for layer in model.layers
    ):
        return model
    copy = blank_network(card)
    copy.set_weights(model.get_weights())
    return copy


def _readable(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
