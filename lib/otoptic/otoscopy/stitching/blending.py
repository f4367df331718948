"""Planning a composite on the coarse canvas, and painting it from frames at their full size."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import Field
from otoptic.otoscopy.clips.frame import Frame, fitted_size
from otoptic.otoscopy.clips.masks import pieces
from otoptic.otoscopy.stitching.exposure import Lighting, fit_lighting
from otoptic.otoscopy.stitching.geometry import affine_at, moved, shift, warped
from otoptic.otoscopy.stitching.layers import Layer, lay_out
from otoptic.otoscopy.stitching.registration import Scene
from otoptic.otoscopy.stitching.seams import choose
from otoptic.otoscopy.stitching.views import COARSE
from otoptic.records import Record

MAX_COMPOSITE_PIXELS = 12_000_000  # a larger one is painted at a smaller scale

_TILE_PX = 128
_MAX_LENDERS = 48
_CRUMB_SHARE = 0.02  # of the composite


@dataclass(frozen=True, eq=False)
class Patch:
    """What one frame adds to the composite: its pixels times `factor`, which covers the box."""

    layer: Layer
    factor: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    field: Field
    poses: dict[int, np.ndarray]  # by frame: all that set the composite's colours
    patches: dict[int, Patch]  # by frame: those whose detail it shows
    depth: np.ndarray  # positive where the canvas is covered


@dataclass(frozen=True, eq=False)
class Canvas:
    """What the composites of one scene share, so that they have one outlook and one colour."""

    field: Field
    layers: list[Layer]
    lighting: Lighting
    error_px: float

    @classmethod
    def of(cls, scene: Scene, numbers: Collection[int], field: Field) -> "Canvas":
        poses = {view: pose for view, pose in scene.poses.items() if view.index in numbers}
        layers, shape = lay_out(scene, poses, field)
        return cls(field, layers, fit_lighting(layers, shape), scene.error_px)

    def shows_any(self, numbers: Collection[int]) -> bool:
        return any(layer.view.index in numbers and (layer.depth > 0).any() for layer in self.layers)


def plan_composite(canvas: Canvas, numbers: Collection[int]) -> Plan:
    """The plan for a composite of these frames. The canvas's others may lend what they hide."""
    own = [layer for layer in canvas.layers if layer.view.index in numbers]
    others = [layer for layer in canvas.layers if layer.view.index not in numbers]
    lighting, shape = canvas.lighting, canvas.lighting.agreed.shape[:2]
    choice = choose(own, others[:: 1 + len(others) // _MAX_LENDERS], lighting, canvas.error_px)
    if choice.misfits:
        own = [layer for layer in own if layer not in choice.misfits or layer in choice.shares]
        lighting = fit_lighting([*own, *others], shape)
    depth = np.full(shape, -1, np.float32)
    patches = {}
    for layer, share in choice.shares.items():
        np.maximum(depth[layer.box], layer.depth, out=depth[layer.box], where=share > 0.2)
        patches[layer.view.index] = Patch(layer, share[..., None] * lighting.gain(layer))
    _drop_crumbs(depth)
    return Plan(canvas.field, {layer.view.index: layer.pose for layer in own}, patches, depth)


def _drop_crumbs(depth: np.ndarray) -> None:
    """Uncover the specks that are left between the places of a caption or a tip."""
    covered = (depth > 0).view(np.uint8)
    for box, piece in pieces(covered):
        if piece.sum() < _CRUMB_SHARE * covered.sum():
            depth[box][piece > 0] = -1


class Painting:
    """A composite that takes its frames one at a time, so that they need not be kept."""

    def __init__(self, plan: Plan, frame_shape: tuple[int, ...]) -> None:
        self.plan = plan
        zoom = COARSE * frame_shape[0] / fitted_size(frame_shape, plan.field.lit.shape)[1]
        zoom = min(zoom, (MAX_COMPOSITE_PIXELS / plan.depth.size) ** 0.5)
        left, top, width, height = cv2.boundingRect((plan.depth > 0).view(np.uint8))
        self.from_coarse = np.diag([zoom, zoom, 1]) @ shift((1 - left, 1 - top))
        rows, columns = (max(1, int(zoom * (side + 1))) for side in (height, width))
        self.total = np.zeros((rows, columns, 3), np.float32)
        self.transforms: dict[int, np.ndarray] = {}  # from a frame's pixels to the composite's
        self.centres: dict[int, np.ndarray] = {}  # of the field, in a frame's pixels

    def add(self, frame: Frame) -> None:
        to_view = _to_view(frame.pixels.shape, self.plan.field)
        if (pose := self.plan.poses.get(frame.index)) is not None:
            self.transforms[frame.index] = self.from_coarse @ pose @ to_view
            centre = np.array(self.plan.field.clear.shape[::-1]) / 2
            self.centres[frame.index] = moved(np.linalg.inv(to_view), centre)
        if patch := self.plan.patches.get(frame.index):
            from_frame = self.from_coarse @ patch.layer.pose @ to_view
            rows, columns = patch.layer.box
            from_box = self.from_coarse @ shift((columns.start, rows.start))
            for tile, to_tile in self._tiles(patch.factor, from_box):
                size = tile.shape[1::-1]
                pixels = warped(frame.pixels, to_tile @ from_frame, size, cv2.INTER_CUBIC)
                factor = cv2.warpAffine(patch.factor, (to_tile @ from_box)[:2], size)
                cv2.accumulateProduct(factor, pixels.astype(np.float32), tile)

    def _tiles(
        self, factor: np.ndarray, from_box: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The tiles that a patch touches, each with the map from the composite to the tile."""
        zoom, origin = from_box[0, 0], from_box[:2, 2]
        for top, left in product(*(range(0, side, _TILE_PX) for side in self.total.shape[:2])):
            corner = ((left, top) - origin) / zoom
            (x0, y0), (x1, y1) = np.maximum([corner, corner + _TILE_PX / zoom + 2], 0).astype(int)
            if factor[y0:y1, x0:x1].any():
                yield self.total[top : top + _TILE_PX, left : left + _TILE_PX], shift((-left, -top))

    def maps(self) -> Record:
        """Each frame's exact map, and the affine one that equals it in the middle of the field."""
        exact = {n: matrix / matrix[2, 2] for n, matrix in sorted(self.transforms.items())}
        affine = (affine_at(matrix, self.centres[n])[:2] for n, matrix in exact.items())
        return {
            "transforms": [matrix.round(6).tolist() for matrix in affine],
            "homographies": [matrix.round(10).tolist() for matrix in exact.values()],
        }

    def picture(self) -> np.ndarray:
        """RGB, and black wherever no frame looked."""
        depth = cv2.warpAffine(self.plan.depth, self.from_coarse[:2], self.total.shape[1::-1])
        rgb = cv2.convertScaleAbs(self.total)
        return cv2.copyTo(rgb, (depth > 0).view(np.uint8))


def _to_view(frame_shape: tuple[int, ...], field: Field) -> np.ndarray:
    """From a frame's own pixels to the working size, cut to the field's box."""
    scale = np.divide(fitted_size(frame_shape, field.lit.shape), frame_shape[1::-1])
    corner = np.array([field.box[1].start, field.box[0].start])
    return shift(scale / 2 - 0.5 - corner) @ np.diag([*scale, 1])
