"""The `focus` method: fine against coarse detail in the tissue, whatever the rim and lamp do."""

from collections.abc import Sequence

import cv2
import numpy as np

from otoptic.otoscopy.field import Field, dilated, opened
from otoptic.records import Record

LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 20)  # exposure becomes an offset

_TILE_PX = 20
_NOISE_ENERGY = 1.5e-6  # coarse energy of a blank, compressed picture: less is not detail
_BLACK_LEVEL = 16
_DULLEST_WHITE = 245
_GLARE_ABOVE_USUAL = 0.12
_MAX_GLARE = 0.6


def tissue_mask(grey: np.ndarray, field: Field) -> np.ndarray:
    """Where a frame, cut to the field's box, shows neither reflections, overlays nor blackness."""
    spoilt = (grey > 250) | (grey < _BLACK_LEVEL // 2)
    return field.clear & ~dilated(spoilt.view(np.uint8), 7)


def measure_focus(grey: np.ndarray, field: Field) -> Record:
    """`focus` of a frame at the working size, 0 if it shows nothing, and its share of `glare`."""
    grey = grey[field.box]
    lit = field.lit[field.box]
    glare = _glare(grey, lit)
    is_dark = cv2.mean(grey, lit)[0] < _BLACK_LEVEL
    focus = 0.0 if is_dark else band_ratio(grey, tissue_mask(grey, field))
    return {"focus": round(focus, 4), "glare": round(glare, 4)}


def _glare(grey: np.ndarray, lit: np.ndarray) -> float:
    """The share of the field in broad, flat patches of the camera's white, which may not be 255.

    A pale plaque or the cone of light has texture between its white pixels.
    """
    smooth = cv2.blur(grey, (9, 9))  # compression leaves ripples
    white = max(_DULLEST_WHITE, cv2.minMaxLoc(smooth, lit)[1])
    burnt_out = opened((smooth >= white - 2).view(np.uint8), max(lit.shape) // 11) & lit
    return cv2.countNonZero(burnt_out) / cv2.countNonZero(lit)


def band_ratio(grey: np.ndarray, mask: np.ndarray) -> float:
    """The geometric mean over tiles, so that no single edge decides; blank tiles count little."""
    inside = cv2.erode(mask, np.ones((7, 7), np.uint8), borderValue=0).astype(np.float32)
    edges = [np.linspace(0, side, 2 + side // _TILE_PX).astype(int) for side in grey.shape]

    def tiles(values: np.ndarray) -> np.ndarray:
        sums = cv2.integral(values, sdepth=cv2.CV_64F)[np.ix_(*edges)]
        return np.diff(np.diff(sums, axis=0), axis=1)

    area = tiles(inside)
    counted = area > 0.5 * _TILE_PX**2
    log = cv2.LUT(grey, LOG_LEVELS)
    bands = (cv2.Laplacian(cv2.GaussianBlur(log, (0, 0), sigma), -1) for sigma in (0.8, 2))
    fine, coarse = (tiles(band * band * inside)[counted] / area[counted] for band in bands)
    if not counted.any() or coarse.max() < 1e-10:
        return 0.0
    fine, coarse = np.abs(fine), np.abs(coarse)  # differences of sums may round below zero
    ratios = np.log((fine + 1e-9) / (coarse + _NOISE_ENERGY))
    return float(np.exp(np.average(ratios, weights=np.sqrt(coarse))))


def judge_focus(measures: Sequence[Record]) -> list[Record]:
    """`sharpness`, the rank among a clip's usable frames from 0 to 1, and `usable`."""
    focus, glare = (np.array([m[name] for m in measures]) for name in ("focus", "glare"))
    # A canal wall that is burnt out all through a clip is no reason to refuse all its frames.
    usual = np.quantile(glare[focus > 0], 0.1) if focus.any() else 0
    usable = (focus > 0) & (glare < min(usual + _GLARE_ABOVE_USUAL, _MAX_GLARE))
    ladder = np.sort(focus[usable])
    steps = np.searchsorted(ladder, focus, side="right") - 1  # equal frames share the top rank
    ranks = np.maximum(steps, 0) / (len(ladder) - 1) if len(ladder) > 1 else steps == 0
    return [
        {"sharpness": round(float(rank), 4), "usable": bool(is_usable)}
        for rank, is_usable in zip(ranks, usable, strict=True)
    ]
