"""The alpha shape of a mask's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay


@dataclass(frozen=True, eq=False)
class AlphaShape:
    triangles: np.ndarray  # (count, 3, 2) pixel coordinates, x then y

    @property
    def area_px(self) -> float:
        return float(np.abs(_doubled_areas(self.triangles)).sum() / 2)

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape[:2], np.uint8)
        for triangle in self.triangles.astype(np.int32):  # fillPoly would cancel shared edges
            cv2.fillConvexPoly(mask, triangle, 1)
        return mask


def alpha_shape(points: np.ndarray, radius_px: float) -> AlphaShape:
    """The Delaunay triangles with a circumradius under `radius_px`, and the holes they enclose.

    `points` is a mask of 0 and 1, and the radius is at least 2. Holes count as shape, as they
    do in the `alphashape` package.
    """
    corners = _exposed(points, radius_px)
    if len(corners) < 3 or np.linalg.matrix_rank(corners - corners[0]) < 2:
        return AlphaShape(np.empty((0, 3, 2)))
    # Joggling is much faster than merging the facets of a grid's many points on one circle.
    mesh = Delaunay(corners, qhull_options="QJ Qbb" if len(corners) > 3 else None)
    triangles = corners[mesh.simplices]
    return AlphaShape(triangles[~_outside(_is_open(triangles, radius_px, points), mesh.neighbors)])


def _exposed(points: np.ndarray, radius_px: float) -> np.ndarray:
    """The points with a free side. No empty circle of the radius can touch the others."""
    buried = cv2.erode(points, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), borderValue=0)
    found = cv2.findNonZero(points - buried)
    return np.empty((0, 2)) if found is None else found.reshape(-1, 2).astype(float)


def _is_open(triangles: np.ndarray, radius_px: float, points: np.ndarray) -> np.ndarray:
    """Which triangles are too large, other than those that span a solid patch of points."""
    b, c = (triangles[:, corner] - triangles[:, 0] for corner in (1, 2))
    doubled = _doubled_areas(triangles)
    flat = doubled == 0  # joggling leaves slivers along straight stretches of the hull
    lifted = (b**2).sum(axis=1)[:, None] * c - (c**2).sum(axis=1)[:, None] * b
    to_centre = lifted[:, ::-1] * (1, -1) / np.where(flat, 1, 2 * doubled)[:, None]
    centres = np.rint(triangles[:, 0] + to_centre).astype(int)
    within = ((centres >= 0) & (centres < points.shape[::-1])).all(axis=1)
    solid = np.zeros(len(triangles), bool)
    solid[within] = points[centres[within, 1], centres[within, 0]]
    return flat | ((np.hypot(*to_centre.T) >= radius_px) & ~solid)


def _outside(is_open: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The open triangles that connect to the plane beyond the hull, which is neighbour -1."""
    count = len(is_open)
    this, side = np.nonzero(is_open[:, None] & np.append(is_open, True)[neighbours])
    other = neighbours[this, side] % (count + 1)
    graph = coo_array((np.ones(len(this)), (this, other)), shape=(count + 1, count + 1))
    labels = connected_components(graph, directed=False)[1]
    return labels[:count] == labels[count]


def _doubled_areas(triangles: np.ndarray) -> np.ndarray:
    b, c = (triangles[:, corner] - triangles[:, 0] for corner in (1, 2))
    return b[:, 0] * c[:, 1] - b[:, 1] * c[:, 0]
