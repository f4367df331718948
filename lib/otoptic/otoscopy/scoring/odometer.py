"""How far the scope has advanced, from the zoom that builds up from frame to frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.otoscopy.scoring.glances import Glance

_GRID_PX = 15
_WINDOW_PX = 16
_TOLERANCE_PX = 2.0  # wide, since a canal's wall and hairs move against each other
_MIN_POINTS = 8
_MIN_AGREEING_SHARE = 0.3
_MIN_CORRELATION = 0.25
_MAX_ZOOM = 0.35  # as a logarithm, in one step
_NEW_ANCHOR_PX = 3.0
_LONGEST_ANCHOR = 30  # frames
_FLASH_FRAMES = 6
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)


@dataclass(frozen=True)
class Step:
    """The motion between two frames."""

    zoom: float  # as a logarithm: positive when the scope advances
    distance_px: float


class Odometer:
    """Follows each frame from the last that lay elsewhere, so that holding still adds no drift."""

    def __init__(self) -> None:
        self.zooms: list[float] = []  # since the frame before; NaN if that could not be followed
        self._anchor: Glance | None = None
        self._anchored_at = 0
        self._loose_end: tuple[Glance, int, int] | None = None  # an anchor, its place, the loss's

    def advance(self, glance: Glance) -> None:
        position = len(self.zooms)
        step = _step(self._anchor, glance) if self._anchor else None
        self.zooms.append(step.zoom - self._zoom_after(self._anchored_at) if step else np.nan)
        if step:
            self._tie_up(glance)
        elif self._anchor and not np.isnan(self.zooms[-2]):
            self._loose_end = self._anchor, self._anchored_at, position
        is_stale = position - self._anchored_at >= _LONGEST_ANCHOR
        if not step or is_stale or step.distance_px >= _NEW_ANCHOR_PX:
            self._anchor, self._anchored_at = glance, position

    def _zoom_after(self, position: int) -> float:
        return float(np.nansum(self.zooms[position + 1 :]))

    def _tie_up(self, glance: Glance) -> None:
        """After a flash or a jolt the old scene may come back, and then there was no cut."""
        if self._loose_end is None:
            return
        before, anchored_at, lost_at = self._loose_end
        if step := _step(before, glance):
            self.zooms[lost_at] = step.zoom - self._zoom_after(anchored_at)
        if step or len(self.zooms) - lost_at > _FLASH_FRAMES:
            self._loose_end = None


def _step(a: Glance, b: Glance) -> Step | None:
    if a.grey.shape != b.grey.shape:
        return None
    first = _GRID_PX // 2
    cells = np.argwhere(a.inner[first::_GRID_PX, first::_GRID_PX])
    starts = (first + _GRID_PX * cells[:, ::-1]).astype(np.float32)
    if len(starts) < _MIN_POINTS:
        return None
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        a.texture,
        b.texture,
        starts,
        starts.copy(),
        winSize=(_WINDOW_PX, _WINDOW_PX),
        maxLevel=2,
        criteria=_STOP,
    )
    starts, ends = starts[found.ravel() > 0], ends[found.ravel() > 0]
    if len(starts) < _MIN_POINTS:
        return None
    fit, agree = cv2.estimateAffinePartial2D(
        starts, ends, ransacReprojThreshold=_TOLERANCE_PX, maxIters=100, refineIters=3
    )
    if fit is None or agree.sum() < max(_MIN_POINTS, _MIN_AGREEING_SHARE * len(starts)):
        return None
    zoom = float(np.log(np.hypot(*fit[0, :2]) + 1e-9))
    if abs(zoom) > _MAX_ZOOM or _correlation(a, b, fit) < _MIN_CORRELATION:
        return None
    return Step(zoom, float(np.hypot(*(ends - starts)[agree.ravel() > 0].T).mean()))


def _correlation(a: Glance, b: Glance, a_to_b: np.ndarray) -> float:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    back = cv2.warpAffine(b.texture, a_to_b, a.grey.shape[::-1], flags=flags, borderValue=128)
    first, second = (t[::2, ::2].ravel() - np.float32(128) for t in (a.texture, back))
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1))
