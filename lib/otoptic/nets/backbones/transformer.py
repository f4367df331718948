"""The vision transformer of DINOv2 (Oquab et al. 2024), without register tokens."""

from otoptic.nets.backbones.blocks import Marker, Tensor, conv, layer_norm, layers, perceptron

PATCH_PX = 14
_HEAD_WIDTH = 64


def dinov2(x: Tensor, end_block: Marker, width: int, depth: int) -> Tensor:
    """The patches' tokens, as a map. Between the blocks they are a list, led by a class token."""
    x = conv(x, "patch_embed.proj", width, PATCH_PX, PATCH_PX, padded=False, bias=True)
    grid = x.shape[1:3]
    x = layers.ZeroPadding1D((1, 0))(layers.Reshape((-1, width))(x))
    # The one stock layer with a bias for each token: its position's, and first the class token.
    x = layers.EinsumDense(
        "btc,c->btc", x.shape[1:], bias_axes="tc", kernel_initializer="ones", name="positions"
    )(x)
    for index in range(depth):
        name = f"blocks.{index}"
        y = layer_norm(x, f"{name}.norm1")
        heads = width // _HEAD_WIDTH
        y = layers.MultiHeadAttention(heads, _HEAD_WIDTH, name=f"{name}.attn")(y, y)
        x = layers.Add()([x, y])
        y = perceptron(layer_norm(x, f"{name}.norm2"), f"{name}.mlp")
        x = end_block(layers.Add()([x, y]))
    return patch_map(layer_norm(x, "norm"), grid)


def patch_map(tokens: Tensor, grid: tuple[int, ...]) -> Tensor:
    """The tokens without the class token, each in its patch's place."""
    return layers.Reshape((*grid, tokens.shape[-1]))(layers.Cropping1D((1, 0))(tokens))
