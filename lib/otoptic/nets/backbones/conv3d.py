"""The 3D network of Chen, Li et al., and layers that train it faster on a CPU.

TensorFlow's CPU gradients are several times slower in 3D than in 2D, so these layers compute the
stock ones' results, from the same weights, with 2D operations.
"""

from otoptic.nets.backbones.blocks import Marker, Tensor, layers, norm, relu
from otoptic.nets.runtime import has_gpu, keras

ops = keras.ops


class SlicedConv3D(keras.layers.Conv3D):
    """Conv3D with stride 1 and same padding, as one 2D convolution over stacked slices."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Join each slice to its neighbours' channels, and fold the slices into the batch."""
        _, slices, rows, columns, channels = inputs.shape
        taps = self.kernel_size[0]
        flat = ops.reshape(inputs, (-1, slices, rows * columns * channels))  # few axes slice faster
        padded = ops.pad(flat, [(0, 0), (taps // 2, taps // 2), (0, 0)])
        shifted = [
            ops.reshape(padded[:, tap : tap + slices], (-1, channels)) for tap in range(taps)
        ]
        stacked = ops.concatenate(shifted, axis=1)
        stacked = ops.reshape(stacked, (-1, rows, columns, taps * channels))
        flat_kernel = ops.concatenate(ops.unstack(kernel), axis=2)
        outputs = ops.conv(stacked, flat_kernel, padding="same")
        return ops.reshape(outputs, (-1, slices, rows, columns, self.filters))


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
            x = relu(SlicedMaxPooling3D(2)(SlicedConv3D(width, kernel, **options)(x)))
        x = end_block(norm(x, f"bn{number}", epsilon=1e-3))
    return x
