"""Laying views on a common, coarse canvas, where exposure and seams are worked out."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import Field
from otoptic.otoscopy.stitching.adjustment import Poses
from otoptic.otoscopy.stitching.geometry import affine_at, is_plausible, moved, shift, warped
from otoptic.otoscopy.stitching.registration import Scene
from otoptic.otoscopy.stitching.views import COARSE, FROM_COARSE, View

MAX_CANVAS_FIELDS = 12  # the canvas's side, in widths of the field

_MAX_ZOOM = 2
_MAX_STRETCH = 1.8
_MARGIN_PX = 3
_STEEPNESS = 3  # of depth at a fixture or the wall, which unlike the rim do not dim what is near


@dataclass(frozen=True, eq=False)
class Layer:
    """A view on the canvas. Arrays cover `box`."""

    view: View
    pose: np.ndarray  # from the view's working pixels to the canvas
    box: tuple[slice, slice]
    colour: np.ndarray
    depth: np.ndarray  # distance to the rim or a fixture, in radii; negative beyond
    in_view: np.ndarray  # within the rim, be it behind a fixture
    off_centre: np.ndarray  # squared distance from the field's centre, in radii
    clean: np.ndarray
    detail: np.ndarray
    clipped: np.ndarray
    thin: np.ndarray

    @property
    def zoom(self) -> float:
        return float(np.sqrt(np.linalg.det(affine_at(self.pose, self.view.size / 2))))

    @cached_property
    def weight(self) -> np.ndarray:
        """How far to trust each pixel's colour: not at the rim, and hardly on glare or a hair."""
        trust = self.clean * (1 - 0.95 * self.clipped) * (1 - 0.9 * self.thin)
        return np.clip(self.depth + 0.01, 0, 0.3) * (trust + 1e-3)


def _upright(poses: Poses) -> Poses:
    """The poses as seen from the view in their midst, less any that ran away from it."""
    size = next(iter(poses)).size
    linear = np.array([affine_at(pose, size / 2)[:2, :2] for pose in poses.values()])
    centres = np.array([moved(pose, size / 2) / size for pose in poses.values()])
    shapes = np.dstack([linear, centres])
    middle = np.abs(shapes - np.median(shapes, axis=0)).sum(axis=(1, 2)).argmin()
    back = np.linalg.inv(list(poses.values())[middle])
    seen = {view: back @ pose for view, pose in poses.items()}
    return {
        view: pose
        for view, pose in seen.items()
        if is_plausible(pose, size, _MAX_ZOOM, _MAX_STRETCH)
        and (np.abs(moved(pose, size / 2) / size - 0.5) < MAX_CANVAS_FIELDS / 2 - 1).all()
    }


def lay_out(scene: Scene, poses: Poses, field: Field) -> tuple[list[Layer], tuple[int, int]]:
    """The layers of some of a scene's views, and the shape of the canvas that just holds them."""
    poses = _upright(poses)
    lit = field.lit[field.box]
    outline = cv2.convexHull(cv2.findNonZero(lit)).reshape(-1, 2)
    reach = {view: moved(pose, outline) / COARSE for view, pose in poses.items()}
    starts = {view: np.floor(xy.min(axis=0)).astype(int) - _MARGIN_PX for view, xy in reach.items()}
    stops = {view: np.ceil(xy.max(axis=0)).astype(int) + _MARGIN_PX for view, xy in reach.items()}
    origin = np.min(list(starts.values()), axis=0)
    to_canvas = shift(-origin) @ np.linalg.inv(FROM_COARSE)
    geometry = _geometry(lit, (field.text | field.tip)[field.box])
    layers = [
        _layer(view, to_canvas @ pose, starts[view] - origin, stops[view] - origin, geometry)
        for view, pose in poses.items()
    ]
    columns, rows = np.max(list(stops.values()), axis=0) - origin
    if scene.drum:
        from_canvas = scene.poses[layers[0].view] @ np.linalg.inv(layers[0].pose)
        places = moved(from_canvas, np.mgrid[:columns, :rows].T)
        depth = (1 - scene.drum.distances(places)).astype(np.float32)
        for layer in layers:
            np.minimum(layer.depth, _STEEPNESS * depth[layer.box], out=layer.depth)
            layer.in_view[depth[layer.box] <= 0] = False
    return layers, (rows, columns)


def _geometry(lit: np.ndarray, fixtures: np.ndarray) -> np.ndarray:
    """`depth`, the distance from the rim and `off_centre`, coarse and with a margin."""
    padded = np.pad(lit, COARSE * _MARGIN_PX)
    depth_px = from_rim_px = _depth_px(padded)
    if (fixtures & lit).any():
        apart_px = _depth_px(1 - np.pad(fixtures, COARSE * _MARGIN_PX))
        depth_px = np.minimum(depth_px, _STEEPNESS * apart_px)
    y, x = np.mgrid[: padded.shape[0], : padded.shape[1]]
    squared = (x - x[padded > 0].mean()) ** 2 + (y - y[padded > 0].mean()) ** 2
    maps = depth_px / from_rim_px.max(), from_rim_px, squared / squared[padded > 0].max()
    return np.dstack(maps)[::COARSE, ::COARSE].astype(np.float32)


def _depth_px(mask: np.ndarray) -> np.ndarray:
    inward, outward = (cv2.distanceTransform(m, cv2.DIST_L2, 5) for m in (mask, 1 - mask))
    return inward - outward


def _layer(
    view: View, pose: np.ndarray, start: np.ndarray, stop: np.ndarray, geometry: np.ndarray
) -> Layer:
    to_box = shift(-start) @ pose @ FROM_COARSE

    def placed(image: np.ndarray, margin_px: int = 0) -> np.ndarray:
        return warped(image, to_box @ shift((-margin_px, -margin_px)), tuple(stop - start))

    box = slice(start[1], stop[1]), slice(start[0], stop[0])
    depth, from_rim, off_centre = (placed(plane, _MARGIN_PX) for plane in cv2.split(geometry))
    planes = map(placed, (view.clean, view.detail, view.clipped, view.thin))
    return Layer(view, pose, box, placed(view.colour), depth, from_rim > 0, off_centre, *planes)
