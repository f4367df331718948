"""When an ear is not found: the likeliest place for it, and why that was not enough."""

from dataclasses import dataclass

import numpy as np

from otoptic.ct.ears import Ear
from otoptic.ct.locating import locator, search
from otoptic.ct.locating.grid import bone_grid
from otoptic.ct.locating.refining import EVEN_SCORE, refine
from otoptic.ct.locating.template import PYRAMID
from otoptic.ct.scan import Scan

_PLANES_BEYOND = 4  # of 1.5 mm: how far outside the scan a labyrinth's centre may lie
_MAX_SPECIMEN_LITRES = 20  # in more than this, trying every orientation is slow and to no purpose


@dataclass(frozen=True)
class Guess:
    ear: Ear
    likeness: float
    cause: str | None = None  # only if it is an ear, and something else is at fault


def best_guesses(scan: Scan, sides: list[str], specimen: bool) -> dict[str, Guess]:
    """For each side, the bone most like that ear, if there is any dense bone at all."""
    grid = bone_grid(scan, PYRAMID.spacing_mm)
    coarse = grid.lengthened(_PLANES_BEYOND).halved()
    if specimen:
        poses = search.candidates_any_way_up(coarse, locator.CANDIDATES)
    else:
        poses = search.candidates(coarse, locator.CANDIDATES, search.PITCHES_DEG)
    fits = [refine(scan, grid, pose, least=0) for pose in poses]
    guesses: dict[str, Guess] = {}
    for fit in sorted(filter(None, fits), key=lambda fit: -fit.likeness):
        side, ear = fit.pose.side, fit.ear()
        # The other side's ear is the best match that many a scan has, and the worst one to offer.
        apart_mm = (np.linalg.norm(one.ear.center_mm - ear.center_mm) for one in guesses.values())
        if side in guesses or min(apart_mm, default=np.inf) < search.SAME_BONE_MM:
            continue
        if specimen or locator.lies_as_in_a_head(fit.pose):
            is_cut = fit.likeness > EVEN_SCORE and fit.capsule.seen <= locator.WHOLE_CAPSULE
            cause = f"the scan ends at the {side} ear's horizontal canal" if is_cut else None
            guesses[side] = Guess(ear, fit.likeness, cause)
    litres = grid.values.size * grid.spacing_mm**3 / 1e6
    explained = any(guess.cause for guess in guesses.values())
    has_ear = any((one.ear.confidence or 0) >= locator.MIN_CONFIDENCE for one in guesses.values())
    if not (specimen or explained or has_ear) and litres < _MAX_SPECIMEN_LITRES:
        guesses |= _in_another_pose(scan)
    return {side: guesses[side] for side in sides if side in guesses}


def _in_another_pose(scan: Scan) -> dict[str, Guess]:
    cause = "a temporal bone lies otherwise than in a head; --specimen searches every pose"
    return {
        side: Guess(ear, 1, cause)
        for side, ear in locator.ears_if_any(scan, specimen=True).items()
        if (ear.confidence or 0) > locator.RARE_POSE_CONFIDENCE
    }
