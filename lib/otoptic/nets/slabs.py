"""A volume as one picture for a 2D backbone, and that picture's heatmap as a volume again.

The picture has a column of square tiles for each axis. A tile's three colours are three
neighbouring slabs across that axis, each averaged through its thickness.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

_SIDE_PER_ROW = 64  # voxels of the longest side for each row of tiles
_MOST_ROWS = 3
_TILE_STEP_PX = 32  # the stride of a backbone's last stage, so that no cell lies on two tiles
_TILE_RANGE_PX = (64, 160)


def picture_size(shape: Sequence[int]) -> tuple[int, int]:
    """The usual rows and columns of a volume's picture: about a pixel for each voxel."""
    tile_px = math.ceil(max(shape) / _TILE_STEP_PX) * _TILE_STEP_PX
    tile_px = int(np.clip(tile_px, *_TILE_RANGE_PX))
    return _rows(shape) * tile_px, 3 * tile_px


def slab_picture(volume: np.ndarray) -> np.ndarray:
    """The uint8 picture, of `picture_size`, of a volume in 0..1."""
    tile_px = picture_size(volume.shape)[1] // 3
    columns = []
    for axis in range(3):
        slices = np.moveaxis(volume, axis, 0)
        slabs = [slices[span].mean(axis=0) for span in _spans(len(slices), 3 * _rows(volume.shape))]
        tiles = [np.dstack(slabs[first : first + 3]) for first in range(0, len(slabs), 3)]
        columns.append(np.vstack([cv2.resize(tile, (tile_px, tile_px)) for tile in tiles]))
    return np.rint(np.hstack(columns) * 255).astype(np.uint8)


def back_projected(signed: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A map over the picture, as a volume: each tile is drawn through the slabs that it showed.

    The three axes add up, so a finding is brightest where they agree on it.
    """
    rows, (height_px, width_px) = _rows(shape), picture_size(shape)
    picture = cv2.resize(signed.astype(np.float32), (width_px, height_px))
    volume = np.zeros(shape, np.float32)
    for axis, column in enumerate(np.hsplit(picture, 3)):
        slices = np.moveaxis(volume, axis, 0)
        for span, tile in zip(_spans(len(slices), rows), np.vsplit(column, rows), strict=True):
            slices[span] += cv2.resize(tile, (slices.shape[2], slices.shape[1]))
    return volume


def _rows(shape: Sequence[int]) -> int:
    return min(_MOST_ROWS, math.ceil(max(shape) / _SIDE_PER_ROW))


def _spans(length: int, count: int) -> Iterator[slice]:
    """Nearly equal parts of an axis. Where there are too few slices, some are used twice."""
    for index in range(count):
        start = index * length // count
        yield slice(start, max(start + 1, (index + 1) * length // count))
