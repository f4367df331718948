"""Whether frames from different moments show the same tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import LOG_LEVELS, Field
from otoptic.otoscopy.clips.masks import eroded

_MIN_MATCHES = 12  # unrelated ears share up to about 6 by chance
_CLEAR_RATIO = 0.85  # of the distances to the best match and to the next (Lowe 2004)
_MIN_SHIFT_PX = 2  # what has not moved at all may be dirt on the lens


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: np.ndarray
    descriptors: np.ndarray | None


def find_landmarks(rgb: np.ndarray, field: Field) -> Landmarks:
    grey = cv2.cvtColor(rgb[field.box], cv2.COLOR_RGB2GRAY)
    log = cv2.LUT(grey, LOG_LEVELS)
    band = cv2.GaussianBlur(log, (0, 0), 1.2) - cv2.blur(log, (31, 31))
    texture = cv2.add(band / (cv2.blur(np.abs(band), (41, 41)) + 0.004) * 30, 128, dtype=cv2.CV_8U)
    keys, descriptors = cv2.SIFT.create(800, contrastThreshold=0.02).detectAndCompute(
        texture, eroded(field.tissue(grey), 10)
    )
    return Landmarks(np.array([key.pt for key in keys], np.float32), descriptors)


def matched_points(a: Landmarks, b: Landmarks) -> tuple[np.ndarray, np.ndarray]:
    """The places, in each frame, of the landmarks that have one clear match in the other."""
    if a.descriptors is None or b.descriptors is None or len(b.points) < 2:
        return a.points[:0], b.points[:0]
    nearest = cv2.BFMatcher().knnMatch(a.descriptors, b.descriptors, 2)
    pairs = [best for best, second in nearest if best.distance < _CLEAR_RATIO * second.distance]
    return a.points[[p.queryIdx for p in pairs]], b.points[[p.trainIdx for p in pairs]]


def zoom_between(a: Landmarks, b: Landmarks) -> float | None:
    """The log zoom from one frame to the other, or None if they share too little."""
    starts, ends = matched_points(a, b)
    if len(starts) < _MIN_MATCHES:
        return None
    fit, agree = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=6)
    if fit is None:
        return None
    starts, ends = starts[agree.ravel() > 0], ends[agree.ravel() > 0]
    is_still = np.median(np.hypot(*(ends - starts).T)) < _MIN_SHIFT_PX
    needed = 4 * _MIN_MATCHES if is_still else _MIN_MATCHES
    places = min(len(np.unique(points // 8, axis=0)) for points in (starts, ends))
    return float(np.log(np.hypot(*fit[0, :2]))) if places >= needed else None
