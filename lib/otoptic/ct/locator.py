"""The built-in locator: a drawn temporal bone, matched to the scan from coarse to fine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from otoptic.ct import search
from otoptic.ct.anatomy import LANDMARKS_MM
from otoptic.ct.ears import Ear, one_head
from otoptic.ct.grid import Grid, bone_grid
from otoptic.ct.pose import Pose, fit
from otoptic.ct.scan import Scan
from otoptic.ct.template import CENTER_MM, LABYRINTH, PYRAMID, Level, Template, template
from otoptic.errors import InputError
from otoptic.regions import SIDES

MIN_CONFIDENCE = 0.5

_CANDIDATES = 8  # for each side
_SIZES = (0.62, 1.3)
_BEYOND_DOUBT = 0.86  # a score that no other bone, and no ear seen upside down, has come near
_CUBE = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class _Found:
    pose: Pose
    score: float

    @property
    def confidence(self) -> float:
        """Platt scaling of the score, between ears and the best other bone (see docs/ct.md)."""
        return 1 / (1 + math.exp(-30 * (self.score - 0.67)))


def find_ears(scan: Scan) -> dict[str, Ear]:
    """The ears that a scan shows, by side: both, one or none.

    The side is the handedness of the bone that was matched, never its place in the picture.
    """
    grid = bone_grid(scan, PYRAMID.spacing_mm)
    found = _search(scan, grid, search.PITCHES_DEG) or _search(scan, grid, search.STEEP_PITCHES_DEG)
    if found and max(match.score for match in found) < _BEYOND_DOUBT:
        _refuse_if_turned_over(scan, max(found, key=lambda match: match.score))
    return one_head([_ear(match) for match in found])


def _search(scan: Scan, grid: Grid, pitches_deg: tuple[int, ...]) -> list[_Found]:
    poses = search.candidates(grid.halved(), _CANDIDATES, pitches_deg)
    best = [_best(scan, grid, [pose for pose in poses if pose.side == side]) for side in SIDES]
    return [match for match in best if match and match.confidence >= MIN_CONFIDENCE]


def _best(scan: Scan, grid: Grid, poses: Sequence[Pose]) -> _Found | None:
    tried = []
    for pose in poses:
        if match := _refined(scan, grid, pose):
            tried.append(match)
            if match.confidence > 0.98:
                break
    return max(tried, key=lambda match: match.score, default=None)


def _refined(scan: Scan, grid: Grid, pose: Pose) -> _Found | None:
    pyramid = fit(grid, _template(PYRAMID, scan, pose), pose, steps=12)
    pose = pyramid.pose
    if pyramid.correlation < 0.68 or not _SIZES[0] < pose.size < _SIZES[1]:
        return None
    close = bone_grid(scan, LABYRINTH.spacing_mm, pose.center_mm + 17 * _CUBE)
    labyrinth = fit(close, _template(LABYRINTH, scan, pose), pose, steps=15)
    if not _SIZES[0] < labyrinth.pose.size < _SIZES[1]:
        return None
    # Many a wedge of bone has the pyramid's outline. Only an ear has the canals inside.
    return _Found(labyrinth.pose, (pyramid.correlation + 2 * labyrinth.inner_correlation) / 3)


def _template(level: Level, scan: Scan, pose: Pose) -> Template:
    """The template with the scan's own blur across its slices."""
    smear_mm = np.abs(scan.normal @ pose.matrix) / pose.size**2 * scan.slice_mm(pose.center_mm)
    return template(level, tuple(smear_mm.round()))


def _refuse_if_turned_over(scan: Scan, match: _Found) -> None:
    """A left labyrinth upside down resembles a right one, so a wrong header could swap sides."""
    near = bone_grid(scan, PYRAMID.spacing_mm, match.pose.center_mm + 27 * _CUBE)
    coarse = near.halved()
    for turn in ([-1, -1, 1], [-1, 1, -1], [1, -1, -1]):
        turned = replace(coarse, axes=coarse.axes * turn, origin_mm=coarse.origin_mm * turn)
        poses = [
            Pose(np.diag(turn) @ pose.matrix, pose.center_mm * turn)
            for pose in search.candidates(turned, 1, search.LEVEL_PITCHES_DEG)
        ]
        rival = _best(scan, near, [pose for pose in poses if pose.side != match.pose.side])
        if rival and rival.score > match.score:
            raise InputError(
                "the head lies upside down or back to front for its header, "
                "so left and right cannot be trusted"
            )


def _ear(match: _Found) -> Ear:
    landmarks = {name: match.pose.place(at - CENTER_MM) for name, at in LANDMARKS_MM.items()}
    return Ear(match.pose.side, landmarks, match.confidence)
