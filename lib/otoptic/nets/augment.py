"""Training augmentation: drawing a random view, and applying it on the host.

A view is a short vector of numbers, so the same draw can be applied by OpenCV here or on a GPU by
`augment_device`, and can be drawn again from its seed instead of being stored.
"""

from typing import Annotated

import cv2
import msgspec
import numpy as np

AFFINE = slice(0, 6)  # 2x3, from an output pixel (x, y, 1) to its place in the input
BLUR = slice(6, 11)  # one separable 5-tap kernel
COLOUR = slice(11, 20)  # 3x3, applied to RGB
CONTRAST = 20
FLIP_DEPTH = 21
VIEW_LENGTH = 22

_NO_BLUR = np.array([0.0, 0.0, 1.0, 0.0, 0.0])
# NTSC: brightness, then two chroma axes. Saturation scales the chroma plane and hue turns it.
_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_YIQ_TO_RGB = np.linalg.inv(_RGB_TO_YIQ)

Angle = Annotated[float, msgspec.Meta(ge=-360, le=360)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=100)]


class AugmentSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The random changes made to training inputs. Volumes turn and shift in the axial plane."""

    rotations_deg: tuple[Angle, ...] = ()  # one of these,
    max_rotation_deg: Annotated[float, msgspec.Meta(ge=0, le=180)] = 0.0  # plus up to this
    scales: tuple[Positive, ...] = ()
    max_shift: Share = 0.0  # of the side
    flip_left_right: bool = False
    flip_up_down: bool = False
    flip_depth: bool = False
    blur_sigma_px: tuple[Positive, Positive] | None = None
    jitter: Share = 0.0  # brightness, contrast and saturation, each by up to this share
    max_hue_turns: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.0


NO_AUGMENTATION = AugmentSpec()


def draw_view(
    spec: AugmentSpec, shape: tuple[int, ...], rng: np.random.Generator, mirrored: bool = False
) -> np.ndarray:
    """One random view of an input of `shape`; `mirrored` adds a left-right flip to the draw."""
    view = np.empty(VIEW_LENGTH, np.float32)
    view[AFFINE] = _draw_affine(spec, shape, rng, mirrored).ravel()
    view[BLUR] = _draw_blur(spec, rng)
    view[COLOUR] = _draw_colour(spec, rng).ravel()
    view[CONTRAST] = 1 + spec.jitter * rng.uniform(-1, 1)
    view[FLIP_DEPTH] = spec.flip_depth and rng.random() < 0.5
    return view


def apply_view(pixels: np.ndarray, view: np.ndarray) -> np.ndarray:
    """A view of a uint8 photograph (H, W, 3) or a float32 volume (X, Y, Z, 1). The fill is 0."""
    if pixels.ndim == 3:
        return _warp(_blur(_recolour(pixels, view), view), view)
    planes = pixels[:, :, ::-1, 0] if view[FLIP_DEPTH] else pixels[..., 0]
    # OpenCV's fast paths take at most four channels.
    slabs = (planes[:, :, z : z + 4] for z in range(0, planes.shape[2], 4))
    return np.dstack([_warp(_blur(slab, view), view) for slab in slabs])[..., None]


def _turn(angle_rad: float) -> np.ndarray:
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return np.array([[cos, -sin], [sin, cos]])


def _draw_affine(
    spec: AugmentSpec, shape: tuple[int, ...], rng: np.random.Generator, mirrored: bool
) -> np.ndarray:
    angle_deg = rng.choice(spec.rotations_deg or (0,)) + spec.max_rotation_deg * rng.uniform(-1, 1)
    flips = (rng.random(2) < 0.5) & (spec.flip_left_right, spec.flip_up_down)
    signs = np.where(flips ^ (mirrored, False), -1, 1)
    linear = signs[:, None] * _turn(np.radians(angle_deg)) / rng.choice(spec.scales or (1,))
    size_px = np.array([shape[1], shape[0]])
    centre_px = (size_px - 1) / 2
    shift_px = spec.max_shift * size_px * rng.uniform(-1, 1, 2)
    return np.column_stack([linear, centre_px - linear @ (centre_px + shift_px)])


def _draw_blur(spec: AugmentSpec, rng: np.random.Generator) -> np.ndarray:
    if spec.blur_sigma_px is None:
        return _NO_BLUR
    low_px, high_px = sorted(spec.blur_sigma_px)
    return cv2.getGaussianKernel(5, rng.uniform(low_px, high_px)).ravel()


def _draw_colour(spec: AugmentSpec, rng: np.random.Generator) -> np.ndarray:
    brightness, saturation = 1 + spec.jitter * rng.uniform(-1, 1, 2)
    in_yiq = np.eye(3)
    in_yiq[1:, 1:] = saturation * _turn(2 * np.pi * spec.max_hue_turns * rng.uniform(-1, 1))
    return brightness * _YIQ_TO_RGB @ in_yiq @ _RGB_TO_YIQ


def _recolour(photo: np.ndarray, view: np.ndarray) -> np.ndarray:
    colour, contrast = view[COLOUR].reshape(3, 3), view[CONTRAST]
    if contrast == 1 and np.allclose(colour, np.eye(3), atol=1e-6):
        return photo
    grey = (colour @ cv2.mean(photo)[:3]).mean()
    offset = np.full(3, (1 - contrast) * grey)
    return cv2.transform(photo, np.column_stack([contrast * colour, offset]))


def _blur(pixels: np.ndarray, view: np.ndarray) -> np.ndarray:
    if np.array_equal(view[BLUR], _NO_BLUR):
        return pixels
    return cv2.sepFilter2D(pixels, -1, view[BLUR], view[BLUR])


def _warp(pixels: np.ndarray, view: np.ndarray) -> np.ndarray:
    size_px = (pixels.shape[1], pixels.shape[0])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, view[AFFINE].reshape(2, 3), size_px, flags=flags)
