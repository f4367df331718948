"""`augment.apply_view` for whole batches in `keras.ops`, so that it compiles into the GPU step."""

from otoptic.nets.augment import AFFINE, BLUR, COLOUR, CONTRAST, FLIP_DEPTH, AugmentSpec
from otoptic.nets.backbones.blocks import Tensor
from otoptic.nets.runtime import keras

ops = keras.ops


class ApplyViews(keras.layers.Layer):
    """From (pixels, views) to float32 pixels. Stages that `spec` never draws are skipped."""

    def __init__(self, spec: AugmentSpec) -> None:
        # Half precision cannot address the pixels of a 224 x 224 picture.
        super().__init__(dtype="float32")
        self.recolours = bool(spec.jitter or spec.max_hue_turns)
        self.blurs = spec.blur_sigma_px is not None
        self.flips_depth = spec.flip_depth

    def compute_output_spec(self, pixels: Tensor, views: Tensor) -> Tensor:
        return keras.KerasTensor(pixels.shape, "float32")

    def call(self, pixels: Tensor, views: Tensor) -> Tensor:
        is_volume = len(pixels.shape) == 5
        x = ops.cast(pixels[..., 0] if is_volume else pixels, "float32")
        if is_volume and self.flips_depth:
            x = ops.where(views[:, FLIP_DEPTH, None, None, None] > 0, ops.flip(x, axis=3), x)
        if self.recolours and not is_volume:
            x = _recolour(x, views)
        if self.blurs:
            x = _blur(x, views[:, BLUR, None, None, None])
        x = _warp(x, views[:, AFFINE, None, None])
        return x[..., None] if is_volume else x


def _recolour(x: Tensor, views: Tensor) -> Tensor:
    x = ops.einsum("bij,bhwj->bhwi", ops.reshape(views[:, COLOUR], (-1, 3, 3)), x)
    grey = ops.mean(x, axis=(1, 2, 3), keepdims=True)
    return ops.clip(grey + views[:, CONTRAST, None, None, None] * (x - grey), 0, 255)


def _blur(x: Tensor, taps: Tensor) -> Tensor:
    height, width = x.shape[1:3]
    x = ops.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0)), mode="reflect")
    x = sum(taps[:, i] * x[:, i : i + height] for i in range(5))
    return sum(taps[:, i] * x[:, :, i : i + width] for i in range(5))


def _warp(x: Tensor, affine: Tensor) -> Tensor:
    """Bilinear sampling by gathers: TensorFlow's own image transform has no XLA kernel."""
    height, width, channels = x.shape[1:]
    columns = ops.arange(width, dtype="float32")[None, None, :]
    rows = ops.arange(height, dtype="float32")[None, :, None]
    at_x = affine[:, 0] * columns + affine[:, 1] * rows + affine[:, 2]
    at_y = affine[:, 3] * columns + affine[:, 4] * rows + affine[:, 5]
    flat = ops.reshape(x, (-1, channels))
    first = ops.arange(ops.shape(x)[0], dtype="int32")[:, None, None] * (height * width)
    return sum(
        ops.take(flat, first + row * width + column, axis=0) * (weight_y * weight_x)[..., None]
        for row, weight_y in _neighbours(at_y, height)
        for column, weight_x in _neighbours(at_x, width)
    )


def _neighbours(at: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
    """The two pixels either side of `at`, and their weights: zero outside the picture."""
    pairs = []
    for index in (ops.floor(at), ops.floor(at) + 1):
        inside = ops.clip(index, 0, length - 1)
        weight = ops.where(ops.equal(inside, index), 1 - ops.abs(at - index), 0.0)
        pairs.append((ops.cast(inside, "int32"), weight))
    return pairs
