"""Finding the field of view: the part of the frame that shows tissue."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.clips.fixtures import edge_directions, find_ink, find_tip
from otoptic.otoscopy.clips.masks import Box, dilated, opened

LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 20)  # exposure becomes an offset
BLACK_LEVEL = 16
VIDEO_WHITE = 235  # a recorder that keeps video's levels in a file meant for 0 to 255 stops here

_RIM_SHARE = 0.035  # of the radius: the edge of the field stop, which dims and blurs the picture
_BLACK_SURROUND = 20
_INK_CONTRAST = 30  # grey levels from one pixel to its neighbours: print, hardly ever tissue
_RIPPLE = 5  # grey levels that compression adds to, or takes from, a burnt-out patch
_MIN_BURNT_PX = 12


@dataclass(frozen=True, eq=False)
class Field:
    """Masks of 0 and 1 at the frame's size."""

    lit: np.ndarray  # inside the rim
    overlay: np.ndarray  # whatever is sharp and never moves: text, an instrument, a steady glint
    text: np.ndarray  # the part of the overlay that is burned in, within the rim or beyond it
    tip: np.ndarray  # the part that is an instrument
    white: int = 255

    @cached_property
    def box(self) -> Box:
        left, top, width, height = cv2.boundingRect(self.lit)
        return slice(top, top + height), slice(left, left + width)

    @cached_property
    def clear(self) -> np.ndarray:
        """Where tissue is to be seen, within `box`."""
        return (self.lit & ~self.overlay)[self.box]

    @property
    def burnt_level(self) -> int:
        return self.white - _RIPPLE

    def tissue(self, grey: np.ndarray) -> np.ndarray:
        """Where a frame, cut to `box`, shows neither reflections, overlays nor blackness."""
        spoilt = (grey > self.burnt_level) | (grey < BLACK_LEVEL // 2)
        return self.clear & ~dilated(spoilt.view(np.uint8), 7)

    def serves_for(self, other: "Field") -> bool:
        """Whether measurements made in this field would stand in the other."""
        stray = self.lit & ~self.overlay & (other.overlay | ~dilated(other.lit, 4))
        area = int((other.lit & ~other.overlay).sum())
        shared = (self.lit & ~self.overlay & other.lit).sum()
        return bool(stray.sum() < 0.01 * area and shared > 0.8 * area)


class Survey:
    """Running sums over a clip's RGB frames, from which its field follows."""

    def __init__(self, frames: Iterable[np.ndarray] = ()) -> None:
        self.count = 0
        self.sums: np.ndarray
        self.edges: np.ndarray
        self.brightest: np.ndarray
        for rgb in frames:
            self.add(rgb)

    def add(self, rgb: np.ndarray) -> None:
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        smooth, edges = cv2.blur(grey, (5, 5)), edge_directions(rgb)
        if not self.count:
            self.sums = np.zeros((3, *grey.shape), np.float32)
            self.edges, self.brightest = np.zeros_like(edges), smooth
        # Green or yellow print may be no brighter than the tissue behind it.
        red, green, blue = cv2.split(cv2.absdiff(rgb, cv2.blur(rgb, (5, 5))))
        is_ink = cv2.max(cv2.max(red, green), blue) > _INK_CONTRAST
        planes = grey, cv2.absdiff(grey, smooth), is_ink.view(np.uint8), *edges
        for plane, total in zip(planes, [*self.sums, *self.edges], strict=True):
            cv2.accumulate(plane, total)
        self.brightest = cv2.max(self.brightest, smooth)
        self.count += 1

    def field(self) -> Field:
        brightness, detail, inked = self.sums / self.count
        whole = _lit_area(brightness, detail)
        depth = cv2.distanceTransform(whole, cv2.DIST_L2, 5)
        inner = (depth > 1 + _RIM_SHARE * np.sqrt(whole.sum() / np.pi)).view(np.uint8)
        lit = inner if inner.any() else whole
        marks, text = find_ink(inked, lit, rim=dilated(whole, 3) & ~lit)
        tip = find_tip(self.edges / self.count, lit, text)
        white = _white(self.brightest[(lit & ~marks) > 0])
        return Field(lit, marks | tip, text, tip, white)


def _white(brightest: np.ndarray) -> int:
    """The level at which the camera burns out, from the brightest that each pixel ever was."""
    reached = np.count_nonzero(brightest >= VIDEO_WHITE - _RIPPLE) >= _MIN_BURNT_PX
    passed = np.count_nonzero(brightest > VIDEO_WHITE + _RIPPLE) >= _MIN_BURNT_PX
    return VIDEO_WHITE if reached and not passed else 255


def _lit_area(brightness: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """A disc if the bright area's outline is round, else its hull, else the whole frame."""
    whole = np.ones(brightness.shape, np.uint8)
    corners = [
        np.median(brightness[rows, columns])
        for rows in (slice(8), slice(-8, None))
        for columns in (slice(8), slice(-8, None))
    ]
    surround = sorted(corners)[1] if min(corners) > _BLACK_SURROUND else min(corners)
    tissue = float(np.median(brightness[brightness >= brightness.mean(dtype=float) - 1e-3]))
    bright = brightness > surround + 0.25 * (tissue - surround)
    if surround > _BLACK_SURROUND:  # a lit speculum: what is darker, or has texture, may be wax
        bright |= (brightness < 0.75 * min(corners)) | (
            cv2.medianBlur(detail.astype(np.uint8), 15) > 1
        )
    bright = opened(bright.view(np.uint8), min(bright.shape) // 20)  # captions go
    outlines = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines or surround > 0.6 * tissue:
        return whole
    outline = max(outlines, key=cv2.contourArea)
    lit = cv2.fillConvexPoly(np.zeros_like(whole), cv2.convexHull(outline), 1)
    if circle := _circle_through(outline[:, 0].astype(float), lit.shape):
        rows, columns = np.ogrid[: lit.shape[0], : lit.shape[1]]
        disc = (np.hypot(columns - circle[0], rows - circle[1]) <= circle[2]).view(np.uint8)
        # Beyond a true rim there is at most a caption that touches it.
        if (bright & lit & ~disc).sum() < 0.05 * disc.sum():
            lit = disc
    if lit.all() or lit.mean() < 0.02:
        return whole
    is_blank = np.median(detail[lit == 0]) < 0.75 * np.median(detail[lit == 1])
    return lit if is_blank or surround <= _BLACK_SURROUND else whole  # a shadow is no surround


def _circle_through(points: np.ndarray, shape: tuple[int, ...]) -> tuple[float, ...] | None:
    """The centre and radius of a circle on which most of an outline lies, if any."""
    points = points[((points > 0) & (points < np.array(shape[::-1]) - 1)).all(axis=1)]
    if len(points) < 40:
        return None
    # x^2 + y^2 = 2 cx x + 2 cy y + (r^2 - cx^2 - cy^2) is linear in its three unknowns.
    terms, squares = np.c_[2 * points, np.ones(len(points))], (points**2).sum(axis=1)
    starts, strides = np.mgrid[0:1:0.05, 0.04:0.34:0.07].reshape(2, -1, 1)
    picks = ((starts + strides * np.arange(3)) % 1 * len(points)).astype(int)
    fits = (np.linalg.pinv(terms[picks]) @ squares[picks, None])[..., 0]
    radii = np.sqrt(np.abs(fits[:, 2] + (fits[:, :2] ** 2).sum(axis=1)))[:, None]
    distances = np.hypot(points[:, 0] - fits[:, :1], points[:, 1] - fits[:, 1:2])
    near = (np.abs(distances - radii) < 1 + 0.012 * radii) & (radii < 0.75 * max(shape))
    best = near[near.sum(axis=1).argmax()]
    if best.mean() < 0.5:
        return None
    x, y, rest = np.linalg.lstsq(terms[best], squares[best])[0]
    return x, y, np.sqrt(rest + x * x + y * y)
