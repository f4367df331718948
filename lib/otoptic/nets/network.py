"""From a NetworkSpec to a flat Keras graph: input scaling, backbone, head."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Final

import numpy as np

from otoptic.errors import InputError, UsageError
from otoptic.nets.backbones.blocks import Marker, Tensor, layers, padded_average
from otoptic.nets.backbones.conv3d import conv3d_backbone
from otoptic.nets.backbones.convnets import BUILDERS
from otoptic.nets.backbones.downloads import timm_checkpoint
from otoptic.nets.backbones.taps import stacked, tapped
from otoptic.nets.backbones.transformer import PATCH_PX
from otoptic.nets.backbones.weights import load_timm_weights
from otoptic.nets.runtime import keras
from otoptic.nets.specs import BACKBONES, NetworkSpec, Task, output_units, uses_softmax

IMAGENET: Final = "imagenet"
_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_UNIT_RANGE = {"inception_v3", "resnet152_v2", "xception"}  # these learned from pixels in -1..1
_CELL_PX = 16  # of a convolutional map, two of which make a cell of its last stage


def build_network(
    spec: NetworkSpec,
    input_shape: tuple[int, ...],
    task: Task,
    n_classes: int,
    weights: Path | str | None = IMAGENET,
    *,
    portable: bool = False,
) -> keras.Model:
    """Build a network that maps RGB in 0..255, or volumes in 0..1, to probabilities.

    `weights` is IMAGENET (for backbones that have such weights), a file, or None for a random
    start. A `portable` network has stock Keras layers only; its weights are the same.
    """
    backbone = build_backbone(spec, input_shape, weights, portable=portable)
    scores = _head(backbone.output, spec, task, n_classes)
    return keras.Model(backbone.input, scores, name=spec.backbone)


def build_backbone(
    spec: NetworkSpec,
    input_shape: tuple[int, ...],
    weights: Path | str | None = IMAGENET,
    *,
    portable: bool = False,
) -> keras.Model:
    """The part of `build_network`'s network that ends at the layer `features`."""
    backbone = BACKBONES[spec.backbone]
    if weights not in (IMAGENET, None) and not backbone.pretrained:
        raise UsageError(f"the {spec.backbone} backbone takes no pretrained weights")
    if weights not in (IMAGENET, None) and backbone.parts:
        names = " and ".join(checkpoint.repository for checkpoint in backbone.checkpoints)
        raise UsageError(f"--weights takes one file; copy {names} into HF_HOME instead")
    inputs = keras.Input(input_shape, name="image")
    try:
        features = _features(inputs, spec, weights, portable)
    except ValueError as error:
        size = "x".join(map(str, input_shape[:-1]))
        raise UsageError(f"an input of {size} does not fit the {spec.backbone} backbone") from error
    model = keras.Model(inputs, layers.Identity(name="features")(features), name=spec.backbone)
    if weights and backbone.checkpoints:
        downloads = map(timm_checkpoint, backbone.checkpoints)
        load_timm_weights(model.layers, downloads if weights == IMAGENET else [Path(weights)])
    return model


def backbone_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers up to and including `features`, in the order that they run."""
    return model.layers[: model.layers.index(model.get_layer("features")) + 1]


def output_layers(model: keras.Model) -> list[keras.Layer]:
    """The dense layer that gives the logits, or the one for each label of a parallel head."""
    return [layer for layer in model.layers if layer.name.startswith("logit") and layer.weights]


def centre_logits(model: keras.Model) -> None:
    """Remove what all of a softmax's logits share. That changes no score, so training leaves it
    at its random start, and it would be noise in every class's heatmap."""
    layer = model.get_layer("logits")
    layer.set_weights([w - w.mean(axis=-1, keepdims=True) for w in layer.get_weights()])


def _features(
    image: Tensor, spec: NetworkSpec, weights: Path | str | None, portable: bool
) -> Tensor:
    end_block = Marker()
    if spec.backbone == "conv3d":
        return conv3d_backbone(image, end_block, spec.filters, spec.kernel, portable)
    if spec.backbone in _UNIT_RANGE:
        x = layers.Rescaling(1 / 127.5, -1.0)(image)
    else:
        x = layers.Rescaling((1 / (255 * _STD)).tolist(), (-_MEAN / _STD).tolist())(image)
    maps: list[Tensor] = []
    for name in BACKBONES[spec.backbone].parts or [spec.backbone]:
        if maps:  # the transformer of a pair, whose patches must lie on the other's cells
            x = layers.Resizing(*(side // _CELL_PX * PATCH_PX for side in x.shape[1:3]))(x)
        last, ends = _blocks(x, name, end_block, weights)
        maps += tapped(x, ends, spec.taps) if spec.taps else [last]
    return stacked(maps)


def _blocks(
    x: Tensor, name: str, end_block: Marker, weights: Path | str | None
) -> tuple[Tensor, list[Tensor]]:
    """A 2D backbone's output, and that of each of its blocks."""
    if keras_name := BACKBONES[name].keras_name:
        model = _keras_application(x, keras_name, weights)
        sums = [layer.output for layer in model.layers if isinstance(layer, layers.Add)]
        return model.output, [*sums, model.output]
    first = len(end_block.ends)
    last = BUILDERS[name](x, end_block)
    return last, end_block.ends[first:]


def _keras_application(x: Tensor, name: str, weights: Path | str | None) -> keras.Model:
    build = getattr(keras.applications, name)
    try:
        with redirect_stdout(sys.stderr):  # Keras reports its download on stdout
            source = weights and str(weights)
            return build(include_top=False, weights=source, input_tensor=x)
    except Exception as error:  # a failed download is a bare Exception
        if not weights:
            raise
        if weights == IMAGENET:
            cause = "cannot download these ImageNet weights; fetch Keras' notop .h5 for --weights"
            raise InputError(cause, name) from error
        raise InputError(f"not Keras weights of {name} without its top", weights) from error


def _head(x: Tensor, spec: NetworkSpec, task: Task, n_classes: int) -> Tensor:
    if spec.pool == "grid":
        x = padded_average(x, stride=2)
    elif spec.pool == "weighted":
        even = keras.initializers.Constant(1 / (x.shape[1] * x.shape[2]))
        pool = layers.EinsumDense(
            "bhwc,hw->bc", x.shape[-1], kernel_initializer=even, name="pooled"
        )
        x = pool(x)
    else:
        pool = layers.GlobalAveragePooling3D if x.ndim == 5 else layers.GlobalAveragePooling2D
        x = pool(name="pooled")(x)
    if spec.batch_norm:
        x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name="head_norm")(x)
    if spec.pool == "grid":
        x = layers.Flatten(name="pooled")(x)
    if spec.hidden_units:
        x = layers.Dense(spec.hidden_units, activation="relu", name="hidden")(x)
    if spec.dropout:
        x = layers.Dropout(spec.dropout, name="dropout")(x)
    activation = "softmax" if uses_softmax(spec, task) else "sigmoid"
    logits = _logits(x, spec, output_units(spec, task, n_classes), task)
    return layers.Activation(activation, dtype="float32", name="scores")(logits)


def _logits(x: Tensor, spec: NetworkSpec, units: int, task: Task) -> Tensor:
    def dense(width: int, name: str) -> Tensor:
        penalty = keras.regularizers.L2(spec.l2) if spec.l2 else None
        return layers.Dense(width, kernel_regularizer=penalty, dtype="float32", name=name)(x)

    if not spec.parallel or task != "multilabel" or units == 1:
        return dense(units, "logits")
    each = [dense(1, f"logit{number + 1}") for number in range(units)]
    return layers.Concatenate(dtype="float32", name="logits")(each)
