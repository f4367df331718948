"""Gradients at any layer of a Keras network: the one function that differs by backend."""

from collections.abc import Callable

import numpy as np

from otoptic.errors import UsageError, some
from otoptic.nets.backbones.blocks import Tensor
from otoptic.nets.freezing import block_ends
from otoptic.nets.runtime import keras

Gradients = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def layer_gradients(model: keras.Model, layer_name: str) -> Gradients:
    """A function from (inputs, direction) to the layer's output and the gradient there.

    What is differentiated is the sum of the logits, weighted by direction.
    """
    target = _map_layer(model, layer_name)

    def weighted_logits(nudge: Tensor, inputs: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
        # A zero added to the layer's output has its gradient, even inside a residual block.
        values: dict[str, Tensor] = {}
        for layer in model.layers[:-1]:
            if isinstance(layer, keras.layers.InputLayer):
                value = inputs
            elif isinstance(layer, keras.layers.MultiHeadAttention):
                value = layer(*(values[x.name] for x in layer.input))
            else:
                value = layer(keras.tree.map_structure(lambda x: values[x.name], layer.input))
            values[layer.output.name] = value + nudge if layer is target else value
        return keras.ops.sum(value * direction), values[target.output.name]

    differentiated = _differentiated(weighted_logits)

    def gradients(inputs: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zeros = np.zeros((len(inputs), *target.output.shape[1:]), np.float32)
        gradient, activations = differentiated(zeros, inputs, direction)
        return np.asarray(activations), np.asarray(gradient)

    return gradients


def _differentiated(function: Callable[..., tuple[Tensor, Tensor]]) -> Callable:
    """From a function that gives (scalar, other) to one that gives (gradient, other)."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(function, has_aux=True)
    import tensorflow as tf

    @tf.function(autograph=False)
    def differentiated(first: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(first)
            scalar, other = function(first, *others)
        return tape.gradient(scalar, first), other

    return differentiated


def _map_layer(model: keras.Model, name: str) -> keras.Layer:
    maps = {x.name: x for x in model.layers if len(x.output.shape) == len(model.input_shape)}
    if name not in maps:
        ends = [layer.name for layer in reversed(block_ends(model)) if layer.name in maps]
        blocks = some(ends, 8)
        raise UsageError(
            f"no layer '{name}' with a map; from the last back, blocks end at {blocks}"
        )
    return maps[name]
