"""One map from several depths of a backbone: early blocks keep the colour and texture that the
last one has learned to ignore."""

import math
from collections.abc import Sequence

from otoptic.nets.backbones.blocks import Tensor, layers
from otoptic.nets.backbones.transformer import PATCH_PX, patch_map


def tapped(image: Tensor, ends: Sequence[Tensor], shares: Sequence[float]) -> list[Tensor]:
    """The maps at which those shares of the blocks have run, each cell scaled to unit variance."""
    maps = []
    for count in sorted({math.ceil(share * len(ends)) for share in shares}):
        x = ends[count - 1]
        if x.ndim == 3:
            x = patch_map(x, tuple(side // PATCH_PX for side in image.shape[1:3]))
        maps.append(layers.LayerNormalization(epsilon=1e-6, center=False, scale=False)(x))
    return maps


def stacked(maps: Sequence[Tensor]) -> Tensor:
    """The maps' channels together, averaged down to the coarsest of their grids."""
    grid = min(x.shape[1:3] for x in maps)
    pooled = [x if x.shape[1:3] == grid else _averaged(x, grid) for x in maps]
    return layers.Concatenate()(pooled) if len(pooled) > 1 else pooled[0]


def _averaged(x: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Windows overlap where the grid does not divide the map."""
    sides = list(zip(x.shape[1:3], grid, strict=True))
    strides = tuple(fine // coarse for fine, coarse in sides)
    window = tuple(fine - (coarse - 1) * (fine // coarse) for fine, coarse in sides)
    return layers.AveragePooling2D(window, strides)(x)
