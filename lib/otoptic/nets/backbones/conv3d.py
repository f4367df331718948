"""The 3D network of Chen, Li et al., and a pooling layer that trains it faster on a CPU.

On processors for which TensorFlow does not use oneDNN, the gradient of its 3D max-pool takes longer
than all the convolutions, so that layer is computed with 2D operations.
"""

from otoptic.nets.backbones.blocks import Marker, Tensor, layers, norm, relu
from otoptic.nets.runtime import has_gpu, keras

ops = keras.ops


class SlicedMaxPooling3D(keras.layers.MaxPooling3D):
    """MaxPooling3D by 2: within each slice, then between pairs of slices."""

    def call(self, inputs: Tensor) -> Tensor:
        _, slices, rows, columns, channels = inputs.shape
        within = ops.max_pool(ops.reshape(inputs, (-1, rows, columns, channels)), 2)
        rows, columns = rows // 2, columns // 2
        between = ops.max_pool(ops.reshape(within, (-1, slices, rows * columns, channels)), (2, 1))
        return ops.reshape(between, (-1, slices // 2, rows, columns, channels))


def conv3d_backbone(
    x: Tensor, end_block: Marker, filters: tuple[int, ...], kernel: int, portable: bool
) -> Tensor:
    """Blocks of convolution with ReLU, max-pool and batch norm."""
    stock = portable or has_gpu() or keras.backend.backend() != "tensorflow"
    for number, width in enumerate(filters, 1):
        options = {"padding": "same", "name": f"conv{number}"}
        if stock:
            x = layers.MaxPooling3D(2)(
                layers.Conv3D(width, kernel, activation="relu", **options)(x)
            )
        else:  # the rectifier commutes with the maximum, and has an eighth of the work after it
            x = relu(SlicedMaxPooling3D(2)(layers.Conv3D(width, kernel, **options)(x)))
        x = end_block(norm(x, f"bn{number}", epsilon=1e-3))
    return x
