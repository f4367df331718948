"""Maps between pictures of a plane, as 3x3 matrices with perspective."""

import cv2
import numpy as np

_MAX_FORESHORTENING = 1.8  # the distance to a view's farthest corner over that to its nearest


def shift(offset: np.ndarray | tuple[float, float]) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], float)


def moved(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ transform[:, :2].T + transform[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def affine_at(transform: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The affine map that agrees with `transform` around a point."""
    target = moved(transform, point)
    distance = transform[2] @ (*point, 1)
    linear = (transform[:2, :2] - np.outer(target, transform[2, :2])) / distance
    affine = shift(target - linear @ point)
    affine[:2, :2] = linear
    return affine


def is_plausible(
    transform: np.ndarray, size: np.ndarray, max_zoom: float, max_stretch: float
) -> bool:
    """Whether a hand-held scope could do this to a view: no mirror, collapse or runaway."""
    if not np.isfinite(transform).all():
        return False
    distances = (size * [(0, 0), (0, 1), (1, 0), (1, 1)]) @ transform[2, :2] + transform[2, 2]
    if distances.min() <= 0 or distances.max() > _MAX_FORESHORTENING * distances.min():
        return False
    linear = affine_at(transform, size / 2)[:2, :2]
    most, least = np.linalg.svd(linear, compute_uv=False)
    is_in_bounds = 1 / max_zoom < least and most < min(max_zoom, max_stretch * least)
    return bool(is_in_bounds and np.linalg.det(linear) > 0)


def warped(
    image: np.ndarray, transform: np.ndarray, size: tuple[int, ...], flags: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """The image moved by `transform`, with its edge drawn out to fill `size`."""
    return cv2.warpPerspective(image, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
