"""The few layer groups that the backbones are made of, with PyTorch's padding and weight names."""

from typing import Any

from otoptic.nets.runtime import keras

Tensor = Any  # a symbolic Keras tensor
Pair = int | tuple[int, int]
layers = keras.layers


class Marker:
    """Names the tensors that it is given `block1`, `block2`, ...: where to cut, or to tap."""

    def __init__(self) -> None:
        self.ends: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        if 0 in x.shape:
            raise ValueError("the input was pooled to nothing")
        self.ends.append(layers.Identity(name=f"block{len(self.ends) + 1}")(x))
        return self.ends[-1]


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


def layer_norm(x: Tensor, name: str) -> Tensor:
    """Normalisation of each cell or token over its channels."""
    return layers.LayerNormalization(epsilon=1e-6, name=name)(x)


def perceptron(x: Tensor, name: str) -> Tensor:
    """Two dense layers on each cell or token, four times as wide between them."""
    wide = layers.Dense(4 * x.shape[-1], activation="gelu", name=f"{name}.fc1")(x)
    return layers.Dense(x.shape[-1], name=f"{name}.fc2")(wide)


def relu(x: Tensor, ceiling: float | None = None) -> Tensor:
    """A rectifier; with `ceiling` 6, MobileNet's."""
    return layers.ReLU(ceiling)(x)


def stem_pool(x: Tensor) -> Tensor:
    """3x3 max-pool, stride 2. It follows a rectifier, so padding with zeros changes no maximum."""
    return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))


def padded_average(x: Tensor, stride: int) -> Tensor:
    """3x3 average that counts its one pixel of zero padding, as PyTorch's does."""
    return layers.AveragePooling2D(3, stride)(layers.ZeroPadding2D(1)(x))
