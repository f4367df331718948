"""Laying views on a common, coarse canvas, where exposure and seams are worked out."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import Field
from otoptic.otoscopy.stitching.adjustment import Poses
from otoptic.otoscopy.stitching.matching import is_plausible, moved
from otoptic.otoscopy.stitching.views import COARSE, FROM_COARSE, View

MAX_CANVAS_FIELDS = 12  # the canvas's side, in widths of the field

_MAX_ZOOM = 3
_MAX_STRETCH = 1.8
_MARGIN_PX = 3


@dataclass(frozen=True, eq=False)
class Layer:
    """A view on the canvas. Arrays cover `box`."""

    view: View
    pose: np.ndarray  # from the view's working pixels to the canvas
    box: tuple[slice, slice]
    colour: np.ndarray
    depth: np.ndarray  # distance to the rim, in radii; negative outside
    off_centre: np.ndarray  # squared distance from the field's centre, in radii
    clean: np.ndarray
    detail: np.ndarray

    @cached_property
    def weight(self) -> np.ndarray:
        """How far to trust each pixel's colour: not at the rim, and hardly on a reflection."""
        return np.clip(self.depth + 0.01, 0, 0.3) * (self.clean + 1e-3)


def upright(poses: Poses) -> Poses:
    """The poses as seen from the view in their midst, less any that ran away from it."""
    size = np.array(next(iter(poses)).texture.shape[::-1])
    shapes = np.array(
        [np.c_[pose[:2, :2], moved(pose, size / 2) / size] for pose in poses.values()]
    )
    middle = np.abs(shapes - np.median(shapes, axis=0)).sum(axis=(1, 2)).argmin()
    back = np.linalg.inv(list(poses.values())[middle])
    seen = {view: back @ pose for view, pose in poses.items()}
    return {
        view: pose
        for view, pose in seen.items()
        if is_plausible(pose, _MAX_ZOOM, _MAX_STRETCH)
        and (np.abs(moved(pose, size / 2) / size - 0.5) < MAX_CANVAS_FIELDS / 2 - 1).all()
    }


def lay_out(poses: Poses, field: Field) -> tuple[list[Layer], tuple[int, int]]:
    """The layers, and the shape of the canvas that just holds them."""
    lit = field.lit[field.box]
    outline = cv2.convexHull(cv2.findNonZero(lit)).reshape(-1, 2)
    reach = {view: moved(pose, outline) / COARSE for view, pose in poses.items()}
    starts = {view: np.floor(xy.min(axis=0)).astype(int) - _MARGIN_PX for view, xy in reach.items()}
    stops = {view: np.ceil(xy.max(axis=0)).astype(int) + _MARGIN_PX for view, xy in reach.items()}
    origin = np.min(list(starts.values()), axis=0)
    to_canvas = shift(-origin) @ np.linalg.inv(FROM_COARSE)
    geometry = _geometry(lit)
    layers = [
        _layer(view, to_canvas @ pose, starts[view] - origin, stops[view] - origin, geometry)
        for view, pose in poses.items()
    ]
    columns, rows = np.max(list(stops.values()), axis=0) - origin
    return layers, (rows, columns)


def shift(offset: np.ndarray | tuple[float, float]) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], float)


def _geometry(lit: np.ndarray) -> np.ndarray:
    """`depth` and `off_centre` of the field, coarse and with a margin."""
    padded = np.pad(lit, COARSE * _MARGIN_PX)
    inward, outward = (cv2.distanceTransform(m, cv2.DIST_L2, 5) for m in (padded, 1 - padded))
    y, x = np.mgrid[: padded.shape[0], : padded.shape[1]]
    squared = (x - x[padded > 0].mean()) ** 2 + (y - y[padded > 0].mean()) ** 2
    maps = (inward - outward) / inward.max(), squared / squared[padded > 0].max()
    return np.dstack(maps)[::COARSE, ::COARSE].astype(np.float32)


def _layer(
    view: View, pose: np.ndarray, start: np.ndarray, stop: np.ndarray, geometry: np.ndarray
) -> Layer:
    to_box = shift(-start) @ pose @ FROM_COARSE

    def placed(image: np.ndarray, margin_px: int = 0) -> np.ndarray:
        transform = (to_box @ shift((-margin_px, -margin_px)))[:2]
        size = tuple(stop - start)
        return cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REPLICATE)

    box = slice(start[1], stop[1]), slice(start[0], stop[0])
    depth, off_centre = (placed(plane, _MARGIN_PX) for plane in cv2.split(geometry))
    colour, clean, detail = map(placed, (view.colour, view.clean, view.detail))
    return Layer(view, pose, box, colour, depth, off_centre, clean, detail)
