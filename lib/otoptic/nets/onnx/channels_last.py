"""The Keras layers that work along the channels, as ONNX operations in Keras' own layout."""

from collections.abc import Callable
from typing import Any

import numpy as np

from otoptic.nets.onnx.graph import Graph

Layer = Any


def add_weighted_pool(graph: Graph, x: str, cell_weights: np.ndarray, channels: int) -> str:
    """The sum of a batch of maps' cells, each times its weight."""
    cells = graph.node("Reshape", x, np.array([-1, cell_weights.size, channels]))
    return graph.node("Flatten", graph.node("MatMul", cell_weights.reshape(1, -1), cells))


def _affine(graph: Graph, x: str, kernel: np.ndarray, bias: np.ndarray) -> str:
    return graph.node("Add", graph.node("MatMul", x, kernel), bias)


def _einsum(graph: Graph, layer: Layer, x: str) -> str:
    kernel, *bias = layer.get_weights()
    if layer.name == "pooled":
        return add_weighted_pool(graph, x, kernel, layer.input.shape[-1])
    return graph.node("Add", graph.node("Mul", x, kernel), *bias)  # a transformer's positions


def _layer_norm(graph: Graph, layer: Layer, x: str) -> str:
    weights = layer.get_weights() or [np.ones(layer.input.shape[-1])]
    return graph.node("LayerNormalization", x, *weights, epsilon=layer.epsilon)


def _self_attention(graph: Graph, layer: Layer, x: str) -> str:
    _, tokens, width = layer.output.shape

    def by_head(dense: Layer, perm: list[int], scale: float = 1.0) -> str:
        kernel, bias = (scale * weight for weight in dense.get_weights())
        flat = _affine(graph, x, kernel.reshape(width, -1), bias.ravel())
        split = graph.node("Reshape", flat, np.array([-1, tokens, *bias.shape]))
        return graph.node("Transpose", split, perm=perm)

    queries = by_head(layer.query_dense, [0, 2, 1, 3], layer.key_dim**-0.5)
    keys, values = by_head(layer.key_dense, [0, 2, 3, 1]), by_head(layer.value_dense, [0, 2, 1, 3])
    attention = graph.node("Softmax", graph.node("MatMul", queries, keys))
    mixed = graph.node("Transpose", graph.node("MatMul", attention, values), perm=[0, 2, 1, 3])
    kernel, bias = layer.output_dense.get_weights()
    joined = graph.node("Reshape", mixed, np.array([-1, tokens, width]))
    return _affine(graph, joined, kernel.reshape(-1, width), bias)


def _reshape(graph: Graph, layer: Layer, x: str) -> str:
    return graph.node("Reshape", x, np.array([-1, *layer.output.shape[1:]]))


CHANNELS_LAST_WRITERS: dict[str, Callable[[Graph, Layer, str], str]] = {
    "Dense": lambda graph, layer, x: _affine(graph, x, *layer.get_weights()),
    "EinsumDense": _einsum,
    "LayerNormalization": _layer_norm,
    "MultiHeadAttention": _self_attention,
    "Reshape": _reshape,
}
