"""The twin of a frozen backbone with a fitted head, written without Keras."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data

from otoptic.nets.onnx.channels_last import add_weighted_pool
from otoptic.nets.onnx.graph import Graph

_SMALL_BYTES = 1024  # constants such as shapes, which must stay in the graph


@dataclass(frozen=True)
class LinearHead:
    """The weights of the layers `pooled` and `logits`."""

    cell_weights: np.ndarray  # (rows, columns), which sum to 1
    kernel: np.ndarray
    bias: np.ndarray
    softmax: bool


def head_twin(head: LinearHead) -> bytes:
    """Maps (features, direction) to (scores, gradients), as any model's head.onnx does."""
    graph = Graph()
    shape = (*head.cell_weights.shape, len(head.kernel))
    graph.input("features", shape)
    _add_scores(graph, head)
    by_channel = graph.node("MatMul", graph.input("direction", head.bias.shape), head.kernel.T)
    column = graph.node("Unsqueeze", by_channel, np.array([2, 3]))
    graph.output("gradients", graph.node("Mul", column, head.cell_weights), shape)
    return graph.to_bytes()


def whole_twin(outline: onnx.GraphProto, head: LinearHead) -> bytes:
    """Maps image to (scores, features), given the `outline_of` a backbone."""
    graph = Graph()
    graph.nodes += outline.node
    graph.constants += outline.initializer
    graph.inputs += outline.input
    _add_scores(graph, head)
    graph.outputs += outline.output
    return graph.to_bytes()


def outline_of(content: bytes, file_name: str) -> onnx.GraphProto:
    """A graph whose weights are only pointers into the file of that name and content."""
    graph, offset = onnx.load_from_string(content).graph, 0
    for constant in graph.initializer:
        values = constant.raw_data
        if len(values) > _SMALL_BYTES:
            offset = content.index(values, offset)
            set_external_data(constant, file_name, offset, len(values))
            constant.ClearField("raw_data")
            offset += len(values)
    return graph


def _add_scores(graph: Graph, head: LinearHead) -> None:
    pooled = add_weighted_pool(graph, "features", head.cell_weights, len(head.kernel))
    logits = graph.node("Gemm", pooled, head.kernel, head.bias)
    scores = graph.node("Softmax" if head.softmax else "Sigmoid", logits)
    graph.output("scores", scores, head.bias.shape)
