"""Inception-V3 (Szegedy et al. 2016), without its auxiliary classifier."""

from otoptic.nets.backbones.blocks import (
    Marker,
    Pair,
    Tensor,
    conv,
    layers,
    norm,
    padded_average,
    relu,
)

_ROW, _COLUMN = (1, 7), (7, 1)


def inception_v3(x: Tensor, end_block: Marker) -> Tensor:
    """The stem counts as one block."""
    x = _unit(x, "Conv2d_1a_3x3", 32, 3, 2)
    x = _unit(x, "Conv2d_2a_3x3", 32, 3, padded=False)
    x = layers.MaxPooling2D(3, 2)(_unit(x, "Conv2d_2b_3x3", 64, 3))
    x = _unit(_unit(x, "Conv2d_3b_1x1", 80), "Conv2d_4a_3x3", 192, 3, padded=False)
    x = end_block(layers.MaxPooling2D(3, 2)(x))
    for letter, pool_filters in zip("bcd", (32, 64, 64), strict=True):
        x = end_block(_square_block(x, f"Mixed_5{letter}.branch", pool_filters))
    x = end_block(_first_reduction(x, "Mixed_6a.branch"))
    for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
        x = end_block(_factorised_block(x, f"Mixed_6{letter}.branch", width))
    x = end_block(_second_reduction(x, "Mixed_7a.branch"))
    for letter in "bc":
        x = end_block(_wide_block(x, f"Mixed_7{letter}.branch"))
    return x


def _unit(
    x: Tensor, name: str, filters: int, kernel: Pair = 1, stride: int = 1, padded: bool = True
) -> Tensor:
    x = conv(x, f"{name}.conv", filters, kernel, stride, padded=padded and stride == 1)
    return relu(norm(x, f"{name}.bn", epsilon=1e-3))


def _chain(x: Tensor, name: str, *units: tuple) -> Tensor:
    for number, unit in enumerate(units, 1):
        x = _unit(x, f"{name}_{number}", *unit)
    return x


def _pool_branch(x: Tensor, name: str, filters: int) -> Tensor:
    return _unit(padded_average(x, 1), f"{name}_pool", filters)


def _join(*branches: Tensor) -> Tensor:
    return layers.Concatenate()(list(branches))


def _square_block(x: Tensor, name: str, pool_filters: int) -> Tensor:
    return _join(
        _unit(x, f"{name}1x1", 64),
        _chain(x, f"{name}5x5", (48, 1), (64, 5)),
        _chain(x, f"{name}3x3dbl", (64, 1), (96, 3), (96, 3)),
        _pool_branch(x, name, pool_filters),
    )


def _first_reduction(x: Tensor, name: str) -> Tensor:
    return _join(
        _unit(x, f"{name}3x3", 384, 3, 2),
        _chain(x, f"{name}3x3dbl", (64, 1), (96, 3), (96, 3, 2)),
        layers.MaxPooling2D(3, 2)(x),
    )


def _factorised_block(x: Tensor, name: str, width: int) -> Tensor:
    double = (width, 1), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW)
    return _join(
        _unit(x, f"{name}1x1", 192),
        _chain(x, f"{name}7x7", (width, 1), (width, _ROW), (192, _COLUMN)),
        _chain(x, f"{name}7x7dbl", *double),
        _pool_branch(x, name, 192),
    )


def _second_reduction(x: Tensor, name: str) -> Tensor:
    return _join(
        _chain(x, f"{name}3x3", (192, 1), (320, 3, 2)),
        _chain(x, f"{name}7x7x3", (192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2)),
        layers.MaxPooling2D(3, 2)(x),
    )


def _wide_block(x: Tensor, name: str) -> Tensor:
    def fork(y: Tensor, stem: str) -> tuple[Tensor, Tensor]:
        return _unit(y, f"{stem}a", 384, (1, 3)), _unit(y, f"{stem}b", 384, (3, 1))

    return _join(
        _unit(x, f"{name}1x1", 320),
        *fork(_chain(x, f"{name}3x3", (384, 1)), f"{name}3x3_2"),
        *fork(_chain(x, f"{name}3x3dbl", (448, 1), (384, 3)), f"{name}3x3dbl_3"),
        _pool_branch(x, name, 192),
    )
