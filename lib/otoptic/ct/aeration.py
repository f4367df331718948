"""The air in the middle-ear cleft and in the mastoid, measured in zones of the fitted drawing.

A soft kernel or a thick slice blurs small air cells into their walls, so a fixed threshold finds
less air in it than in a sharp scan of the same ear. Blur does not move the point halfway from air
to bone, so each pocket of certain air is measured out to that point.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from otoptic.ct.crop import corners_mm, sample
from otoptic.ct.locating import anatomy
from otoptic.ct.locating.grid import Grid, blurred
from otoptic.ct.locating.shapes import HalfSpace, fill
from otoptic.ct.scan import SOFT_HU, Scan

AIR_BELOW_HU = -150  # after smoothing; fat, the darkest tissue, is about -100
WALL_HU = (-200, 600)  # a voxel beside air counts from wholly to not at all; air to bone is centred
FLUID_HU = (-80, 160)  # what stays within these for 3 voxels each way is fluid or soft tissue
CORTEX_HU = 300
SHADING_HU = 350  # the most that soft tissue at the ear may differ from the rest of the scan's
SMOOTHING_MM = 0.4
WALL_VOXELS = 2

# The zones, in the drawing's millimetres. They were drawn over the ears that it was fitted to.
SPACING_MM = 0.55
LOW_MM, HIGH_MM = np.array([-9.0, -20.0, -30.0]), np.array([35.0, 35.0, 20.0])
EARDRUM = HalfSpace((0.72, -0.48, -0.5), 7.7)  # set a little inside it, to keep the canal's air out
CANAL_ROOF_MM, CANAL_BACK_MM = -2.0, 1.5  # the ear canal lies below and in front of these
ADITUS_MM = 0.0  # the attic is in front of it, and the antrum, which counts as mastoid, behind
CLEFT_MARGIN_MM = 2.0  # around the drawn cavity and attic, for ears that differ from the drawing


@dataclass(frozen=True)
class Aeration:
    cleft_ml: float
    mastoid_ml: float


def measure_aeration(
    scan: Scan, pose: np.ndarray, region: np.ndarray, size: tuple[int, ...]
) -> Aeration:
    """The air of the ear at `pose` that lies within a region, given by its affine and size."""
    to_drawing = np.linalg.solve(pose, region)
    heights = (corners_mm(to_drawing, size)[:, 2] - LOW_MM[2]) / SPACING_MM
    first = int(np.clip(heights.min() - 2, 0, _zones()[0].shape[2] - 1))
    cleft, mastoid = (
        zone[:, :, first : max(int(heights.max()) + 4, first + 1)] for zone in _zones()
    )
    grid = np.diag([SPACING_MM] * 3 + [1])
    grid[:3, 3] = LOW_MM + np.array([0, 0, first * SPACING_MM])
    voxels, on_scan = sample(scan, pose @ grid, cleft.shape)
    hu = np.where(on_scan, voxels, SOFT_HU).astype(np.float32)
    smooth = blurred(Grid(hu, np.eye(3), LOW_MM, SPACING_MM), (SMOOTHING_MM,) * 3).values
    if scan.grey_values:  # a cone beam's shading may darken fluid here until it passes for air
        soft = smooth[on_scan & (np.abs(smooth - SOFT_HU) < SHADING_HU)]
        shading = float(np.median(soft)) - SOFT_HU if len(soft) else 0
        hu, smooth = hu - shading, smooth - shading
    flat = _grown(~_grown((smooth < FLUID_HU[0]) | (smooth > FLUID_HU[1])))
    air = ((WALL_HU[1] - hu) / (WALL_HU[1] - WALL_HU[0])).clip(0, 1) * ~flat * on_scan
    air *= _share_within(np.linalg.solve(to_drawing, grid), hu.shape, size)
    voxel_ml = abs(np.linalg.det(pose @ grid)) / 1000

    def volume_ml(zone: np.ndarray) -> float:
        pockets = (smooth < AIR_BELOW_HU) & zone
        for _ in range(WALL_VOXELS):
            pockets = _grown(pockets)
        return float(air[pockets & zone].sum() * voxel_ml)

    return Aeration(volume_ml(cleft), volume_ml(mastoid & _between_walls(smooth)))


@cache
def _zones() -> tuple[np.ndarray, np.ndarray]:
    """Where the cleft's air may be, and where the mastoid's."""
    counts = np.ceil((HIGH_MM - LOW_MM) / SPACING_MM).astype(int).tolist()
    indices = np.indices(counts, np.float32, sparse=True)
    x, y, z = (
        low + SPACING_MM * index for low, index in zip(LOW_MM.tolist(), indices, strict=True)
    )
    canal = (EARDRUM.distance((x, y, z)) > 0) & (z < CANAL_ROOF_MM) & (y < CANAL_BACK_MM)
    spaces = {name: anatomy.MIDDLE_EAR[name] for name in ("tympanic cavity", "attic and antrum")}
    cleft = (anatomy.union(spaces, (x, y, z)) < CLEFT_MARGIN_MM) & (y < ADITUS_MM) & ~canal
    return cleft, (x > 0) & ~cleft & ~canal  # the petrous apex is medial to the canal, at 0


def _between_walls(hu: np.ndarray) -> np.ndarray:
    """What has bone both medial and lateral to it, as the air around the pinna has not."""
    bone = hu > CORTEX_HU
    return np.logical_or.accumulate(bone) & np.logical_or.accumulate(bone[::-1])[::-1]


def _share_within(
    to_region: np.ndarray, shape: tuple[int, ...], size: tuple[int, ...]
) -> np.ndarray:
    """How much of each voxel of a grid lies in the region."""
    indices = np.indices(shape, np.float32, sparse=True)
    share = np.ones(shape, np.float32)
    for (*steps, start), count in zip(to_region[:3].tolist(), size, strict=True):
        place = sum(step * index for step, index in zip(steps, indices, strict=True)) + start
        share *= fill(np.abs(place - (count - 1) / 2) - count / 2, float(np.linalg.norm(steps)))
    return share


def _grown(mask: np.ndarray) -> np.ndarray:
    """With each voxel's six neighbours. SciPy would do it, but takes longer to import."""
    grown = mask.copy()
    for axis in range(3):
        source, target = mask.swapaxes(0, axis), grown.swapaxes(0, axis)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return grown
