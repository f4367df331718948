"""The alpha shape of a mask's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True, eq=False)
class AlphaShape:
    triangles: np.ndarray  # (count, 3, 2) pixel coordinates, x then y
    area_px: float  # with the holes that they enclose, as the `alphashape` package has it

    def mask(self, shape: tuple[int, ...], origin: tuple[int, int] = (0, 0)) -> np.ndarray:
        """The triangles, drawn in a window of the frame whose top left corner is `origin`."""
        moved = self.triangles - np.array(origin, np.int32)
        corners = moved.swapaxes(0, 1).copy()
        low, high = corners.min(axis=0), corners.max(axis=0)
        near = moved[((high >= 0) & (low < shape[1::-1])).all(axis=1)]
        return cv2.fillPoly(np.zeros(shape[:2], np.uint8), near, 1)


def alpha_shape(points: np.ndarray, radius_px: float) -> AlphaShape:
    """The Delaunay triangles with a circumradius under `radius_px`, which is at least 2.

    `points` is a mask of 0 and 1. Only the outlines of its patches are triangulated: the points
    within cannot touch an empty circle that large.
    """
    outlines = cv2.findContours(points, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return AlphaShape(np.empty((0, 3, 2), np.int32), 0.0)
    # Four far corners, too far to be in any kept triangle, stand for the outside.
    low, high = -int(2 * radius_px) - 2, max(points.shape) + int(2 * radius_px) + 2
    mesh = cv2.Subdiv2D((low - 1, low - 1, high - low + 3, high - low + 3))
    corners = np.array([(low, low), (low, high), (high, low), (high, high)])
    # Each point is found by walking from the last, so the order of an outline is the fastest.
    vertices = np.vstack([corners, np.concatenate(outlines).reshape(-1, 2)])
    mesh.insert(vertices.astype(np.float32))  # type: ignore[call-overload]
    triangles = np.reshape(mesh.getTriangleList(), (-1, 3, 2)).astype(np.int32)
    areas, is_open = _areas_and_gaps(triangles, radius_px, points)
    holes = ~_reaches(triangles[is_open] - low, far=(0, high - low))
    area_px = areas[~is_open].sum() + areas[is_open][holes].sum()
    return AlphaShape(triangles[~is_open], float(area_px))


def _areas_and_gaps(
    triangles: np.ndarray, radius_px: float, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's area, and whether it is too large without spanning a solid patch."""
    (ax, bx, cx), (ay, by, cy) = triangles.T.astype(float)
    bx, by, cx, cy = bx - ax, by - ay, cx - ax, cy - ay
    doubled = bx * cy - by * cx
    b2, c2, divisor = bx * bx + by * by, cx * cx + cy * cy, 2 * doubled + 1e-9 * (doubled == 0)
    dx, dy = (b2 * cy - c2 * by) / divisor, (c2 * bx - b2 * cx) / divisor  # to the circumcentre
    x, y = np.rint(ax + dx), np.rint(ay + dy)
    is_open = dx * dx + dy * dy >= radius_px**2
    doubtful = is_open & (x >= 0) & (y >= 0) & (x < points.shape[1]) & (y < points.shape[0])
    is_open[doubtful] = points[y[doubtful].astype(int), x[doubtful].astype(int)] == 0
    return np.abs(doubled) / 2, is_open


def _reaches(triangles: np.ndarray, far: tuple[int, int]) -> np.ndarray:
    """Which triangles connect, edge to edge, with one that has a far corner."""
    # In a triangulation no two edges have the same midpoint, so it can be an edge's name.
    midpoints = (triangles + np.roll(triangles, 1, axis=1)).astype(np.int64)
    edges = (midpoints[..., 0] << 32 | midpoints[..., 1]).ravel()
    order = edges.argsort()
    shared = np.flatnonzero(np.diff(edges[order]) == 0)
    pairs = order[shared] // 3, order[shared + 1] // 3
    graph = coo_array((np.ones(len(shared)), pairs), shape=(len(triangles),) * 2)
    labels = connected_components(graph, directed=False)[1]
    return np.isin(labels, labels[np.isin(triangles[..., 0], far).any(axis=1)])
