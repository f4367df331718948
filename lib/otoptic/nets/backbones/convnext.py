"""ConvNeXt (Liu et al. 2022).

Keras' own nests models and adds layers of its own, so it can neither be cut at a block nor be
written to ONNX layer by layer.
"""

from otoptic.nets.backbones.blocks import Marker, Tensor, conv, layer_norm, layers, perceptron


def convnext(x: Tensor, end_block: Marker, width: int, repeats: tuple[int, ...]) -> Tensor:
    """Four stages, each twice as wide as the last. The final norm applies to every cell."""
    x = layer_norm(conv(x, "stem.0", width, 4, 4, padded=False, bias=True), "stem.1")
    for stage, count in enumerate(repeats):
        if stage:
            name = f"stages.{stage}.downsample"
            x = layer_norm(x, f"{name}.0")
            x = conv(x, f"{name}.1", width << stage, 2, 2, padded=False, bias=True)
        for index in range(count):
            name = f"stages.{stage}.blocks.{index}"
            y = layer_norm(conv(x, f"{name}.conv_dw", None, 7, bias=True), f"{name}.norm")
            x = end_block(layers.Add()([x, perceptron(y, f"{name}.mlp")]))
    return layer_norm(x, "head.norm")
