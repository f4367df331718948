"""The `focus` method: fine against coarse detail in the tissue, whatever the rim and lamp do."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import Field, dilated, opened
from otoptic.records import Record

LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 20)  # exposure becomes an offset

_TILE_PX = 20
_BLANK_ENERGY = 1.5e-6  # coarse energy of a blank, compressed picture: less is not detail
_MAX_NOISE = 6  # what a grain of about 4 grey levels gives; more is texture all over the field
_BLACK_LEVEL = 16
_DULLEST_WHITE = 245
_GLARE_ABOVE_USUAL = 0.12
_MAX_GLARE = 0.6


@dataclass(frozen=True)
class Bands:
    """A frame's fine over coarse energy, in a form from which noise can be taken out later."""

    ratio: float
    per_noise: float  # how much of the ratio one unit of noise accounts for
    quiet: float  # the fine energy of its plainer tiles: noise, and perhaps some texture


@dataclass(frozen=True)
class Measure:
    bands: Bands | None  # None if the frame shows nothing
    glare: float


def tissue_mask(grey: np.ndarray, field: Field) -> np.ndarray:
    """Where a frame, cut to the field's box, shows neither reflections, overlays nor blackness."""
    spoilt = (grey > 250) | (grey < _BLACK_LEVEL // 2)
    return field.clear & ~dilated(spoilt.view(np.uint8), 7)


def measure_focus(grey: np.ndarray, field: Field) -> Measure:
    """Measure a frame at the working size."""
    grey, lit = grey[field.box], field.lit[field.box]
    is_dark = cv2.mean(grey, lit)[0] < _BLACK_LEVEL
    return Measure(None if is_dark else measure_bands(grey, field), _glare(grey, field))


def _glare(grey: np.ndarray, field: Field) -> float:
    """The share of the field in broad, flat patches of the camera's white, which may not be 255.

    A pale plaque or the cone of light has texture between its white pixels.
    """
    lit = field.lit[field.box]
    smooth = cv2.blur(grey, (9, 9))  # compression leaves ripples
    white = max(_DULLEST_WHITE, cv2.minMaxLoc(smooth, lit)[1])
    is_white = (smooth >= white - 2) | field.overlay[field.box]  # a caption does not split a patch
    burnt_out = opened(is_white, max(lit.shape) // 11) & field.clear
    return cv2.countNonZero(burnt_out) / max(1, cv2.countNonZero(field.clear))


def measure_bands(grey: np.ndarray, field: Field) -> Bands | None:
    """A mean over tiles, so that no single edge decides; blank tiles count little."""
    inside = cv2.erode(tissue_mask(grey, field), np.ones((7, 7)), borderValue=0).astype(np.float32)
    edges = [np.linspace(0, side, 2 + side // _TILE_PX).astype(int) for side in grey.shape]

    def sums(values: np.ndarray) -> np.ndarray:
        corners = cv2.integral(values, sdepth=cv2.CV_64F)[np.ix_(*edges)]
        return np.abs(np.diff(np.diff(corners, axis=0), axis=1))  # rounding may go below zero

    area = sums(inside)
    counted = area > 0.5 * _TILE_PX**2
    log = cv2.LUT(grey, LOG_LEVELS)
    bands = (cv2.Laplacian(cv2.GaussianBlur(log, (0, 0), sigma), -1) for sigma in (0.8, 2))
    planes = (*(band * band for band in bands), log)
    fine, coarse, level = (sums(plane * inside)[counted] / area[counted] for plane in planes)
    if not counted.any() or coarse.max() < 1e-10:
        return None
    weights = np.sqrt(coarse) / np.sqrt(coarse).sum() / (coarse + _BLANK_ENERGY)
    brightness = np.exp(2 * level)  # noise is even in grey levels, not in their logarithm
    return Bands(weights @ fine, weights @ (1 / brightness), np.quantile(fine * brightness, 0.3))


def focus_of(frames: Sequence[Bands | None]) -> np.ndarray:
    """Each frame's ratio less the camera's noise, which the plainest frames show. NaN if blank.

    Noise is all fine detail, so without this a noisy view of nothing would rank highest.
    """
    noise = min(np.quantile([bands.quiet for bands in frames if bands] or [0], 0.2), _MAX_NOISE)
    return np.array([b.ratio - noise * b.per_noise if b else np.nan for b in frames])


def judge_focus(measures: Sequence[Measure]) -> list[Record]:
    """Each frame's fields. `sharpness` is its rank among the usable frames, from 0 to 1."""
    focus = focus_of([measure.bands for measure in measures]).round(4)
    glare = np.array([measure.glare for measure in measures]).round(4)
    seen = ~np.isnan(focus)
    # A canal wall that is burnt out all through a clip is no reason to refuse all its frames.
    usual = np.quantile(glare[seen], 0.1) if seen.any() else 0
    usable = seen & (glare < min(usual + _GLARE_ABOVE_USUAL, _MAX_GLARE))
    ladder = np.sort(focus[usable])
    steps = np.searchsorted(ladder, focus, side="right") - 1  # equal frames share the top rank
    ranks = np.maximum(steps, 0) / (len(ladder) - 1) if len(ladder) > 1 else 1.0 * (steps == 0)
    columns = {
        "sharpness": (ranks * seen).round(4).tolist(),
        "glare": glare.tolist(),
        "usable": usable.tolist(),
        "focus": [None if np.isnan(value) else value for value in focus.tolist()],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
