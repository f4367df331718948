"""The coarse search: every piece of dense bone against the template in every likely pose."""

from functools import lru_cache
from itertools import product

import numpy as np

from otoptic.ct.locating import template
from otoptic.ct.locating.grid import Grid
from otoptic.ct.locating.pose import Pose, rotation

DENSE_HU = 550  # the otic capsule stays well above this even in a 3 mm voxel
RADII_MM = np.array([18.0, 16.0, 12.0])
SEPARATION_MM = 9

# Heads nod and turn in the scanner more than they lean.
PITCHES_DEG = (-36, -18, 0, 18, 36)
LEVEL_PITCHES_DEG = (-12, 12)
STEEP_PITCHES_DEG = (-90, -72, -54, 54)  # the neck is stretched for a direct coronal scan
YAWS_DEG = (-32, -16, 0, 16, 32)
ROLLS_DEG = (-18, 0, 18)
SIZES = (0.8, 0.97)

_CHUNK = 1024


def candidates(grid: Grid, count: int, pitches_deg: tuple[int, ...]) -> list[Pose]:
    """The best `count` separate places for a right ear, and as many for a left one."""
    axes = tuple(grid.axes.round(3).ravel())
    offsets, matrices, bank = _bank(axes, grid.spacing_mm, pitches_deg)
    margin = np.abs(offsets).max()
    padded = np.pad(grid.values, margin, constant_values=np.nan)
    strides = np.array(padded.strides) // padded.itemsize
    places = np.argwhere(grid.values > DENSE_HU)
    if not len(places):
        return []
    starts, best, scores = (places + margin) @ strides, [], []
    for chunk in np.split(starts, range(_CHUNK, len(starts), _CHUNK)):
        patches = padded.take(chunk[:, None] + offsets @ strides)
        by_side = _correlations(patches, bank).reshape(len(chunk), 2, -1)
        best.append(by_side.argmax(axis=2))
        scores.append(by_side.max(axis=2))
    poses, score, centers = np.concatenate(best), np.concatenate(scores), grid.to_mm(places)
    return [
        Pose(matrices[side, poses[index, side]], centers[index])
        for side in range(2)
        for index in _peaks(score[:, side], centers, count)
    ]


@lru_cache(8)
def _bank(
    axes: tuple[float, ...], spacing_mm: float, pitches_deg: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A patch's voxel offsets; the poses, by side; and what each pose would show in the patch."""
    reach = int(RADII_MM.max() / spacing_mm)
    offsets = np.indices([2 * reach + 1] * 3).reshape(3, -1).T - reach
    points = spacing_mm * offsets @ np.reshape(axes, (3, 3))
    inside = ((points / RADII_MM) ** 2).sum(axis=1) <= 1
    x, y, z = np.radians(np.eye(3))
    left = np.array(
        [
            size * rotation(yaw * z) @ rotation(roll * y) @ rotation(pitch * x)
            for pitch, yaw, roll, size in product(pitches_deg, YAWS_DEG, ROLLS_DEG, SIZES)
        ]
    )
    matrices = np.stack([np.diag([-1, 1, 1]) @ left, left])
    drawing = template.bone(blur_mm=1.7)
    seen = points[inside] @ np.linalg.inv(matrices).swapaxes(2, 3)
    ends = drawing.to_mm(np.array([[0, 0, 0], np.array(drawing.values.shape) - 1.01]))
    bank = drawing.sample(seen.reshape(-1, 3).clip(*ends)).reshape(-1, inside.sum()).T
    bank = bank - bank.mean(axis=0)
    return offsets[inside], matrices, bank / np.linalg.norm(bank, axis=0)


def _correlations(patches: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Normalised cross-correlation of each row with each column, over what the scan covers."""
    means = patches.mean(axis=1)
    cut = np.flatnonzero(np.isnan(means))
    seen = ~np.isnan(patches[cut])
    means[cut] = np.nanmean(patches[cut], axis=1)
    patches -= means[:, None]
    patches[cut] = np.where(seen, patches[cut], 0)
    spread = np.sqrt(np.einsum("ij,ij->i", patches, patches) + 1)
    # The template's norm is left whole for a cut patch, which marks it down a little.
    spread[cut] *= seen.mean(axis=1) ** 0.25
    return patches @ bank / spread[:, None]


def _peaks(scores: np.ndarray, centers_mm: np.ndarray, count: int) -> list[int]:
    remaining = np.argsort(-scores, kind="stable")[: 200 * count]
    peaks: list[int] = []
    while len(remaining) and len(peaks) < count:
        peaks.append(int(remaining[0]))
        apart = np.linalg.norm(centers_mm[remaining] - centers_mm[remaining[0]], axis=1)
        remaining = remaining[apart > SEPARATION_MM]
    return peaks
