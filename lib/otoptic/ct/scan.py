"""A CT scan as a stack of parallel slices, each at its own place in the patient."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from otoptic.errors import InputError

AIR_HU = -1000
SOFT_HU = 40  # brain and muscle
LOWEST_HU = -1024  # anything lower is padding, whether or not the header says so
MAX_VOXELS = 2**31
MAX_LITRES = 600  # a whole body in a 500 mm field is 500
MAX_LENGTH_MM = 3000


@dataclass(frozen=True)
class GreyValues:
    """What air and soft tissue read in a scan whose values are not Hounsfield units."""

    air: float
    soft_tissue: float
    source: str = "given"  # or `histogram`, if they were measured

    @property
    def slope(self) -> float:
        return (SOFT_HU - AIR_HU) / (self.soft_tissue - self.air)

    @property
    def intercept(self) -> float:
        return AIR_HU - self.slope * self.air

    def to_hu(self, value: float) -> float:
        return self.slope * value + self.intercept


@dataclass(frozen=True)
class Scan:
    """A stack of slices, as `read_scan` returns it. Gaps may be uneven and the gantry tilted.

    Attributes:
        hu: Hounsfield units as int16, by slice, row and column.
        origins_mm: The centre of each slice's first pixel, in LPS millimetres.
        row_step_mm: The step from one row to the next.
        column_step_mm: The step from one column to the next.
        thickness_mm: The slices' nominal thickness; 0 if the file does not say.
        grey_values: What was mapped to air and soft tissue; None for true CT.

    Example:
        place_mm = scan.origins_mm[k] + row * scan.row_step_mm + column * scan.column_step_mm
    """

    hu: np.ndarray
    origins_mm: np.ndarray
    row_step_mm: np.ndarray
    column_step_mm: np.ndarray
    thickness_mm: float = 0
    grey_values: GreyValues | None = None

    @cached_property
    def normal(self) -> np.ndarray:
        """The unit vector across the slices, from the first towards the last."""
        normal = np.cross(self.column_step_mm, self.row_step_mm)
        ascending = (self.origins_mm[-1] - self.origins_mm[0]) @ normal >= 0
        return normal / np.linalg.norm(normal) * (1 if ascending else -1)

    @cached_property
    def heights_mm(self) -> np.ndarray:
        return self.origins_mm @ self.normal

    @cached_property
    def to_pixels(self) -> np.ndarray:
        """The 2x3 matrix that takes an offset from a slice's origin to its row and column."""
        steps = np.column_stack([self.row_step_mm, self.column_step_mm, self.normal])
        return np.linalg.inv(steps)[:2]

    @property
    def pixel_mm(self) -> np.ndarray:
        """From row to row, and from column to column."""
        return np.linalg.norm([self.row_step_mm, self.column_step_mm], axis=1)

    @cached_property
    def hu_range(self) -> list[int]:
        return [int(self.hu.min()), int(self.hu.max())]

    def corners_mm(self) -> np.ndarray:
        """The four corner pixels of every slice."""
        down = (self.hu.shape[1] - 1) * self.row_step_mm
        across = (self.hu.shape[2] - 1) * self.column_step_mm
        return np.concatenate([self.origins_mm + by for by in (0, down, across, down + across)])

    def step_mm(self, point_mm: np.ndarray) -> float:
        """The spacing of the slices near a point."""
        nearest = int(np.searchsorted(self.heights_mm, point_mm @ self.normal))
        return float(np.median(np.diff(self.heights_mm[max(nearest - 4, 0) : nearest + 4])))

    def slice_mm(self, point_mm: np.ndarray) -> float:
        """The resolution across the slices near a point: their thickness or their spacing."""
        return max(self.thickness_mm, self.step_mm(point_mm))

    def nearest_voxel_mm(self, point_mm: np.ndarray) -> np.ndarray:
        """The centre of the voxel that holds a point, or of the nearest if it is off the scan."""
        origin = self.origins_mm[np.abs(self.heights_mm - point_mm @ self.normal).argmin()]
        last = np.subtract(self.hu.shape[1:], 1)
        row, column = np.rint(self.to_pixels @ (point_mm - origin)).clip(0, last)
        return origin + row * self.row_step_mm + column * self.column_step_mm

    def gap_mm(self, points_mm: np.ndarray) -> float:
        """The widest break in the run of slices between some points, or 0 if there is none."""
        reach, steps = points_mm @ self.normal, np.diff(self.heights_mm)
        crossed = (self.heights_mm[1:] > reach.min()) & (self.heights_mm[:-1] < reach.max())
        gaps = [0.0]
        for index in np.flatnonzero(crossed):
            # A change from thin slices to thick ones is no gap: it agrees with one of its sides.
            sides = (steps[max(index - 5, 0) : index], steps[index + 1 : index + 6])
            if steps[index] > 1.5 * max((np.median(s) for s in sides if len(s)), default=np.inf):
                gaps.append(float(steps[index]))
        return max(gaps)


def check_voxels(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        size = " x ".join(map(str, shape))
        raise InputError(f"{size} voxels is over the limit of {MAX_VOXELS:,} for a scan")


def empty_hu(shape: tuple[int, ...]) -> np.ndarray:
    """Room for a scan's voxels, taken before any of them is decoded."""
    check_voxels(shape)
    try:
        return np.empty(shape, np.int16)
    except MemoryError:
        raise InputError(f"{math.prod(shape):,} voxels do not fit in memory") from None


def to_hu(stored: np.ndarray) -> np.ndarray:
    """Round to int16. What lies below air, or is not a number, becomes air."""
    if stored.dtype.kind == "f":
        stored = np.rint(np.nan_to_num(stored, nan=AIR_HU))
    elif stored.dtype != np.int16:
        stored = stored.astype(np.float32)
    return stored.clip(LOWEST_HU, 32767).astype(np.int16, copy=False)


def from_volume(hu: np.ndarray, affine: np.ndarray) -> Scan:
    """A scan from an int16 array and the affine that takes its indices to LPS millimetres."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    thick = spacing.max() > 1.5 * np.median(spacing)
    across = int(np.argmax(spacing if thick else np.abs(affine[2, :3]) / spacing))
    row, column = (axis for axis in range(3) if axis != across)
    origins = affine[:3, 3] + np.arange(hu.shape[across])[:, None] * affine[:3, across]
    voxels = hu.transpose(across, row, column)
    return standardised(Scan(voxels, origins, affine[:3, row], affine[:3, column]))


def standardised(scan: Scan) -> Scan:
    """Check the geometry, and turn the axes so that the way a head was stored changes nothing."""
    if min(scan.hu.shape) < 2:
        raise InputError("a single slice is not a scan; name the folder that holds the series")
    litres = np.prod(np.ptp(scan.corners_mm(), axis=0)) / 1e6
    if not litres <= MAX_LITRES or np.ptp(scan.corners_mm(), axis=0).max() > MAX_LENGTH_MM:
        raise InputError(f"the geometry is damaged, or spans over the limit of {MAX_LITRES} litres")
    if np.abs(scan.column_step_mm).argmax() > np.abs(scan.row_step_mm).argmax():
        scan = replace(
            scan,
            hu=scan.hu.swapaxes(1, 2),
            row_step_mm=scan.column_step_mm,
            column_step_mm=scan.row_step_mm,
        )
    if _points_back(scan.normal):
        scan = replace(scan, hu=scan.hu[::-1], origins_mm=scan.origins_mm[::-1])
    if _points_back(step := scan.row_step_mm):
        last = scan.origins_mm + (scan.hu.shape[1] - 1) * step
        scan = replace(scan, hu=scan.hu[:, ::-1], origins_mm=last, row_step_mm=-step)
    if _points_back(step := scan.column_step_mm):
        last = scan.origins_mm + (scan.hu.shape[2] - 1) * step
        scan = replace(scan, hu=scan.hu[:, :, ::-1], origins_mm=last, column_step_mm=-step)
    return scan


def _points_back(direction: np.ndarray) -> bool:
    return bool(direction[np.abs(direction).argmax()] < 0)
