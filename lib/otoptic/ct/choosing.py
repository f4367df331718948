"""Which of an export's series shows each ear best, judged from the pixels at that ear."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from otoptic.ct.crop import Box, resample, sample
from otoptic.ct.ears import Ear
from otoptic.ct.locating.grid import Grid, blurred
from otoptic.ct.reading.scans import Offer
from otoptic.ct.scan import AIR_HU, Scan
from otoptic.errors import InputError, OnError, Source

log = logging.getLogger(__name__)

COARSER = 1.3  # a series with voxels this much larger may still be sharper: slices twice as thick
SHARPER = 1.03  # by which a series must beat one that its header ranks higher; noise adds less
DERIVED_SHARE = 0.93  # a reformat that is hardly sharper is not worth its second interpolation
WHOLE = 0.98  # of the default region, for a series to be said to hold it

_PATCH = Box((56, 56, 56), (0.3, 0.3, 0.3))  # the labyrinth and the middle ear
_OUTLINE = Box((30, 30, 16), (2.15, 2.15, 1.4))  # the default region, coarsely
_EDGE_MM = 0.45  # the smoothing that tells an edge from noise
_METAL_HU = 3000


@dataclass(frozen=True)
class Choice:
    offer: Offer
    scan: Scan
    ears: dict[str, Ear]  # all that the scan shows
    errors: list[InputError]  # about its damaged slices


@dataclass
class Choices:
    by_side: dict[str, Choice] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)  # the sides found in any series, wanted or not
    # The first series, and the first with no ear: where to look for one that was not found.
    fallbacks: list[Choice] = field(default_factory=list)


def choose(
    offers: Sequence[Offer],
    sides: Sequence[str],
    locate: Callable[[Scan], dict[str, Ear]],
    source: Source,
    on_error: OnError,
) -> Choices:
    """Try the series, the finest first, until none is left that could show an ear better."""
    choices, failed = Choices(), {}
    quality = dict.fromkeys(sides, -1.0)
    limit_mm = dict.fromkeys(sides, math.inf)
    for offer in offers:
        if not (open_sides := [side for side in sides if offer.voxel_mm <= limit_mm[side]]):
            break
        errors: list[InputError] = []
        try:
            scan = offer.load(errors.append)
            choice = Choice(offer, scan, locate(scan), errors)
        except InputError as error:
            failed[offer] = error
            continue
        choices.seen |= set(choice.ears)
        if not choices.fallbacks or (not choice.ears and choices.fallbacks[-1].ears):
            choices.fallbacks.append(choice)
        for side in set(open_sides) & set(choice.ears):
            center_mm = choice.ears[side].center_mm
            held = 1 - resample(scan, _OUTLINE.affine(center_mm), _OUTLINE.size)[1]
            found = held * sharpness(scan, center_mm) if len(offers) > 1 else 1
            if offer.derived:
                found *= DERIVED_SHARE
            log.debug("series %s, %s ear: quality %.3f", offer.series, side, found)
            if found > SHARPER * quality[side]:
                choices.by_side[side], quality[side] = choice, found
            if held >= WHOLE and not offer.derived:
                limit_mm[side] = min(limit_mm[side], COARSER * offer.voxel_mm)
    if offers[0] in failed and not choices.by_side:
        raise failed[offers[0]]
    _report(choices, offers, failed, source, on_error)
    return choices


def _report(
    choices: Choices,
    offers: Sequence[Offer],
    failed: dict[Offer, InputError],
    source: Source,
    on_error: OnError,
) -> None:
    """Name the series that are used, their damage, and any finer one that could not be read."""
    used = {one.offer: one for one in choices.by_side.values() or choices.fallbacks[:1]}
    for offer, error in failed.items():
        if offers.index(offer) < max(map(offers.index, used)):
            cause = f"series {offer.series} cannot be used: {error.cause}"
            if offer.derived:  # it may be a map of something other than density
                log.warning("%s: %s", source, cause)
            else:
                on_error(InputError(cause, source))
    for offer in sorted(used, key=offers.index):
        sides = [side for side, one in choices.by_side.items() if one.offer is offer]
        ear = f" for the {sides[0]} ear" if len(used) > 1 else ""
        if offer.summary:
            log.info("%s: using %s (see --list)%s", source, offer.summary, ear)
        if offer.warning:
            log.warning("%s: %s", source, offer.warning)
        for error in used[offer].errors:
            on_error(error)


def sharpness(scan: Scan, center_mm: np.ndarray) -> float:
    """How steep the edges around a point are for their height, per millimetre.

    It is the geometric mean over three directions, so thick slices and a soft kernel both lower
    it, in whatever plane. A slope counts only as far as the smoothed picture shares it, and noise
    therefore adds little.
    """
    voxels, on_scan = sample(scan, _PATCH.affine(center_mm), _PATCH.size)
    hu = voxels.clip(AIR_HU, _METAL_HU).astype(np.float32)
    step_mm = _PATCH.spacing_mm[0]

    def smoothed(values: np.ndarray) -> np.ndarray:
        return blurred(Grid(values, np.eye(3), center_mm, step_mm), (_EDGE_MM,) * 3).values

    clear = smoothed(on_scan.astype(np.float32)) > 0.999  # the scan's own end is no edge
    if not clear.any():
        return 0
    smooth = smoothed(hu)
    slopes, edges = (np.array(np.gradient(values, step_mm))[:, clear] for values in (hu, smooth))
    tensor = slopes @ edges.T / clear.sum() / (smooth[clear].var() + 1)
    return float(abs(np.linalg.det(tensor)) ** (1 / 6))
