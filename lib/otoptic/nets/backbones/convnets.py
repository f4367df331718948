"""The 2D backbones. Each passes the tensor at the end of every block through `end_block`.

A layer with weights is named after its entry in timm's checkpoint, which is how it is loaded.
"""

from collections.abc import Callable
from functools import partial

from otoptic.nets.backbones.blocks import Marker, Tensor, conv, layers, norm, relu, stem_pool
from otoptic.nets.backbones.convnext import convnext
from otoptic.nets.backbones.inception import inception_v3
from otoptic.nets.backbones.transformer import dinov2

# Expansion, filters, repeats and first stride of each stage: Sandler et al. 2018, table 2.
_MOBILENET_STAGES = (
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(x: Tensor, end_block: Marker) -> Tensor:
    """MobileNetV2."""
    x = end_block(relu(norm(conv(x, "conv_stem", 32, 3, 2), "bn1"), 6))
    x = relu(norm(conv(x, "blocks.0.0.conv_dw", None, 3), "blocks.0.0.bn1"), 6)
    x = end_block(norm(conv(x, "blocks.0.0.conv_pw", 16), "blocks.0.0.bn2"))
    for stage, (expansion, filters, repeats, stride) in enumerate(_MOBILENET_STAGES, 1):
        for index in range(repeats):
            name = f"blocks.{stage}.{index}"
            y = relu(norm(conv(x, f"{name}.conv_pw", x.shape[-1] * expansion), f"{name}.bn1"), 6)
            y = conv(y, f"{name}.conv_dw", None, 3, 1 if index else stride)
            y = relu(norm(y, f"{name}.bn2"), 6)
            y = norm(conv(y, f"{name}.conv_pwl", filters), f"{name}.bn3")
            x = end_block(layers.Add()([x, y]) if index else y)
    return end_block(relu(norm(conv(x, "conv_head", 1280), "bn2"), 6))


def resnet(
    x: Tensor, end_block: Marker, repeats: tuple[int, ...], bottleneck: bool = True
) -> Tensor:
    """ResNet, striding in a bottleneck's 3x3 convolution."""
    x = end_block(stem_pool(relu(norm(conv(x, "conv1", 64, 7, 2), "bn1"))))
    for stage, count in enumerate(repeats):
        width = 64 << stage
        for index in range(count):
            stride = 2 if stage and not index else 1
            convs = (
                [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
                if bottleneck
                else [(width, 3, stride), (width, 3, 1)]
            )
            x = end_block(_residual(x, f"layer{stage + 1}.{index}", convs, stride))
    return x


def _residual(x: Tensor, name: str, convs: list[tuple[int, int, int]], stride: int) -> Tensor:
    y = x
    for number, shape in enumerate(convs, 1):
        y = norm(conv(y, f"{name}.conv{number}", *shape), f"{name}.bn{number}")
        y = relu(y) if number < len(convs) else y
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = norm(conv(x, f"{name}.downsample.0", y.shape[-1], 1, stride), f"{name}.downsample.1")
    return relu(layers.Add()([x, y]))


def densenet(x: Tensor, end_block: Marker, repeats: tuple[int, ...]) -> Tensor:
    """DenseNet with a growth rate of 32. Each dense layer counts as a block."""
    x = end_block(stem_pool(relu(norm(conv(x, "features.conv0", 64, 7, 2), "features.norm0"))))
    for stage, count in enumerate(repeats, 1):
        for index in range(1, count + 1):
            name = f"features.denseblock{stage}.denselayer{index}"
            y = conv(relu(norm(x, f"{name}.norm1")), f"{name}.conv1", 128)
            y = conv(relu(norm(y, f"{name}.norm2")), f"{name}.conv2", 32, 3)
            x = end_block(layers.Concatenate()([x, y]))
        if stage < len(repeats):
            name = f"features.transition{stage}"
            x = conv(relu(norm(x, f"{name}.norm")), f"{name}.conv", x.shape[-1] // 2)
            x = end_block(layers.AveragePooling2D(2)(x))
    return end_block(relu(norm(x, "features.norm5")))


def vgg(x: Tensor, end_block: Marker, repeats: tuple[int, ...]) -> Tensor:
    """VGG's convolutions. Each counts as a block."""
    position = 0  # in the checkpoint's list of layers, which counts rectifiers and pools
    for filters, count in zip((64, 128, 256, 512, 512), repeats, strict=True):
        for index in range(1, count + 1):
            x = relu(conv(x, f"features.{position}", filters, 3, bias=True))
            position += 2
            if index == count:
                x = layers.MaxPooling2D(2)(x)
                position += 1
            x = end_block(x)
    return x


def tiny(x: Tensor, end_block: Marker) -> Tensor:
    """Three small convolutions that learn from scratch in seconds, for phantoms."""
    for number, (filters, stride) in enumerate([(16, 2), (32, 2), (32, 1)], 1):
        x = end_block(relu(norm(conv(x, f"conv{number}", filters, 3, stride), f"bn{number}")))
    return x


BUILDERS: dict[str, Callable[[Tensor, Marker], Tensor]] = {
    "mobilenet_v2": mobilenet_v2,
    "densenet121": partial(densenet, repeats=(6, 12, 24, 16)),
    "densenet201": partial(densenet, repeats=(6, 12, 48, 32)),
    "resnet18": partial(resnet, repeats=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, repeats=(3, 4, 6, 3)),
    "resnet101": partial(resnet, repeats=(3, 4, 23, 3)),
    "vgg16": partial(vgg, repeats=(2, 2, 3, 3, 3)),
    "vgg19": partial(vgg, repeats=(2, 2, 4, 4, 4)),
    "inception_v3": inception_v3,
    "convnext_pico": partial(convnext, width=64, repeats=(2, 2, 6, 2)),
    "convnext_tiny": partial(convnext, width=96, repeats=(3, 3, 9, 3)),
    "dinov2_small": partial(dinov2, width=384, depth=12),
    "tiny": tiny,
}
