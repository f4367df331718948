"""The `focus` method: fine against coarse detail in the tissue, whatever the rim and lamp do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import BLACK_LEVEL, LOG_LEVELS, VIDEO_WHITE, Field
from otoptic.otoscopy.clips.masks import eroded, opened
from otoptic.otoscopy.scoring.glances import Glance, clipped_share
from otoptic.records import Record

_TILE_PX = 20
_KERNELS = (((7, 7), 0.8), ((15, 15), 2.0))  # the size and sigma of the fine and the coarse band
_BLANK_ENERGY = 1.5e-6  # coarse energy of a blank, compressed picture: less is not detail
_MAX_NOISE = 6  # what a grain of about 4 grey levels gives; more is texture all over the field
_DULLEST_WHITE = VIDEO_WHITE - 2
_GLARE_ABOVE_USUAL = 0.12
_MAX_GLARE = 0.6
_MAX_HIDDEN_SHARE = 0.7  # beyond it the clutter is the scene, as wax is
_HAIR_COST = 2.5  # times what a hair covers, as it also spoils what lies beside it
_DISTANCE_COSTS = ((0.84, 0.92, 1), (0.5, 0.15, 0))  # zooms, and what each is marked down by
_USUAL_CLIPPING = 0.25  # of the field: a near wall burns out red at any exposure
_LEAST_CREDIT = 0.5  # so that a sharp view of wax still outranks a blurred one


@dataclass(frozen=True, slots=True)
class Bands:
    """A frame's fine over coarse energy, in a form from which noise can be taken out later."""

    ratio: float
    per_noise: float  # how much of the ratio one unit of noise accounts for
    quiet: float  # the fine energy of its plainer tiles: noise, and perhaps some texture


@dataclass(frozen=True, slots=True)
class Measure:
    bands: Bands | None  # None if the frame shows nothing
    glare: float
    hidden: float = 0  # the share of the field that is lost to hairs, overexposure or the wall


def measure_focus(grey: np.ndarray, glance: Glance, field: Field) -> Measure:
    """Measure a frame at the working size, on the tissue between whatever lies in front of it."""
    grey, lit = grey[field.box], field.lit[field.box]
    if cv2.mean(grey, lit)[0] < BLACK_LEVEL:
        return Measure(None, 0)
    hairy_share = glance.share(glance.hairs)
    tissue = field.tissue(grey)
    if 0 < hairy_share < _MAX_HIDDEN_SHARE:
        unsure = glance.hairs | (1 - glance.inner)  # no hair is looked for at the edges
        tissue[cv2.resize(unsure, grey.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0] = 0
    bands = measure_bands(grey, tissue) or measure_bands(grey, field.tissue(grey))
    overexposed = max(0, clipped_share(glance, field) - _USUAL_CLIPPING)
    return Measure(bands, glare_of(grey, field), _HAIR_COST * hairy_share + overexposed)


def from_afar(measure: Measure, zoom: float) -> Measure:
    """Marked down for a view from farther back: all looks crisper there, and more of it is wall."""
    if not zoom < 1:  # or not known
        return measure
    return replace(measure, hidden=measure.hidden + float(np.interp(zoom, *_DISTANCE_COSTS)))


def glare_of(grey: np.ndarray, field: Field) -> float:
    """The share of the field in broad, flat patches of the camera's white, which may not be 255.

    A pale plaque or the cone of light has texture between its white pixels.
    """
    lit = field.lit[field.box]
    smooth = cv2.blur(grey, (9, 9))  # compression leaves ripples
    brightest = cv2.minMaxLoc(smooth, field.clear)[1]
    if brightest < _DULLEST_WHITE - 2:
        return 0
    white = max(_DULLEST_WHITE, brightest)
    is_white = (smooth >= white - 2) | field.overlay[field.box]  # a caption does not split a patch
    side_px = max(lit.shape) // 11
    if cv2.countNonZero(is_white & field.clear) < side_px**2 / 2:
        return 0
    burnt_out = opened(is_white, side_px) & field.clear
    return cv2.countNonZero(burnt_out) / max(1, cv2.countNonZero(field.clear))


def measure_bands(grey: np.ndarray, tissue: np.ndarray) -> Bands | None:
    """A mean over tiles, so that no single edge decides; blank tiles count little."""
    inside = eroded(tissue, 3).astype(np.float32)
    down, across = (_tiling(side) for side in grey.shape)
    area = down @ inside @ across.T
    counted = area > 0.5 * _TILE_PX**2
    log = cv2.LUT(grey, LOG_LEVELS)
    bands = (cv2.Laplacian(cv2.GaussianBlur(log, *kernel), -1) for kernel in _KERNELS)
    planes = (*(cv2.multiply(band, band, band) for band in bands), log)
    sums = (down @ cv2.multiply(plane, inside, plane) @ across.T for plane in planes)
    fine, coarse, level = (total[counted].astype(float) / area[counted] for total in sums)
    if not counted.any() or coarse.max() < 1e-10:
        return None
    weights = np.sqrt(coarse) / np.sqrt(coarse).sum() / (coarse + _BLANK_ENERGY)
    brightness = np.exp(2 * level)  # noise is even in grey levels, not in their logarithm
    quiet = np.sort(fine * brightness)[int(0.3 * len(fine))]
    return Bands(weights @ fine, weights @ (1 / brightness), quiet)


@lru_cache(maxsize=8)
def _tiling(side_px: int) -> np.ndarray:
    """A matrix that sums the pixels along one side into tiles."""
    count = 1 + side_px // _TILE_PX
    tile_of_pixel = np.arange(side_px) * count // side_px
    return (tile_of_pixel == np.arange(count)[:, None]).astype(np.float32)


def focus_of(measures: Sequence[Measure]) -> np.ndarray:
    """Each frame's ratio less the camera's noise, and marked down for what is hidden. NaN if blank.

    Noise is all fine detail, so without this a noisy view of nothing would rank highest. The
    plainest frames show how much of it there is.
    """
    quiet = [measure.bands.quiet for measure in measures if measure.bands]
    noise = min(np.quantile(quiet or [0], 0.2), _MAX_NOISE)
    focus = np.full(len(measures), np.nan)
    for position, measure in enumerate(measures):
        if measure.bands:
            ratio = measure.bands.ratio - noise * measure.bands.per_noise
            focus[position] = ratio - abs(ratio) * min(measure.hidden, 1 - _LEAST_CREDIT)
    return focus


def judge_focus(measures: Sequence[Measure], are_unrelated: bool = False) -> list[Record]:
    """Each frame's fields. `sharpness` is its rank among the usable frames, from 0 to 1."""
    focus = focus_of(measures).round(4)
    glare = np.array([measure.glare for measure in measures]).round(4)
    seen = ~np.isnan(focus)
    # A canal wall that is burnt out all through a clip is no reason to refuse all its frames.
    # Of pictures of different scenes, each is its own usual.
    usual = np.quantile(glare[seen], 0.1) if seen.any() and not are_unrelated else _MAX_GLARE
    usable = seen & (glare < min(usual + _GLARE_ABOVE_USUAL, _MAX_GLARE))
    ladder = np.sort(focus[usable])
    steps = np.searchsorted(ladder, focus, side="right") - 1  # equal frames share the top rank
    ranks = steps / (len(ladder) - 1) if len(ladder) > 1 else np.ones(len(steps))
    return [
        {
            "sharpness": round(float(ranks[n]), 4) if usable[n] else None,
            "glare": float(glare[n]),
            "usable": bool(usable[n]),
            "focus": float(focus[n]) if seen[n] else None,
        }
        for n in range(len(measures))
    ]
