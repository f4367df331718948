"""A region's box, and sampling one out of a scan."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import get_args

import numpy as np

from otoptic.ct.locating.grid import mix
from otoptic.ct.scan import AIR_HU, Scan
from otoptic.errors import UsageError
from otoptic.regions import DEFAULT_SIZE, DEFAULT_SPACING_MM, MAX_VOXELS, CenterOn

MAX_EAR_VOXELS = MAX_VOXELS // 2  # stdout holds two
SPACINGS_MM = (0.01, 50)

_LPS_TO_BOX = [1, 0, 2]  # a box runs to the patient's back, left and top
_CHUNK_VOXELS = 2**15  # sampled at a time, so that the work stays in the processor's cache


@dataclass(frozen=True)
class Box:
    """A region's shape. Its axes run to the patient's back, left and top.

    Args:
        size: Voxels along each axis. By default 150 x 150 x 32; with `native`, as many as cover
            the same 64 x 64 x 22 mm.
        spacing_mm: The size of a voxel along each axis.
        mirror: Flip left ears, so that they look like right ones.
        align: Take the axes from the ear, in the plane of its horizontal canal, not the header.
            By default only for a specimen, whose header says nothing of its anatomy.
        center_on: `hsc`, or `both` for midway between that and `iac`.
        native: Take the spacing from each scan.

    Example:
        Settings(box=Box(size=(96, 96, 48), spacing_mm=(0.4, 0.4, 0.4), align=True, mirror=True))
    """

    size: tuple[int, ...] = ()
    spacing_mm: tuple[float, ...] = DEFAULT_SPACING_MM
    mirror: bool = False
    align: bool | None = None
    center_on: CenterOn = "hsc"
    native: bool = False

    def __post_init__(self) -> None:
        if not (self.size or self.native):
            object.__setattr__(self, "size", DEFAULT_SIZE)
        size = self.size or DEFAULT_SIZE
        if len(size) != 3 or min(size) < 1 or math.prod(size) > MAX_EAR_VOXELS:
            rule = f"three positive numbers of at most {MAX_EAR_VOXELS:,} voxels in all"
            raise UsageError(f"the size must be {rule}; got {size}")
        least, most = SPACINGS_MM
        if len(self.spacing_mm) != 3 or not all(least <= step <= most for step in self.spacing_mm):
            raise UsageError(
                f"the spacing must be from {least} to {most} mm; got {self.spacing_mm}"
            )
        if self.center_on not in get_args(CenterOn):
            raise UsageError(f"a region is centred on hsc or both, not '{self.center_on}'")

    def in_scan(self, scan: Scan, center_mm: np.ndarray) -> tuple["Box", np.ndarray]:
        """The box with its size and spacing settled, and its centre.

        A native box that is not aligned moves by under a voxel, to lie on the scan's own voxels.
        """
        if not self.native:
            return self, center_mm
        steps = np.array([scan.row_step_mm, scan.column_step_mm, scan.normal])
        lengths = np.array([*scan.pixel_mm, scan.step_mm(center_mm)])
        nearest = np.abs(steps / np.linalg.norm(steps, axis=1)[:, None]).argmax(axis=0)
        spacing = np.full(3, lengths.min()) if self.align else lengths[nearest][_LPS_TO_BOX]
        spacing = spacing.clip(*SPACINGS_MM).round(6)
        counts = np.maximum(np.rint(np.multiply(DEFAULT_SIZE, DEFAULT_SPACING_MM) / spacing), 1)
        counts *= min(1, np.cbrt(MAX_EAR_VOXELS / counts.prod()))
        size = self.size or tuple(counts.astype(int).clip(1).tolist())
        if not self.align:  # to_voxel leads from the centre to the nearest of the box's own voxels
            to_voxel = ((np.array(size) + 1) % 2 * spacing / 2)[_LPS_TO_BOX]
            shift_mm = scan.nearest_voxel_mm(center_mm + to_voxel) - to_voxel - center_mm
            in_voxels = shift_mm / spacing[_LPS_TO_BOX]
            center_mm = center_mm + shift_mm - np.rint(in_voxels) * spacing[_LPS_TO_BOX]
        return replace(self, size=size, spacing_mm=tuple(spacing.tolist()), native=False), center_mm

    def affine(
        self, center_mm: np.ndarray, mirrored: bool = False, axes: np.ndarray | None = None
    ) -> np.ndarray:
        """The matrix that takes a voxel's indices to LPS millimetres.

        `axes` are the left, posterior and superior to use, if not the header's.
        """
        left, posterior, superior = np.eye(3) if axes is None else axes
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([posterior, -left if mirrored else left, superior])
        affine[:3, :3] *= self.spacing_mm
        affine[:3, 3] = center_mm - affine[:3, :3] @ (np.array(self.size) - 1) / 2
        return affine


def corners_mm(affine: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.array(list(product(*((0, n - 1) for n in size), (1,)))) @ affine[:3].T


def resample(scan: Scan, affine: np.ndarray, size: tuple[int, ...]) -> tuple[np.ndarray, float]:
    """Trilinear int16 voxels, and the share of them that lie off the scan and were given air."""
    voxels, inside = sample(scan, affine, size)
    return voxels, 1 - np.count_nonzero(inside) / inside.size


def sample(scan: Scan, affine: np.ndarray, size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear int16 voxels, and which of them lie on the scan. The others are given air.

    Each voxel comes from the slices either side of it, each at its own position.
    """
    scan = _part_around(scan, corners_mm(affine, size))
    to_scan = np.vstack([scan.normal, scan.to_pixels]) @ affine[:3]
    heights, starts = scan.heights_mm, scan.to_pixels @ scan.origins_mm.T
    to_scan[1:, 3] -= starts[:, 0]  # small numbers, which single precision holds well
    starts = (starts - starts[:, :1]).astype(np.float32)
    # A slice stands for the tissue up to halfway to where its neighbour would be.
    bottom, top = 1.5 * heights[[0, -1]] - 0.5 * heights[[1, -2]]
    plane = np.tensordot(to_scan[:, 1:3], np.indices(size[1:]), 1)[:, None]
    voxels, inside = np.empty(size, np.int16), np.empty(size, bool)
    at_once = max(1, _CHUNK_VOXELS // (size[1] * size[2]))
    for first in range(0, size[0], at_once):
        indices = np.arange(first, min(first + at_once, size[0]))
        shifts = np.outer(to_scan[:, 0], indices) + to_scan[:, 3:]
        height, row, column = plane + shifts[..., None, None]
        row, column = row.astype(np.float32), column.astype(np.float32)
        where = np.interp(height, heights, np.arange(len(heights)))
        below = where.astype(int).clip(0, len(heights) - 2)
        (lower, in_lower), (upper, in_upper) = (
            _bilinear(scan.hu, k, row - starts[0].take(k), column - starts[1].take(k))
            for k in (below, below + 1)
        )
        share = (where - below).astype(np.float32)
        on_scan = np.where(share < 0.5, in_lower, in_upper) & (height >= bottom) & (height <= top)
        inside[indices] = on_scan
        voxels[indices] = np.where(on_scan, np.rint(mix(lower, upper, share)), AIR_HU)
    return voxels, inside


def _part_around(scan: Scan, points_mm: np.ndarray) -> Scan:
    """The part of a scan that reaches a little beyond some points, contiguous in memory."""

    def span(places: np.ndarray, length: int) -> slice:
        first = int(np.clip(places.min() - 2, 0, length - 2))
        return slice(first, int(np.clip(places.max() + 3, first + 2, length)))

    slices = span(np.searchsorted(scan.heights_mm, points_mm @ scan.normal), len(scan.hu))
    origins = scan.origins_mm[slices]
    pixels = (points_mm[:, None] - origins) @ scan.to_pixels.T
    rows, columns = span(pixels[..., 0], scan.hu.shape[1]), span(pixels[..., 1], scan.hu.shape[2])
    origins = origins + rows.start * scan.row_step_mm + columns.start * scan.column_step_mm
    hu = np.ascontiguousarray(scan.hu[slices, rows, columns])
    return replace(scan, hu=hu, origins_mm=origins)


def _bilinear(
    hu: np.ndarray, k: np.ndarray, y: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values within slices `k`, and whether each point lies on a pixel."""
    _, rows, columns = hu.shape
    inside = (y >= -0.5) & (y <= rows - 0.5) & (x >= -0.5) & (x <= columns - 0.5)
    top, left = np.floor(y).clip(0, rows - 2), np.floor(x).clip(0, columns - 2)
    down, across = (y - top).clip(0, 1), (x - left).clip(0, 1)
    corner, flat = (k * rows + top.astype(int)) * columns + left.astype(int), hu.ravel()
    first, second = (
        mix(flat[by:].take(corner).astype(np.float32), flat[by + 1 :].take(corner), across)
        for by in (0, columns)
    )
    return mix(first, second, down), inside
