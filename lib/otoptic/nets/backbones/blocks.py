"""The few layer groups that the backbones are made of, with PyTorch's padding and weight names."""

from collections.abc import Callable
from itertools import count
from typing import Any

from otoptic.nets.runtime import keras

Tensor = Any  # a symbolic Keras tensor
Pair = int | tuple[int, int]
Marker = Callable[[Tensor], Tensor]
layers = keras.layers


def block_marker() -> Marker:
    """A function that names the tensors it is given `block1`, `block2`, ...: where to cut."""
    numbers = count(1)

    def end_block(x: Tensor) -> Tensor:
        if 0 in x.shape:
            raise ValueError("the input was pooled to nothing")
        return layers.Identity(name=f"block{next(numbers)}")(x)

    return end_block


def conv(
    x: Tensor,
    name: str,
    filters: int | None,
    kernel: Pair = 1,
    stride: int = 1,
    *,
    padded: bool = True,
    bias: bool = False,
) -> Tensor:
    """A convolution, depthwise when `filters` is None."""
    padding = "same" if padded and stride == 1 else "valid"
    if padded and stride > 1 and isinstance(kernel, int) and kernel > 1:
        # Keras' "same" pads one side more when striding; the weights were learned with both alike.
        x = layers.ZeroPadding2D(kernel // 2)(x)
    options = {"strides": stride, "padding": padding, "use_bias": bias, "name": name}
    if filters is None:
        return layers.DepthwiseConv2D(kernel, **options)(x)
    return layers.Conv2D(filters, kernel, kernel_initializer="he_uniform", **options)(x)


def norm(x: Tensor, name: str, epsilon: float = 1e-5) -> Tensor:
    """Batch normalisation."""
    return layers.BatchNormalization(epsilon=epsilon, momentum=0.9, name=name)(x)


def relu(x: Tensor, ceiling: float | None = None) -> Tensor:
    """A rectifier; with `ceiling` 6, MobileNet's."""
    return layers.ReLU(ceiling)(x)


def stem_pool(x: Tensor) -> Tensor:
    """3x3 max-pool, stride 2. It follows a rectifier, so padding with zeros changes no maximum."""
    return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))


def padded_average(x: Tensor, stride: int) -> Tensor:
    """3x3 average that counts its one pixel of zero padding, as PyTorch's does."""
    return layers.AveragePooling2D(3, stride)(layers.ZeroPadding2D(1)(x))
