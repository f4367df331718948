"""Sampling a box out of a scan, along the patient's axes."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from otoptic.ct.locating.grid import mix
from otoptic.ct.scan import AIR_HU, Scan
from otoptic.errors import UsageError
from otoptic.regions import DEFAULT_SIZE, DEFAULT_SPACING_MM, MAX_VOXELS


@dataclass(frozen=True)
class Box:
    """A region's shape. Its axes run to the patient's back, left and top."""

    size: tuple[int, ...] = DEFAULT_SIZE
    spacing_mm: tuple[float, ...] = DEFAULT_SPACING_MM
    mirror: bool = False  # flip left ears, so that they look like right ones

    def __post_init__(self) -> None:
        if len(self.size) != 3 or min(self.size) < 1 or math.prod(self.size) > MAX_VOXELS // 2:
            rule = f"three positive numbers of at most {MAX_VOXELS // 2:,} voxels in all"
            raise UsageError(f"the size must be {rule}; got {self.size}")
        if len(self.spacing_mm) != 3 or not all(0.01 <= step <= 50 for step in self.spacing_mm):
            raise UsageError(f"the spacing must be from 0.01 to 50 mm; got {self.spacing_mm}")

    def affine(self, center_mm: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """The matrix that takes a voxel's indices to LPS millimetres."""
        affine = np.eye(4)
        affine[:3, :3] = np.array([[0, -1 if mirrored else 1, 0], [1, 0, 0], [0, 0, 1]])
        affine[:3, :3] *= self.spacing_mm
        affine[:3, 3] = center_mm - affine[:3, :3] @ (np.array(self.size) - 1) / 2
        return affine


def corners_mm(affine: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.array(list(product(*((0, n - 1) for n in size), (1,)))) @ affine[:3].T


def resample(scan: Scan, affine: np.ndarray, size: tuple[int, ...]) -> tuple[np.ndarray, float]:
    """Trilinear int16 voxels, and the share of them that lie off the scan and were given air.

    Only the slices either side of each voxel are touched, each at its own position.
    """
    to_scan = np.vstack([scan.normal, scan.to_pixels]) @ affine[:3]
    heights, starts = scan.heights_mm, scan.to_pixels @ scan.origins_mm.T
    # A slice stands for the tissue up to halfway to where its neighbour would be.
    bottom, top = 1.5 * heights[[0, -1]] - 0.5 * heights[[1, -2]]
    plane = np.tensordot(to_scan[:, :2], np.indices(size[:2]), 1)
    voxels, missed = np.empty(size, np.int16), 0
    for index in range(size[2]):
        height, row, column = plane + (to_scan[:, 2] * index + to_scan[:, 3])[:, None, None]
        where = np.interp(height, heights, np.arange(len(heights)))
        below = where.astype(int).clip(0, len(heights) - 2)
        (lower, in_lower), (upper, in_upper) = (
            _bilinear(scan.hu, k, row - starts[0].take(k), column - starts[1].take(k))
            for k in (below, below + 1)
        )
        share = (where - below).astype(np.float32)
        inside = np.where(share < 0.5, in_lower, in_upper) & (height >= bottom) & (height <= top)
        voxels[:, :, index] = np.where(inside, np.rint(mix(lower, upper, share)), AIR_HU)
        missed += inside.size - np.count_nonzero(inside)
    return voxels, missed / voxels.size


def plane_through(
    scan: Scan, center_mm: np.ndarray, down: tuple[int, ...], across: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """A square of 80 mm to look at, and its affine."""
    pixels, pixel_mm = 400, 0.2
    affine = np.eye(4)
    affine[:3, :3] = pixel_mm * np.column_stack([down, across, np.cross(down, across)])
    affine[:3, 3] = center_mm - affine[:3, :2].sum(axis=1) * (pixels - 1) / 2
    return resample(scan, affine, (pixels, pixels, 1))[0][:, :, 0], affine


def _bilinear(
    hu: np.ndarray, k: np.ndarray, row: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values within slices `k`, and whether each point lies on a pixel."""
    _, rows, columns = hu.shape
    y, x = row.astype(np.float32), column.astype(np.float32)
    inside = (y >= -0.5) & (y <= rows - 0.5) & (x >= -0.5) & (x <= columns - 0.5)
    top, left = np.floor(y).clip(0, rows - 2), np.floor(x).clip(0, columns - 2)
    down, across = (y - top).clip(0, 1), (x - left).clip(0, 1)
    j, i = top.astype(int), left.astype(int)
    first, second = (
        mix(hu[k, line, i].astype(np.float32), hu[k, line, i + 1], across) for line in (j, j + 1)
    )
    return mix(first, second, down), inside
