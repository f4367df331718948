"""Sampling a box out of a scan, along the patient's axes."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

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
    starts = (scan.origins_mm @ scan.to_pixels.T).T
    first, second = np.indices(size[:2])
    plane = np.tensordot(to_scan[:, :2], np.stack([first, second]), 1)
    heights = scan.heights_mm
    # A slice stands for the tissue up to halfway to where its neighbour would be.
    bottom, top = 1.5 * heights[[0, -1]] - 0.5 * heights[[1, -2]]
    voxels, missed = np.empty(size, np.int16), 0
    for index in range(size[2]):
        height, row, column = plane + (to_scan[:, 2] * index + to_scan[:, 3])[:, None, None]
        where = np.interp(height, heights, np.arange(len(heights)))
        below = where.astype(int).clip(0, len(heights) - 2)
        values, covered = np.zeros(size[:2], np.float32), np.zeros(size[:2], np.float32)
        for k in range(below.min(), below.max() + 2):
            share = (1 - np.abs(where - k)).clip(0).astype(np.float32)
            hu, inside = _bilinear(scan.hu[k], row - starts[0, k], column - starts[1, k])
            values += share * hu
            covered += share * inside
        off = (covered < 0.5) | (height < bottom) | (height > top)
        voxels[:, :, index] = np.where(off, AIR_HU, np.rint(values))
        missed += int(off.sum())
    return voxels, missed / voxels.size


def _bilinear(
    pixels: np.ndarray, row: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    y, x = row.clip(0, pixels.shape[0] - 1), column.clip(0, pixels.shape[1] - 1)
    top, left = int(y.min()), int(x.min())
    patch = pixels[top : int(y.max()) + 2, left : int(x.max()) + 2].astype(np.float32)
    values = cv2.remap(
        patch,
        (x - left).astype(np.float32),
        (y - top).astype(np.float32),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return values, (np.abs(y - row) <= 0.5) & (np.abs(x - column) <= 0.5)
