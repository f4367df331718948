"""Each Keras layer that our networks use, as ONNX operations on channels-first tensors.

A general converter traces the graph for 7-10 s a model and needs TensorFlow. Reading the layers
takes a tenth of a second on any backend, and gives float32 whatever precision trained them.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from otoptic.nets.onnx.channels_last import CHANNELS_LAST_WRITERS, Layer
from otoptic.nets.onnx.graph import Graph


def add_layer(graph: Graph, layer: Layer, *inputs: str) -> str:
    """Add a layer's operations, its activation included, and return their result."""
    kind = kind_of(layer)
    if kind not in CHANNELS_LAST_WRITERS:
        return _activated(graph, layer, _WRITERS[kind](graph, layer, *inputs))
    # The runtime removes the transposes between one such layer and the next.
    given = layer.input[0] if isinstance(layer.input, list) else layer.input
    x = graph.channels_last(inputs[0], len(given.shape) - 1)
    y = _activated(graph, layer, CHANNELS_LAST_WRITERS[kind](graph, layer, x))
    return graph.channels_first(y, len(layer.output.shape) - 1)


def add_pooled_conv3d(graph: Graph, conv: Layer, x: str) -> str:
    """A same-padded Conv3D and the max-pool by 2 after it, on slices folded into the batch.

    ONNX Runtime's fast kernels are 2D only.
    """
    (_, slices, rows, columns, channels), taps = conv.input.shape, conv.kernel_size[0]

    def reshaped(tensor: str, *shape: int) -> str:
        return graph.node("Reshape", tensor, np.array([-1, *shape]))

    def cut(tensor: str, start: int, stop: int, step: int = 1) -> str:
        return graph.node("Slice", tensor, *np.array([[start], [stop], [1], [step]]))

    x = reshaped(
        graph.node("Transpose", x, perm=[0, 2, 1, 3, 4]), slices, channels * rows * columns
    )
    x = graph.node("Pad", x, np.array([0, taps // 2, 0] * 2))
    x = graph.node("Concat", *(cut(x, tap, tap + slices) for tap in range(taps)), axis=2)
    kernel, bias = conv.get_weights()
    filters = filters_first(np.concatenate(kernel, axis=2))
    x = reshaped(x, taps * channels, rows, columns)
    x = _activated(graph, conv, graph.node("Conv", x, filters, bias, pads=[taps // 2] * 4))
    x = graph.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = reshaped(x, slices, conv.filters, rows // 2, columns // 2)
    x = graph.node("Max", cut(x, 0, slices - 1, 2), cut(x, 1, slices, 2))
    return graph.node("Transpose", x, perm=[0, 2, 1, 3, 4])


def _activated(graph: Graph, layer: Layer, x: str) -> str:
    activation = activation_of(layer)
    if activation == "gelu":  # in the form that the runtime knows, and fuses
        erf = graph.node("Erf", graph.node("Div", x, np.array(np.sqrt(2))))
        gated = graph.node("Mul", x, graph.node("Add", erf, np.array(1.0)))
        return graph.node("Mul", gated, np.array(0.5))
    return x if activation == "linear" else graph.node(activation.capitalize(), x)


def kind_of(layer: Layer) -> str:
    """The stock class that a layer is or extends, without its `1D`, `2D` or `3D`."""
    stock = next(c for c in type(layer).__mro__ if c.__module__.startswith("keras"))
    return re.sub("[123]D$", "", stock.__name__)


def activation_of(layer: Layer) -> str:
    return getattr(getattr(layer, "activation", None), "__name__", "linear")


def per_channel(values: Any, layer: Layer) -> np.ndarray:
    """Values shaped to broadcast over the channels of the layer's input."""
    return np.asarray(values, np.float32).reshape(-1, *[1] * (len(layer.input.shape) - 2))


def window(layer: Layer, size: tuple[int, ...]) -> dict[str, list[int]]:
    """The attributes of a sliding window. Keras' `same` puts an odd pixel of padding last."""
    axes = zip(layer.input.shape[1:-1], layer.output.shape[1:-1], size, layer.strides, strict=True)
    totals = [max((after - 1) * stride + taps - before, 0) for before, after, taps, stride in axes]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"kernel_shape": list(size), "strides": list(layer.strides), "pads": pads}


def filters_first(kernel: np.ndarray) -> np.ndarray:
    return np.moveaxis(kernel, (-1, -2), (0, 1))


def _conv(graph: Graph, layer: Layer, x: str) -> str:
    kernel, *bias = layer.get_weights()
    return graph.node("Conv", x, filters_first(kernel), *bias, **window(layer, layer.kernel_size))


def _depthwise(graph: Graph, layer: Layer, x: str, weights: list | None = None) -> str:
    kernel, *bias = weights or layer.get_weights()
    attributes = window(layer, layer.kernel_size)
    filters = kernel.transpose(2, 3, 0, 1)
    return graph.node("Conv", x, filters, *bias, group=len(filters), **attributes)


def _separable(graph: Graph, layer: Layer, x: str) -> str:
    depthwise, pointwise, *bias = layer.get_weights()
    x = _depthwise(graph, layer, x, [depthwise])
    return graph.node("Conv", x, filters_first(pointwise), *bias)


def _batch_norm(graph: Graph, layer: Layer, x: str) -> str:
    return graph.node("BatchNormalization", x, *layer.get_weights(), epsilon=layer.epsilon)


def _relu(graph: Graph, layer: Layer, x: str) -> str:
    if layer.max_value is None:
        return graph.node("Relu", x)
    return graph.node("Clip", x, np.array(0.0), np.array(float(layer.max_value)))


def _rescale(graph: Graph, layer: Layer, x: str) -> str:
    scaled = graph.node("Mul", x, per_channel(layer.scale, layer))
    return graph.node("Add", scaled, per_channel(layer.offset, layer))


def _pad(graph: Graph, layer: Layer, x: str) -> str:
    before, after = np.reshape(layer.padding, (-1, 2)).T
    return graph.node("Pad", x, np.array([0, 0, *before, 0, 0, *after]))


def _crop(graph: Graph, layer: Layer, x: str) -> str:
    first, last = layer.cropping
    return graph.node("Slice", x, *np.array([[first], [layer.input.shape[1] - last], [2]]))


def _resize(graph: Graph, layer: Layer, x: str) -> str:
    batch_and_channels = graph.node("Shape", x, end=2)
    sizes = graph.node("Concat", batch_and_channels, np.array(layer.output.shape[1:3]), axis=0)
    return graph.node("Resize", x, "", "", sizes, mode="linear")


def _flatten(graph: Graph, layer: Layer, x: str) -> str:
    return graph.node("Flatten", graph.channels_last(x, len(layer.input.shape) - 1))


def _unchanged(graph: Graph, layer: Layer, x: str) -> str:
    return x


def _merge(op: str, **attributes: int) -> Callable[..., str]:
    def write(graph: Graph, layer: Layer, *xs: str) -> str:
        return graph.node(op, *xs, **attributes)

    return write


def _pool(op: str) -> Callable[..., str]:
    return lambda graph, layer, x: graph.node(op, x, **window(layer, layer.pool_size))


_WRITERS: dict[str, Callable[..., str]] = {
    "Activation": _unchanged,
    "Add": _merge("Add"),
    "AveragePooling": _pool("AveragePool"),
    "BatchNormalization": _batch_norm,
    "Concatenate": _merge("Concat", axis=1),
    "Conv": _conv,
    "Cropping": _crop,
    "DepthwiseConv": _depthwise,
    "Dropout": _unchanged,
    "Flatten": _flatten,
    "GlobalAveragePooling": lambda graph, layer, x: graph.node(
        "Flatten", graph.node("GlobalAveragePool", x)
    ),
    "Identity": _unchanged,
    "MaxPooling": _pool("MaxPool"),
    "ReLU": _relu,
    "Rescaling": _rescale,
    "Resizing": _resize,
    "SeparableConv": _separable,
    "ZeroPadding": _pad,
}
