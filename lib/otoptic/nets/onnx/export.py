"""A network's ONNX twin, written straight from its layers."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from otoptic.nets.network import output_layers
from otoptic.nets.onnx.gradients import add_backward
from otoptic.nets.onnx.graph import Graph
from otoptic.nets.onnx.layers import Layer, add_layer, add_pooled_conv3d
from otoptic.nets.onnx.session import open_session
from otoptic.nets.runtime import keras


@dataclass(frozen=True)
class Twin:
    """`whole` maps image to (scores, features); `head` maps (features, direction) to
    (scores, gradients), the gradients being those of the logits' sum weighted by direction."""

    whole: bytes
    head: bytes
    backbone_hash: str


def to_onnx(model: keras.Model, output: str = "output") -> bytes:
    """Any of our networks, or a part of one, with one input `image` and one output."""
    graph = Graph()
    results = _add_layers(graph, model.layers[1:], graph.input("image", model.input_shape[1:]))
    graph.output(output, results[model.layers[-1].output.name], model.output_shape[1:])
    return graph.to_bytes()


def fast_forward(model: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
    """The model with today's weights as a function of a batch, run by ONNX Runtime on the CPU."""
    session = open_session(to_onnx(model))
    return lambda batch: session.run(None, {"image": np.asarray(batch, np.float32)})[0]


def export_twin(model: keras.Model, feature_layer: str) -> Twin:
    """The twin of a whole network, which also gives the output of `feature_layer`."""
    last = model.get_layer(feature_layer)
    cut = model.layers.index(last) + 1
    backbone, head = model.layers[1:cut], model.layers[cut:]
    graph = Graph()
    image = graph.input("image", model.input_shape[1:])
    features = _add_layers(graph, backbone, image)[last.output.name]
    digest = hashlib.sha256(graph.to_bytes()).hexdigest()[:32]
    scores = _add_layers(graph, head, features)[model.output.name]
    graph.output("scores", scores, model.output_shape[1:])
    graph.output("features", features, last.output.shape[1:])
    return Twin(graph.to_bytes(), _head_with_gradients(head, output_layers(model)), digest)


def multiply_adds(model: keras.Model) -> int:
    """The arithmetic of one input's pass through the kernels."""
    return sum(
        math.prod(weight.shape) * math.prod(layer.output.shape[1:-1])
        for layer in model.layers
        for weight in layer.weights
        if weight.name.endswith("kernel")
    )


def _add_layers(
    graph: Graph, layers: Sequence[Layer], start: str, fuse: bool = True
) -> dict[str, str]:
    """Add layers that begin at the tensor `start`. Maps Keras' tensors to the graph's.

    With `fuse`, a Conv3D and its pool are one step, and the tensor between them is not there.
    """
    results = {keras.tree.flatten(layers[0].input)[0].name: start}
    for layer, following in zip_longest(layers, layers[1:]):
        if layer.output.name in results:
            continue
        inputs = [results[tensor.name] for tensor in keras.tree.flatten(layer.input)]
        if fuse and isinstance(layer, keras.layers.Conv3D) and following:
            results[following.output.name] = add_pooled_conv3d(graph, layer, *inputs)
        else:
            results[layer.output.name] = add_layer(graph, layer, *inputs)
    return results


def _head_with_gradients(head: Sequence[Layer], outputs: Sequence[Layer]) -> bytes:
    graph = Graph()
    shape, units = head[0].input.shape[1:], head[-1].output.shape[1:]
    results = _add_layers(graph, head, graph.input("features", shape), fuse=False)
    graph.output("scores", results[head[-1].output.name], units)
    # Side by side, the one-unit layers of a parallel head are one layer.
    kernel = np.hstack([layer.get_weights()[0] for layer in outputs])
    gradient = graph.node("MatMul", graph.input("direction", units), kernel.T)
    for layer in reversed(head[: min(map(head.index, outputs))]):
        x, y = results[layer.input.name], results[layer.output.name]
        gradient = add_backward(graph, layer, gradient, x, y)
    graph.output("gradients", gradient, shape)
    return graph.to_bytes()
