"""Regular grids of bone density: the locator's view of a scan, and of its template."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from otoptic.ct.scan import Scan

# Air, fluid and soft tissue all lie under the floor, so a diseased ear looks like a healthy one.
# The ceiling keeps implants and fillings from outweighing bone.
BONE_HU = (80, 2200)


@dataclass(frozen=True)
class Grid:
    values: np.ndarray  # float32, NaN outside the scan
    axes: np.ndarray  # a unit vector in each row, for each axis of `values`
    origin_mm: np.ndarray
    spacing_mm: float

    def to_mm(self, indices: np.ndarray) -> np.ndarray:
        return self.origin_mm + self.spacing_mm * indices @ self.axes

    def sample(self, points_mm: np.ndarray) -> np.ndarray:
        """Trilinear values at an N x 3 array of points; NaN beyond the grid."""
        where = (self.axes / self.spacing_mm @ (points_mm - self.origin_mm).T).astype(np.float32)
        last = np.array(self.values.shape, np.float32)[:, None] - 2
        floor = np.floor(where)
        corner = floor.clip(0, last)
        z, y, x = where - corner
        _, rows, columns = self.values.shape
        k, j, i = corner.astype(np.intp)
        first, flat = (k * rows + j) * columns + i, self.values.ravel()

        def along_x(offset: int) -> np.ndarray:
            return mix(flat[offset:].take(first), flat[offset + 1 :].take(first), x)

        plane = rows * columns
        below = mix(along_x(0), along_x(columns), y)
        above = mix(along_x(plane), along_x(plane + columns), y)
        return np.where((floor == corner).all(axis=0), mix(below, above, z), np.float32(np.nan))

    def lengthened(self, planes: int) -> "Grid":
        """The grid with its first and last planes repeated."""
        values = np.pad(self.values, [(planes, planes), (0, 0), (0, 0)], mode="edge")
        return Grid(values, self.axes, self.to_mm(np.array([-planes, 0, 0])), self.spacing_mm)

    def halved(self) -> "Grid":
        """The grid at twice the spacing, smoothed so that it does not alias."""
        values = self.values
        for axis in range(3):
            along = values.swapaxes(0, axis)
            total = along[1:-2:2] + along[2:-1:2]  # weights 1, 3, 3, 1
            total *= 3
            total += along[:-3:2]
            total += along[3::2]
            values = total.swapaxes(0, axis)
        origin = self.to_mm(np.full(3, 1.5))
        return Grid(np.ascontiguousarray(values) / 8**3, self.axes, origin, 2 * self.spacing_mm)


def mix(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    return first + (second - first) * share


def blurred(grid: Grid, sigmas_mm: tuple[float, float, float]) -> Grid:
    """Gaussian smoothing of a small grid with no NaN."""
    values = grid.values
    for sigma in sigmas_mm:
        values = np.tensordot(values, _gaussian(len(values), sigma / grid.spacing_mm), (0, 0))
    return Grid(values, grid.axes, grid.origin_mm, grid.spacing_mm)


@cache
def _gaussian(length: int, sigma: float) -> np.ndarray:
    apart = np.subtract.outer(np.arange(length), np.arange(length)) / sigma
    kernel = np.exp(-0.5 * apart**2) * (np.abs(apart) < 4)
    return (kernel / kernel.sum(axis=0)).astype(np.float32)


def bone_grid(scan: Scan, spacing_mm: float, around_mm: np.ndarray | None = None) -> Grid:
    """Average a scan's bone onto a grid along its slices: all of it, or a box around points."""
    across = scan.column_step_mm / np.linalg.norm(scan.column_step_mm)
    down = np.cross(scan.normal, across)
    axes = np.array([scan.normal, down * np.sign(down @ scan.row_step_mm), across])
    reach = (scan.corners_mm() if around_mm is None else around_mm) @ axes.T
    low, high = reach.min(axis=0), reach.max(axis=0)
    shape = np.maximum((high - low) / spacing_mm + 1.001, 2).astype(int)
    grid = Grid(np.full(shape, np.nan, np.float32), axes, low @ axes, spacing_mm)
    planes: dict[int, np.ndarray] = {}
    for index, plane in enumerate(grid.values):
        shares = _slice_shares(scan.heights_mm, low[0] + index * spacing_mm, spacing_mm)
        planes = {k: planes[k] if k in planes else _plane(scan, k, grid) for k in shares}
        if shares:
            plane[:] = sum(planes[k] * share for k, share in shares.items())
    return grid


def _slice_shares(heights_mm: np.ndarray, height_mm: float, width_mm: float) -> dict[int, float]:
    """Each slice's weight in the mean, over a layer, of the interpolation between slices."""
    if not heights_mm[0] - 1e-3 <= height_mm <= heights_mm[-1] + 1e-3:
        return {}
    probes = height_mm + width_mm * (np.arange(8) - 3.5) / 8
    where = np.interp(probes, heights_mm, np.arange(len(heights_mm)))
    slices = np.arange(math.floor(where[0]), math.ceil(where[-1]) + 1)
    shares = np.maximum(1 - np.abs(where - slices[:, None]), 0).mean(axis=1)
    return dict(zip(slices.tolist(), shares.tolist(), strict=True))


def _plane(scan: Scan, index: int, grid: Grid) -> np.ndarray:
    """One slice on the grid's rows and columns, placed by its own origin."""
    steps = scan.to_pixels @ grid.axes[1:].T * grid.spacing_mm
    start = scan.to_pixels @ (grid.origin_mm - scan.origins_mm[index])
    shrink = np.maximum(np.rint(np.diag(steps)), 1).astype(int)
    end = start + steps @ grid.values.shape[1:]
    first = (start - 2 * shrink).clip(0).astype(int)
    size = (np.minimum(end + 2 * shrink, scan.hu.shape[1:]).astype(int) - first) // shrink
    if size.min() < 1:
        return np.full(grid.values.shape[1:], np.nan, np.float32)
    last = first + size * shrink
    bone = scan.hu[index, first[0] : last[0], first[1] : last[1]].clip(*BONE_HU).astype(np.float32)
    small = cv2.resize(bone, (size[1], size[0]), interpolation=cv2.INTER_AREA)
    to_small = np.column_stack([steps, start - first - (shrink - 1) / 2]) / shrink[:, None]
    return cv2.warpAffine(
        small,
        to_small[::-1][:, [1, 0, 2]],  # OpenCV puts columns before rows
        grid.values.shape[:0:-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=math.nan,
    )
