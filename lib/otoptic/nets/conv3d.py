"""The 3D network of Chen, Li et al., and a Conv3D that trains faster on a CPU."""

from otoptic.nets.blocks import Marker, Tensor, layers, norm
from otoptic.nets.runtime import has_gpu, keras


class Conv3D(keras.layers.Conv3D):
    """Conv3D (stride 1, same padding) computed as one 2D convolution over stacked slices.

    TensorFlow's CPU gradients are much slower in 3D than in 2D. The weights are the stock layer's,
    and so is the class name, under which Keras files them.
    """

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Join each slice to its neighbours' channels, and fold the slices into the batch."""
        ops = keras.ops
        _, slices, rows, columns, channels = inputs.shape
        taps = self.kernel_size[0]
        padded = ops.pad(inputs, [(0, 0), (taps // 2, taps // 2), (0, 0), (0, 0), (0, 0)])
        stacked = ops.concatenate([padded[:, tap : tap + slices] for tap in range(taps)], axis=-1)
        stacked = ops.reshape(stacked, (-1, rows, columns, taps * channels))
        flat_kernel = ops.concatenate(ops.unstack(kernel), axis=2)
        outputs = ops.conv(stacked, flat_kernel, padding="same")
        return ops.reshape(outputs, (-1, slices, rows, columns, self.filters))


def conv3d_backbone(
    x: Tensor, end_block: Marker, filters: tuple[int, ...], kernel: int, portable: bool
) -> Tensor:
    """Blocks of convolution with ReLU, max-pool and batch norm."""
    stock = portable or has_gpu() or keras.backend.backend() != "tensorflow"
    convolution = layers.Conv3D if stock else Conv3D
    for number, width in enumerate(filters, 1):
        x = convolution(width, kernel, padding="same", activation="relu", name=f"conv{number}")(x)
        x = end_block(norm(layers.MaxPooling3D(2)(x), f"bn{number}", epsilon=1e-3))
    return x
