"""The backward pass of a head's layers, as ONNX operations: Grad-CAM without TensorFlow."""

import math
from collections.abc import Callable

import numpy as np

from otoptic.nets.onnx.graph import Graph
from otoptic.nets.onnx.layers import (
    Layer,
    activation_of,
    filters_first,
    kind_of,
    per_channel,
    window,
)


def add_backward(graph: Graph, layer: Layer, gradient: str, x: str, y: str) -> str:
    """The gradient at a layer's input `x`, from the one at its output `y`."""
    if activation_of(layer) == "relu":
        gradient = graph.node("Mul", gradient, graph.node("Sign", y))
    return _WRITERS[kind_of(layer)](graph, layer, gradient, x)


def _batch_norm(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    gamma, _, _, variance = layer.get_weights()
    scale = gamma / np.sqrt(variance + layer.epsilon)
    return graph.node("Mul", gradient, per_channel(scale, layer))


def _conv(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    filters = filters_first(layer.get_weights()[0])
    return graph.node("ConvTranspose", gradient, filters, **window(layer, layer.kernel_size))


def _global_average(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    sides = layer.input.shape[1:-1]
    column = graph.node("Unsqueeze", gradient, 2 + np.arange(len(sides)))
    return graph.node("Mul", column, np.full(sides, 1 / math.prod(sides)))


def _weighted_pool(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    column = graph.node("Unsqueeze", gradient, np.array([2, 3]))
    return graph.node("Mul", column, layer.get_weights()[0])


def _flatten(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    shape = layer.input.shape[1:]
    return graph.channels_first(graph.node("Reshape", gradient, np.array([-1, *shape])), len(shape))


def _average(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    *sides, channels = layer.input.shape[1:]
    spread = np.full((channels, 1, *layer.pool_size), 1 / math.prod(layer.pool_size))
    unreached = (np.array(sides) - layer.pool_size) % layer.strides
    return graph.node(
        "ConvTranspose",
        gradient,
        spread,
        group=channels,
        strides=layer.strides,
        output_padding=unreached.tolist(),
    )


def _pad(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    starts = np.array([before for before, _ in layer.padding])
    return graph.node("Slice", gradient, starts, starts + layer.input.shape[1:-1], np.array([2, 3]))


def _maximum(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    winners = graph.node("MaxPool", x, **window(layer, layer.pool_size)) + "_indices"
    graph.nodes[-1].output.append(winners)  # positions in the flattened batch
    flat = [graph.node("Reshape", tensor, np.array([-1])) for tensor in (x, winners, gradient)]
    zeros = graph.node("Sub", flat[0], flat[0])
    scattered = graph.node("ScatterElements", zeros, *flat[1:])
    return graph.node("Reshape", scattered, graph.node("Shape", x))


def _unchanged(graph: Graph, layer: Layer, gradient: str, x: str) -> str:
    return gradient


_WRITERS: dict[str, Callable[[Graph, Layer, str, str], str]] = {
    "AveragePooling": _average,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Dense": lambda graph, layer, gradient, x: graph.node(
        "MatMul", gradient, layer.get_weights()[0].T
    ),
    "Dropout": _unchanged,
    "EinsumDense": _weighted_pool,
    "Flatten": _flatten,
    "GlobalAveragePooling": _global_average,
    "Identity": _unchanged,
    "MaxPooling": _maximum,
    "ZeroPadding": _pad,
}
