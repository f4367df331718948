"""Aligning one view with another, and refusing when the tissue does not bear it out."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.scoring.likeness import matched_points
from otoptic.otoscopy.stitching.geometry import affine_at, is_plausible, moved
from otoptic.otoscopy.stitching.views import COARSE, FROM_COARSE, WINDOW_PX, View

_MIN_POINTS = 10
_MIN_AGREEING_SHARE = 0.45
_MIN_CORRELATION = 0.4
_MIN_WHOLE_CORRELATION = 0.5
_TOLERANCE_PX = 1.5
_MAX_ZOOM = 1.8
_MAX_STRETCH = 1.35
_MIN_POINTS_FOR_PERSPECTIVE = 20
_ROUGH_EVIDENCE = 12
_CLOSE_PX = 0.5
_ASKEW_PX = 2.5
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_COUNT_OR_CHANGE = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS


@dataclass(frozen=True, eq=False)
class Link:
    a: View
    b: View
    a_to_b: np.ndarray  # 3x3
    starts: np.ndarray  # the places in `a` that were followed
    ends: np.ndarray  # and where each was found in `b`
    error_px: float  # of those that bear the map out
    is_rough: bool = False  # fitted as a whole, so that its places only restate the map

    @property
    def evidence(self) -> int:
        """How many independent places it is worth."""
        return _ROUGH_EVIDENCE if self.is_rough else len(self.starts)

    @cached_property
    def misses(self) -> np.ndarray:
        """How far, along x and y, each place was found from where the map puts it."""
        return self.ends - moved(self.a_to_b, self.starts)


def search(a: View, b: View, thorough: bool = True) -> Link | None:
    """Match two views with no idea of where they lie, trying the cheapest ways first."""
    link = _by_patches(a, b, np.eye(3)) or match(a, b, _best_shift(a, b))
    if not link and thorough and (guess := _by_features(a, b)) is not None:
        return match(a, b, guess)
    return link


def match(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Refine a guess at the map from `a` to `b`."""
    if not is_plausible(guess, a.size, _MAX_ZOOM, _MAX_STRETCH):
        return None
    if link := _by_patches(a, b, guess):
        return link
    rough = _as_a_whole(a, b, guess)
    return rough and (_follow(a, b, rough.a_to_b, levels=0) or rough)


def _best_shift(a: View, b: View) -> np.ndarray:
    """The peak of the cross-correlation."""
    side = cv2.getOptimalDFTSize(3 * max(a.coarse[0].shape) // 2)
    first, second = (np.fft.rfft2(np.multiply(*view.coarse), (side, side)) for view in (a, b))
    surface = np.fft.fftshift(np.fft.irfft2(second * first.conj(), (side, side)))
    y, x = COARSE * (np.array(divmod(surface.argmax(), side)) - side // 2)
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def _by_features(a: View, b: View) -> np.ndarray | None:
    starts, ends = matched_points(a.features, b.features)
    if len(starts) < 4:
        return None
    found, agree = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=4)
    return None if found is None or agree.sum() < 4 else np.vstack([found, (0, 0, 1)])


def _by_patches(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Follow small patches and fit the motion that most share: exact, and blind to strays."""
    link = _follow(a, b, guess, levels=2)
    if link:
        corrections = moved(link.a_to_b, link.starts) - moved(guess, link.starts)
        if corrections.std(axis=0).max() > _ASKEW_PX:
            link = _follow(a, b, link.a_to_b, levels=1)
    return link if link and _correlation(link) > _MIN_CORRELATION else None


def _as_a_whole(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Maximise the correlation, for noisy views whose few vessels no small patch can pin down."""
    coarse_guess = np.linalg.inv(FROM_COARSE) @ guess @ FROM_COARSE
    start = affine_at(coarse_guess, a.size / (2 * COARSE))
    tilt = np.linalg.inv(start) @ coarse_guess  # kept as it is guessed
    first, first_mask = (cv2.warpPerspective(m, tilt, m.shape[::-1]) for m in a.coarse)
    second, second_mask = b.coarse
    stop = (_COUNT_OR_CHANGE, 20, 2e-4)
    try:
        correlation, fit = cv2.findTransformECCWithMask(
            first,
            second,
            first_mask,
            second_mask,
            start[:2].astype(np.float32),
            cv2.MOTION_AFFINE,
            stop,
            1,
        )
    except cv2.error:  # its way to say that the views are unrelated
        return None
    a_to_b = FROM_COARSE @ np.vstack([fit, (0, 0, 1)]) @ tilt @ np.linalg.inv(FROM_COARSE)
    if not is_plausible(a_to_b, a.size, _MAX_ZOOM, _MAX_STRETCH):
        return None
    points = a.points[_on_tissue(b, moved(a_to_b, a.points))]
    # A small overlap correlates by chance more easily.
    needed = _MIN_WHOLE_CORRELATION + 0.5 * max(0, 0.75 - len(points) / len(a.points))
    if correlation > needed and len(points) >= max(_MIN_POINTS, 0.3 * len(a.points)):
        return Link(a, b, a_to_b, points, moved(a_to_b, points), _TOLERANCE_PX, is_rough=True)
    return None


def _on_tissue(view: View, points: np.ndarray) -> np.ndarray:
    """Points beyond the frame are clipped to its border, which is never interior."""
    x, y = np.clip(points, 0, view.size - 1).astype(int).T
    return view.interior[y, x] > 0


def _follow(a: View, b: View, guess: np.ndarray, levels: int) -> Link | None:
    starts = a.points[_on_tissue(b, moved(guess, a.points))]
    if len(starts) < _MIN_POINTS:
        return None
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        a.texture,
        cv2.warpPerspective(b.texture, guess, tuple(a.size), flags=_BACKWARDS, borderValue=128),
        starts,
        starts.copy(),
        winSize=(WINDOW_PX - 1, WINDOW_PX - 1),  # a multiple of 8 is vectorised
        maxLevel=levels,
        criteria=(_COUNT_OR_CHANGE, 12, 0.02),
    )
    ends = moved(guess, ends)
    kept = (found.ravel() > 0) & _on_tissue(b, ends)
    starts, ends = starts[kept], ends[kept].astype(np.float32)
    if len(starts) < _MIN_POINTS:
        return None
    a_to_b = _shared_motion(starts, ends, a.size)
    if a_to_b is None:
        return None
    misses_px = _misses_px(a_to_b, starts, ends)
    agree = misses_px < _TOLERANCE_PX
    if agree.sum() < max(_MIN_POINTS, _MIN_AGREEING_SHARE * len(starts)):
        return None
    error_px = float(np.sqrt((misses_px[agree] ** 2).mean()))
    return Link(a, b, a_to_b, starts, ends, error_px)


def _shared_motion(starts: np.ndarray, ends: np.ndarray, size: np.ndarray) -> np.ndarray | None:
    """The motion of the plane that most points lie on: the drum, and not the wall or a hair.

    Perspective is allowed only where it fits clearly better, as it runs wild on a few points.
    """
    affine, _ = cv2.estimateAffine2D(
        starts, ends, ransacReprojThreshold=_TOLERANCE_PX, maxIters=200
    )
    if affine is None:
        return None
    best = np.vstack([affine, (0, 0, 1)])
    close = np.count_nonzero(_misses_px(best, starts, ends) < _CLOSE_PX)
    if len(starts) >= _MIN_POINTS_FOR_PERSPECTIVE and close < 0.8 * len(starts):
        tilted = cv2.findHomography(starts, ends, cv2.RANSAC, 2 * _CLOSE_PX, maxIters=100)[0]
        if tilted is not None and is_plausible(tilted, size, _MAX_ZOOM, _MAX_STRETCH):
            closer = np.count_nonzero(_misses_px(tilted, starts, ends) < _CLOSE_PX)
            if closer > close + 0.15 * len(starts):
                best = tilted
    return best if is_plausible(best, size, _MAX_ZOOM, _MAX_STRETCH) else None


def _misses_px(a_to_b: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.hypot(*(moved(a_to_b, starts) - ends).T)


def _correlation(link: Link) -> float:
    """Of the two textures, where both show tissue."""
    from_coarse, size = link.a_to_b @ FROM_COARSE, tuple(-(-link.a.size // COARSE))
    texture, interior = (
        cv2.warpPerspective(image, from_coarse, size, flags=_BACKWARDS)
        for image in (link.b.texture, link.b.interior)
    )
    both = (link.a.interior[::COARSE, ::COARSE] & interior) > 0
    first, second = (
        t[both] - np.float32(128) for t in (link.a.texture[::COARSE, ::COARSE], texture)
    )
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1))
