"""Planning a composite on the coarse canvas, and painting it from frames at their full size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from otoptic.otoscopy.clips.clip import fitted_size
from otoptic.otoscopy.clips.field import Field
from otoptic.otoscopy.clips.video import Frame
from otoptic.otoscopy.stitching.adjustment import Poses
from otoptic.otoscopy.stitching.exposure import fit_lighting
from otoptic.otoscopy.stitching.layers import Layer, lay_out, shift
from otoptic.otoscopy.stitching.seams import choose
from otoptic.otoscopy.stitching.views import COARSE

MAX_COMPOSITE_PIXELS = 12_000_000  # a larger one is painted at a smaller scale

_TILE_PX = 128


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


def plan_composite(poses: Poses, field: Field, error_px: float) -> Plan:
    layers, shape = lay_out(poses, field)
    lighting = fit_lighting(layers, shape)
    choice = choose(layers, lighting, error_px)
    if choice.misfits:
        layers = [layer for layer in layers if layer not in choice.misfits]
        lighting = fit_lighting(layers, shape)
    depth = np.full(shape, -1, np.float32)
    patches = {}
    for layer, share in choice.shares.items():
        np.maximum(depth[layer.box], layer.depth, out=depth[layer.box], where=share > 0.2)
        patches[layer.view.index] = Patch(layer, share[..., None] * lighting.gain(layer))
    return Plan(field, {layer.view.index: layer.pose for layer in layers}, patches, depth)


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

    def add(self, frame: Frame) -> None:
        if frame.index not in self.plan.poses:
            return
        to_view = _to_view(frame.pixels.shape, self.plan.field)
        self.transforms[frame.index] = self.from_coarse @ self.plan.poses[frame.index] @ to_view
        if patch := self.plan.patches.get(frame.index):
            rows, columns = patch.layer.box
            from_box = self.from_coarse @ shift((columns.start, rows.start))
            for tile, to_tile in self._tiles(patch.factor, from_box):
                size = tile.shape[1::-1]
                pixels = cv2.warpAffine(
                    frame.pixels,
                    (to_tile @ self.transforms[frame.index])[:2],
                    size,
                    flags=cv2.INTER_CUBIC,
                    borderMode=cv2.BORDER_REPLICATE,
                )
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
