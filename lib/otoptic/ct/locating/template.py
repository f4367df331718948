"""The drawn temporal bone as a scanner would see it, ready to be matched."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from otoptic.ct.locating import anatomy
from otoptic.ct.locating.grid import BONE_HU, Grid, blurred

# Dense bone between the auditory canal and the vestibule: poses turn about this point.
CENTER_MM = np.array([-5.0, 0.0, -1.0])

_LOW_MM, _HIGH_MM = np.array([-28.0, -21.0, -17.0]), np.array([18.0, 21.0, 15.0])
_SPACING_MM = 0.75
_ZYX = np.eye(3)[::-1]


@dataclass(frozen=True)
class Level:
    """One step from coarse to fine."""

    spacing_mm: float
    blur_mm: float  # the sigma that the scanner and the grid's averaging add up to
    radii_mm: tuple[float, float, float]  # of the part that is compared


PYRAMID = Level(1.5, 0.85, (20.0, 17.0, 13.0))
LABYRINTH = Level(0.75, 0.5, (12.5, 11.0, 8.5))


@dataclass(frozen=True)
class Template:
    points_mm: np.ndarray  # from CENTER_MM
    weights: np.ndarray
    inner: np.ndarray  # weights for the inside of the otic capsule alone
    # What a shift, a turn and a change of size do to each value; then the value itself, and 1.
    basis: np.ndarray


def _grid(values: np.ndarray) -> Grid:
    return Grid(values, _ZYX, _LOW_MM - CENTER_MM, _SPACING_MM)


@cache
def _tissues() -> anatomy.Tissues:
    x, y, z = (
        np.arange(low, high, _SPACING_MM, dtype=np.float32)
        for low, high in zip(_LOW_MM, _HIGH_MM, strict=True)
    )
    return anatomy.draw_tissues((x, y[:, None], z[:, None, None]), _SPACING_MM)


def bone(blur_mm: float, smear_mm: tuple[float, ...] = (0, 0, 0)) -> Grid:
    """The drawing around CENTER_MM. `smear_mm` is the slices' thickness along x, y and z."""
    x, y, z = (math.hypot(blur_mm, width / 3) for width in smear_mm)
    return blurred(_grid(_tissues().bone_hu().clip(*BONE_HU)), (z, y, x))


@cache
def _window(level: Level) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Every other point of a cubic lattice: neighbours on a blurred grid say the same thing twice.
    counts = np.ceil(np.array(level.radii_mm) / level.spacing_mm).astype(int)
    lattice = np.indices(2 * counts + 1).reshape(3, -1).T - counts
    points = lattice[lattice.sum(axis=1) % 2 == 0] * level.spacing_mm
    reach2 = ((points / level.radii_mm) ** 2).sum(axis=1)
    points, taper = points[reach2 < 1], 1 - reach2[reach2 < 1] ** 2
    tissues = _tissues()
    # Mastoid and apex hold air, marrow or solid bone, depending on the patient: trust them less.
    variable = blurred(_grid(tissues.cellular), (1, 1, 1)).sample(points)
    capsule = blurred(_grid(tissues.capsule + tissues.labyrinth), (0.6, 0.6, 0.6)).sample(points)
    return points, taper / (1 + 3 * variable), (5 * capsule - 4).clip(0, 1)


@lru_cache(32)
def template(level: Level, smear_mm: tuple[float, ...]) -> Template:
    points, weights, inner = _window(level)
    grid = bone(level.blur_mm, smear_mm)
    values = grid.sample(points)
    steps = np.eye(3) * _SPACING_MM / 2
    slopes = np.column_stack([grid.sample(points + s) - grid.sample(points - s) for s in steps])
    slopes /= _SPACING_MM
    growth = (points * slopes).sum(axis=1)
    basis = np.column_stack(
        [slopes, np.cross(points, slopes), growth, values, np.ones_like(values)]
    )
    return Template(points, weights, inner, basis)
