"""Freezing the first part of a backbone, and cutting a network there."""

import re

from otoptic.nets.network import backbone_layers
from otoptic.nets.runtime import keras


def block_ends(model: keras.Model) -> list[keras.Layer]:
    """The last layer of each block of the backbone. Everything flows through each of them."""
    backbone = backbone_layers(model)
    marked = [layer for layer in backbone if re.fullmatch(r"block\d+", layer.name)]
    # Keras' own applications carry no marks, and their blocks end in a residual sum.
    sums = [layer for layer in backbone if isinstance(layer, keras.layers.Add)]
    return [*(marked[:-1] if marked else sums), backbone[-1]]


def last_frozen(model: keras.Model, share: float) -> keras.Layer:
    """The layer that ends the first `share` of the backbone's blocks; the input for none."""
    ends = block_ends(model)
    return [model.layers[0], *ends][round(share * len(ends))]


def freeze(model: keras.Model, share: float, train_batch_norm: bool = False) -> None:
    """Freeze the first `share` of the backbone's blocks, and make the rest trainable.

    The backbone's batch norm stays fixed throughout unless `train_batch_norm`: small batches
    would overwrite ImageNet's statistics. Keras runs an untrainable one in inference mode.
    """
    boundary = model.layers.index(last_frozen(model, share))
    head = len(backbone_layers(model))
    for index, layer in enumerate(model.layers):
        fixed_norm = isinstance(layer, keras.layers.BatchNormalization) and not train_batch_norm
        layer.trainable = index >= head or (index > boundary and not fixed_norm)


def split_at(model: keras.Model, layer_name: str) -> tuple[keras.Model, keras.Model]:
    """The network up to a layer's output, and from there on. Both share its weights."""
    cut = model.get_layer(layer_name).output
    return keras.Model(model.input, cut), keras.Model(cut, model.output)
