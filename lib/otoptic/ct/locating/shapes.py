"""Solids to draw anatomy with. Each gives its signed distance in mm: negative inside."""

import math
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float, float]
# Three coordinate arrays that broadcast together.
Points = tuple[np.ndarray, np.ndarray, np.ndarray]


def _offsets(points: Points, origin: Point) -> Points:
    return points[0] - origin[0], points[1] - origin[1], points[2] - origin[2]


def _along(offsets: Points, direction: Point) -> np.ndarray:
    a, b, c = (component / math.hypot(*direction) for component in direction)
    return offsets[0] * a + offsets[1] * b + offsets[2] * c


def _squared(offsets: Points) -> np.ndarray:
    return offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2


@dataclass(frozen=True)
class HalfSpace:
    """Everything up to `offset_mm` from the origin in the `outward` direction."""

    outward: Point
    offset_mm: float

    def distance(self, points: Points) -> np.ndarray:
        return _along(points, self.outward) - self.offset_mm


@dataclass(frozen=True)
class Ellipsoid:
    """`yaw_deg` turns its first axis from x towards y."""

    center: Point
    radii_mm: Point
    yaw_deg: float = 0

    def distance(self, points: Points) -> np.ndarray:
        x, y, z = _offsets(points, self.center)
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        a, b, c = self.radii_mm
        reach = np.sqrt(_squared(((x * cos + y * sin) / a, (y * cos - x * sin) / b, z / c)))
        return (reach - 1) * (a * b * c) ** (1 / 3)  # exact for a sphere, near enough otherwise


@dataclass(frozen=True)
class Tube:
    """A tapering tube with round ends."""

    start: Point
    end: Point
    radii_mm: tuple[float, float]

    def distance(self, points: Points) -> np.ndarray:
        offsets = _offsets(points, self.start)
        axis = tuple(b - a for a, b in zip(self.start, self.end, strict=True))
        length = math.hypot(*axis)
        along = _along(offsets, (axis[0], axis[1], axis[2]))
        foot = along.clip(0, length)
        apart = np.sqrt(np.abs(_squared(offsets) - foot * (2 * along - foot)))
        first, last = self.radii_mm
        return apart - (first + foot * ((last - first) / length))


@dataclass(frozen=True)
class Ring:
    """A torus: a semicircular canal, or a turn of the cochlea."""

    center: Point
    axis: Point
    radius_mm: float
    bore_mm: float  # the radius of the tube

    def distance(self, points: Points) -> np.ndarray:
        offsets = _offsets(points, self.center)
        height2 = _along(offsets, self.axis) ** 2
        outward = np.sqrt(np.abs(_squared(offsets) - height2)) - self.radius_mm
        return np.sqrt(outward**2 + height2) - self.bore_mm


Shape = HalfSpace | Ellipsoid | Tube | Ring


def fill(distance_mm: np.ndarray, edge_mm: float) -> np.ndarray:
    """How much of each voxel a solid fills, when its surface is `edge_mm` wide."""
    return (0.5 - distance_mm / edge_mm).clip(0, 1)
