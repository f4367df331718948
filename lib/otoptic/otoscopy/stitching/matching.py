"""Aligning one view with another, and refusing when the tissue does not bear it out."""

from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.otoscopy.stitching.views import COARSE, FROM_COARSE, WINDOW_PX, View

_MIN_POINTS = 10
_MIN_AGREEING_SHARE = 0.45
_MIN_CORRELATION = 0.4
_MIN_WHOLE_CORRELATION = 0.5
_TOLERANCE_PX = 1.5
_MAX_ZOOM = 1.8
_MAX_STRETCH = 1.25
_COUNT_OR_CHANGE = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS


@dataclass(frozen=True, eq=False)
class Link:
    a: View
    b: View
    a_to_b: np.ndarray  # 3x3, affine
    points: np.ndarray  # the places in `a` that bear it out
    error_px: float


def moved(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ transform[:2, :2].T + transform[:2, 2]


def is_plausible(transform: np.ndarray, max_zoom: float, max_stretch: float) -> bool:
    """Whether a hand-held scope could do this: no mirror, collapse or runaway."""
    if not np.isfinite(transform).all() or np.linalg.det(transform[:2, :2]) <= 0:
        return False
    most, least = np.linalg.svd(transform[:2, :2], compute_uv=False)
    return bool(1 / max_zoom < least and most < min(max_zoom, max_stretch * least))


def search(a: View, b: View, thorough: bool = True) -> Link | None:
    """Match two views with no idea of where they lie, trying the cheapest ways first."""
    link = _by_patches(a, b, np.eye(3)) or match(a, b, _best_shift(a, b))
    if not link and thorough and (guess := _by_features(a, b)) is not None:
        return match(a, b, guess)
    return link


def match(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Refine a guess at the map from `a` to `b`."""
    if not is_plausible(guess, _MAX_ZOOM, _MAX_STRETCH):
        return None
    return _by_patches(a, b, guess) or _as_a_whole(a, b, guess)


def _best_shift(a: View, b: View) -> np.ndarray:
    """The peak of the cross-correlation."""
    side = cv2.getOptimalDFTSize(3 * max(a.coarse[0].shape) // 2)
    first, second = (np.fft.rfft2(np.multiply(*view.coarse), (side, side)) for view in (a, b))
    surface = np.fft.fftshift(np.fft.irfft2(second * first.conj(), (side, side)))
    y, x = COARSE * (np.array(divmod(surface.argmax(), side)) - side // 2)
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def _by_features(a: View, b: View) -> np.ndarray | None:
    (a_points, a_keys), (b_points, b_keys) = a.features, b.features
    if a_keys is None or b_keys is None or len(b_keys) < 2:
        return None
    nearest = cv2.BFMatcher().knnMatch(a_keys, b_keys, 2)
    pairs = [best for best, second in nearest if best.distance < 0.85 * second.distance]
    if len(pairs) < 4:
        return None
    found, agree = cv2.estimateAffinePartial2D(
        a_points[[pair.queryIdx for pair in pairs]],
        b_points[[pair.trainIdx for pair in pairs]],
        ransacReprojThreshold=4,
    )
    return None if found is None or agree.sum() < 4 else np.vstack([found, (0, 0, 1)])


def _by_patches(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Follow small patches and fit the motion that most share: exact, and blind to strays."""
    link = _follow(a, b, guess, levels=2)
    if link and np.abs(link.a_to_b - guess)[:2, :2].max() > 0.03:  # the patches were askew
        link = _follow(a, b, link.a_to_b, levels=1)
    return link if link and _correlation(link) > _MIN_CORRELATION else None


def _as_a_whole(a: View, b: View, guess: np.ndarray) -> Link | None:
    """Maximise the correlation, for noisy views whose few vessels no small patch can pin down."""
    start = (np.linalg.inv(FROM_COARSE) @ guess @ FROM_COARSE)[:2].astype(np.float32)
    (first, first_mask), (second, second_mask) = a.coarse, b.coarse
    stop = (_COUNT_OR_CHANGE, 20, 2e-4)
    try:
        correlation, fit = cv2.findTransformECCWithMask(
            first, second, first_mask, second_mask, start, cv2.MOTION_AFFINE, stop, 1
        )
    except cv2.error:  # its way to say that the views are unrelated
        return None
    a_to_b = FROM_COARSE @ np.vstack([fit, (0, 0, 1)]) @ np.linalg.inv(FROM_COARSE)
    if not is_plausible(a_to_b, _MAX_ZOOM, _MAX_STRETCH):
        return None
    points = a.points[_on_tissue(b, moved(a_to_b, a.points))]
    # A small overlap correlates by chance more easily.
    needed = _MIN_WHOLE_CORRELATION + 0.5 * max(0, 0.75 - len(points) / len(a.points))
    enough = correlation > needed and len(points) >= max(_MIN_POINTS, 0.3 * len(a.points))
    return Link(a, b, a_to_b, points, _TOLERANCE_PX) if enough else None


def _seen_from(a: View, image: np.ndarray, a_to_b: np.ndarray, blank: int) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, a_to_b[:2], a.texture.shape[::-1], flags=flags, borderValue=blank)


def _on_tissue(view: View, points: np.ndarray) -> np.ndarray:
    """Points beyond the frame are clipped to its border, which is never interior."""
    x, y = np.clip(points, 0, np.array(view.interior.shape[::-1]) - 1).astype(int).T
    return view.interior[y, x] > 0


def _follow(a: View, b: View, guess: np.ndarray, levels: int) -> Link | None:
    starts = a.points[_on_tissue(b, moved(guess, a.points))]
    if len(starts) < _MIN_POINTS:
        return None
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        a.texture,
        _seen_from(a, b.texture, guess, 128),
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
    fit, agree = cv2.estimateAffine2D(
        starts, ends, ransacReprojThreshold=_TOLERANCE_PX, maxIters=200
    )
    if fit is None or agree.sum() < max(_MIN_POINTS, _MIN_AGREEING_SHARE * len(starts)):
        return None
    starts, ends = starts[agree.ravel() > 0], ends[agree.ravel() > 0]
    a_to_b = np.vstack([fit, (0, 0, 1)])
    error_px = float(np.sqrt(((moved(a_to_b, starts) - ends) ** 2).sum(axis=1).mean()))
    link = Link(a, b, a_to_b, starts, error_px)
    return link if is_plausible(a_to_b, _MAX_ZOOM, _MAX_STRETCH) else None


def _correlation(link: Link) -> float:
    """Of the two textures, where both show tissue."""
    both = (link.a.interior & _seen_from(link.a, link.b.interior, link.a_to_b, 0))[::3, ::3] > 0
    textures = link.a.texture, _seen_from(link.a, link.b.texture, link.a_to_b, 128)
    first, second = (t[::3, ::3][both].astype(np.float32) - 128 for t in textures)
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1))
