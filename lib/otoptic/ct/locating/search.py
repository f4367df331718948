"""The coarse search: every piece of dense bone against the template, in many poses."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product

import numpy as np

from otoptic.ct.locating import template
from otoptic.ct.locating.grid import Grid
from otoptic.ct.locating.pose import Pose, rotation

DENSE_HU = 550  # the otic capsule stays well above this even in a 3 mm voxel
RADII_MM = np.array([18.0, 16.0, 12.0])
SEPARATION_MM = 9
SAME_BONE_MM = 20  # poses this near each other are of one temporal bone

# Heads nod and turn in the scanner more than they lean.
PITCHES_DEG = (-36, -18, 0, 18, 36)
STEEP_PITCHES_DEG = (-90, -72, -54, 54)  # the neck is stretched for a direct coronal scan
YAWS_DEG = (-32, -16, 0, 16, 32)
ROLLS_DEG = (-18, 0, 18)
SIZES = (0.8, 0.97)

# A specimen may lie any way up, and keeps less of the bone around its labyrinth.
ANY_TURNS = 2000  # which leaves no turn more than about 15 degrees from one of them
ANY_RADIUS_MM = 14.0
ANY_SIZE = 0.93
SAME_TURN_DEG = 30

_MIRROR = np.diag([-1, 1, 1])
_CHUNK = 1024


def candidates(grid: Grid, count: int, pitches_deg: tuple[int, ...]) -> list[Pose]:
    """The best `count` separate places for a right ear of a head, and as many for a left one."""
    axes = tuple(grid.axes.round(3).ravel())
    offsets, matrices, bank = _head_bank(axes, grid.spacing_mm, pitches_deg)
    places = np.argwhere(grid.values > DENSE_HU)
    if not len(places):
        return []
    best, scores = [], []
    for chunk in _matched(grid, places, offsets, bank):
        by_side = chunk.reshape(len(chunk), 2, -1)
        best.append(by_side.argmax(axis=2))
        scores.append(by_side.max(axis=2))
    poses, score, centers = np.concatenate(best), np.concatenate(scores), grid.to_mm(places)
    return [
        Pose(matrices[side, poses[index, side]], centers[index])
        for side in range(2)
        for index in _peaks(score[:, side], centers, count)
    ]


def candidates_any_way_up(
    grid: Grid, count: int, near_mm: np.ndarray | None = None, taken_mm: Sequence[np.ndarray] = ()
) -> list[Pose]:
    """The best `count` distinct poses of each side, among all turns.

    They lie near one point if that is given, and never in the bones at the points that are taken.
    """
    offsets, matrices, bank = _bank_of_all_turns(grid.spacing_mm)
    places = np.argwhere(grid.values > DENSE_HU)
    if near_mm is not None:
        places = places[np.linalg.norm(grid.to_mm(places) - near_mm, axis=1) < SEPARATION_MM]
    for point_mm in taken_mm:
        places = places[np.linalg.norm(grid.to_mm(places) - point_mm, axis=1) > SAME_BONE_MM]
    if not len(places):
        return []
    best, scores = np.zeros(len(matrices), int), np.full(len(matrices), -np.inf)
    for number, chunk in enumerate(_matched(grid, places, offsets, bank)):
        better = chunk.max(axis=0) > scores
        best[better] = number * _CHUNK + chunk.argmax(axis=0)[better]
        scores = np.maximum(scores, chunk.max(axis=0))
    poses = []
    in_patient, centers = grid.axes.T @ matrices, grid.to_mm(places[best])
    for half in np.split(np.arange(len(matrices)), 2):
        peaks = _peaks(scores[half], centers[half], count, matrices[half] / ANY_SIZE)
        poses += [Pose(in_patient[index], centers[index]) for index in half[peaks]]
    return poses


def _matched(
    grid: Grid, places: np.ndarray, offsets: np.ndarray, bank: np.ndarray
) -> Iterator[np.ndarray]:
    """How well the patch at each place fits each pose of a bank, for some places at a time."""
    margin = np.abs(offsets).max()
    padded = np.pad(grid.values, margin, constant_values=np.nan)
    strides = np.array(padded.strides) // padded.itemsize
    starts = (places + margin) @ strides
    for chunk in np.split(starts, range(_CHUNK, len(starts), _CHUNK)):
        yield _correlations(padded.take(chunk[:, None] + offsets @ strides), bank)


@lru_cache(8)
def _head_bank(
    axes: tuple[float, ...], spacing_mm: float, pitches_deg: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A patch's voxel offsets; the poses, by side; and what each pose would show in the patch."""
    offsets, points = _patch(np.reshape(axes, (3, 3)), spacing_mm, RADII_MM)
    x, y, z = np.radians(np.eye(3))
    left = np.array(
        [
            size * rotation(yaw * z) @ rotation(roll * y) @ rotation(pitch * x)
            for pitch, yaw, roll, size in product(pitches_deg, YAWS_DEG, ROLLS_DEG, SIZES)
        ]
    )
    matrices = np.stack([_MIRROR @ left, left])
    return offsets, matrices, _views(points, matrices.reshape(-1, 3, 3))


@cache
def _bank_of_all_turns(spacing_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `_head_bank`, but along the grid's own axes, with one side's poses after the other's."""
    offsets, points = _patch(np.eye(3), spacing_mm, np.full(3, ANY_RADIUS_MM))
    matrices = ANY_SIZE * _even_turns(ANY_TURNS)
    views = _views(points, matrices)
    # Minus a turn is a mirror image, and it sees the symmetric patch in the reverse order.
    return offsets, np.vstack([matrices, -matrices]), np.hstack([views, views[::-1]])


def _even_turns(count: int) -> np.ndarray:
    """Rotations spread evenly over all, on a super-Fibonacci spiral (Alexa, CVPR 2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    alpha, beta = (math.tau * steps / period for period in (math.sqrt(2), 1.533751168755204))
    axes = np.column_stack([inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta)])
    angles = 2 * np.arccos(outer * np.cos(beta))
    vectors = axes * (angles / np.linalg.norm(axes, axis=1))[:, None]
    return np.array([rotation(vector) for vector in vectors])


def _patch(
    axes: np.ndarray, spacing_mm: float, radii_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels within an ellipsoid: their offsets in a grid, and in millimetres."""
    reach = int(radii_mm.max() / spacing_mm)
    offsets = np.indices([2 * reach + 1] * 3).reshape(3, -1).T - reach
    points = spacing_mm * offsets @ axes
    inside = ((points / radii_mm) ** 2).sum(axis=1) <= 1
    return offsets[inside], points[inside]


def _views(points_mm: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """What the drawing shows at the points: a column of mean 0 and length 1 for each pose."""
    drawing = template.bone(blur_mm=1.7)
    seen = points_mm @ np.linalg.inv(matrices).swapaxes(1, 2)
    ends = drawing.to_mm(np.array([[0, 0, 0], np.array(drawing.values.shape) - 1.01]))
    views = drawing.sample(seen.reshape(-1, 3).clip(*ends)).reshape(-1, len(points_mm)).T
    views = views - views.mean(axis=0)
    return views / np.linalg.norm(views, axis=0)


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


def _peaks(
    scores: np.ndarray, centers_mm: np.ndarray, count: int, turns: np.ndarray | None = None
) -> list[int]:
    """The best that differ from each other in place, or in their turn if `turns` are given."""
    remaining = np.argsort(-scores, kind="stable")[: 200 * count]
    peaks: list[int] = []
    while len(remaining) and len(peaks) < count:
        peaks.append(peak := int(remaining[0]))
        distinct = np.linalg.norm(centers_mm[remaining] - centers_mm[peak], axis=1) > SEPARATION_MM
        if turns is not None:
            cosines = ((turns[remaining] * turns[peak]).sum(axis=(1, 2)) - 1) / 2
            distinct |= cosines < math.cos(math.radians(SAME_TURN_DEG))
        remaining = remaining[distinct]
    return peaks
