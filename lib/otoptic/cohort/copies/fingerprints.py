"""What is kept of a photograph to find its copies: its fine texture, and keypoints on it.

Both are taken at even contrast, so that recolouring changes neither, and the faint vessels of a
fundus count as much as the rim of its field.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

THUMBNAIL_PX = 96  # the side of a square with the thumbnail's area
DECODED_PX = 128  # a JPEG decoded any smaller loses some of the thumbnail's texture
KEYPOINTS = 64

# SIFT describes 4 x 4 cells by 8 directions. In a mirror, the rows and directions run backwards.
MIRRORED_ORDER = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()

_OUTLINE_PX = 12
_FULL_CONTRAST = 127
_BLACK = 12  # of 255: the surround of a round field, and the corners of a turned copy
_FAINTEST = 0.002  # a relative contrast that JPEG does not keep, and that is amplified no further
_TEXTURE_SIGMAS_PX = 0.8, 2.0
_KEYPOINT_SIGMAS_PX = 0.3, 5.0
_LONGEST_ASPECT = 4
# Where the mean of this many textures keeps half the full contrast, the camera drew it.
_FEWEST_FOR_OVERLAY = 20


@dataclass(frozen=True)
class Fingerprint:
    texture: np.ndarray  # int8 (rows, columns); 0 where the picture is black
    outline: np.ndarray  # int8: coarse detail of the whole frame, stretched to a square
    colours: np.ndarray  # uint8: the picture on that square
    places: np.ndarray  # complex (KEYPOINTS,): x + iy in the texture
    arrows: np.ndarray  # complex: each keypoint's size and direction, or 0 if there is none
    descriptors: np.ndarray  # uint8 (KEYPOINTS, 128)


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """The picture in its own proportions, with the area of a square of `THUMBNAIL_PX`."""
    rows, columns = rgb.shape[:2]
    stretch = np.clip(columns / rows, 1 / _LONGEST_ASPECT, _LONGEST_ASPECT) ** 0.5
    size = round(THUMBNAIL_PX * stretch), round(THUMBNAIL_PX / stretch)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def fingerprint(small: np.ndarray) -> Fingerprint:
    """About 18 kB from a thumbnail."""
    light, lit = _light(small)
    coarse = _detail(light, lit, *_KEYPOINT_SIGMAS_PX)
    outline, colours = (
        cv2.resize(picture, (_OUTLINE_PX, _OUTLINE_PX), interpolation=cv2.INTER_AREA).ravel()
        for picture in (coarse, small)
    )
    keypoints = _keypoints(cv2.convertScaleAbs(coarse, beta=128))
    texture = _detail(light, lit, *_TEXTURE_SIGMAS_PX)
    return Fingerprint(texture.astype(np.int8), outline.astype(np.int8), colours, *keypoints)


def texture_of(small: np.ndarray) -> np.ndarray:
    """A thumbnail's `Fingerprint.texture`, without the cost of its keypoints."""
    return _detail(*_light(small), *_TEXTURE_SIGMAS_PX).astype(np.int8)


def _light(small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log brightness, and 1 wherever the picture is clear of black."""
    red, green, blue = cv2.split(small.astype(np.float32))
    lit = (np.maximum(np.maximum(red, green), blue) > _BLACK).astype(np.float32)
    return np.log((red + green + blue) / 3 + 10), cv2.erode(lit, np.ones((3, 3)))


def _detail(light: np.ndarray, lit: np.ndarray, fine_px: float, coarse_px: float) -> np.ndarray:
    """What lies between two blurs, over its own local strength. Black does not bleed into it."""

    def blurred(sigma_px: float) -> np.ndarray:
        weight = cv2.GaussianBlur(lit, (0, 0), sigma_px) + 1e-6
        return cv2.GaussianBlur(light * lit, (0, 0), sigma_px) / weight

    band = (blurred(fine_px) - blurred(coarse_px)) * lit
    strength = 2 * cv2.blur(np.abs(band), (11, 11)) + _FAINTEST
    return _FULL_CONTRAST * np.tanh(band / strength)


def _keypoints(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sift = cv2.SIFT.create(
        nfeatures=KEYPOINTS,
        nOctaveLayers=3,
        contrastThreshold=0.01,
        edgeThreshold=15,
        sigma=1.6,
        descriptorType=cv2.CV_8U,
        enable_precise_upscale=True,
    )
    points, found = sift.detectAndCompute(grey, None)
    places, arrows = np.zeros((2, KEYPOINTS), np.complex64)
    descriptors = np.zeros((KEYPOINTS, 128), np.uint8)
    if points := points[:KEYPOINTS]:  # ties can add a few
        x, y, size, angle_deg = np.array([(*p.pt, p.size, p.angle) for p in points]).T
        places[: len(points)] = x + 1j * y
        arrows[: len(points)] = size * np.exp(1j * np.radians(angle_deg))
        descriptors[: len(points)] = found[:KEYPOINTS]
    return places, arrows, descriptors


def unit_descriptors(descriptors: np.ndarray) -> np.ndarray:
    """Square roots of length 1, which match better than SIFT's own values. None stays 0."""
    roots = np.sqrt(descriptors, dtype=np.float32)
    roots /= np.sqrt(np.einsum("...d,...d->...", roots, roots))[..., None] + 1e-6
    return roots


def erase_overlays(prints: Sequence[Fingerprint]) -> None:
    """In place: forget what pictures of one size all share, such as a camera's text and frame."""
    by_shape = defaultdict(list)
    for each in prints:
        by_shape[each.texture.shape].append(each)
    for shape, members in by_shape.items():
        if len(members) < _FEWEST_FOR_OVERLAY:
            continue
        total = sum((each.texture for each in members), np.zeros(shape, np.int32))
        shared = np.abs(total) > len(members) * _FULL_CONTRAST / 2
        overlay = cv2.dilate(shared.astype(np.uint8), np.ones((5, 5))) > 0
        # If it is most of the frame, these are views of one subject.
        for each in members if 0 < overlay.mean() < 0.75 else ():
            each.texture[overlay] = 0
            on_it = overlay[each.places.imag.astype(int), each.places.real.astype(int)]
            each.arrows[on_it] = each.descriptors[on_it] = 0
