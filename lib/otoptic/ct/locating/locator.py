"""The built-in locator: a drawn temporal bone, matched to the scan from coarse to fine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from otoptic.ct.ears import Ear, one_head
from otoptic.ct.locating import search
from otoptic.ct.locating.anatomy import LANDMARKS_MM
from otoptic.ct.locating.grid import Grid, bone_grid
from otoptic.ct.locating.pose import Match, Pose, fit
from otoptic.ct.locating.template import CENTER_MM, LABYRINTH, PYRAMID, Level, Template, template
from otoptic.ct.scan import Scan
from otoptic.errors import InputError
from otoptic.regions import SIDES

MIN_CONFIDENCE = 0.5

_CANDIDATES = 8  # for each side
_SURE = 0.98  # a confidence at which the search stops
_THICK_MM = 4.0
_BEYOND_DOUBT = 0.84  # a score that no other bone, and no ear seen upside down, has come near
_CUBE = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class _Found:
    pose: Pose
    score: float

    @property
    def confidence(self) -> float:
        """Platt scaling of the score, between ears and the best other bone (see docs/ct.md)."""
        return 1 / (1 + math.exp(-39 * (self.score - 0.725)))


def find_ears(scan: Scan) -> dict[str, Ear]:
    """The ears that a scan shows, by side: both, one or none.

    The side is the handedness of the bone that was matched, never its place in the picture.
    """
    grid = bone_grid(scan, PYRAMID.spacing_mm)
    found = _search(scan, grid, search.PITCHES_DEG)
    if not found:  # a rare pose needs more evidence: a tooth on its side can pass for a poor ear
        steep = _search(scan, grid, search.STEEP_PITCHES_DEG)
        found = steep if any(match.confidence > 0.9 for match in steep) else []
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
            if match.confidence > _SURE:
                break
    return max(tried, key=lambda match: match.score, default=None)


def _refined(scan: Scan, grid: Grid, pose: Pose) -> _Found | None:
    slice_mm = scan.slice_mm(pose.center_mm)
    pyramid = fit(grid, _template(PYRAMID, pose, slice_mm * scan.normal), pose, steps=12)
    if pyramid.correlation < 0.68 or not _plausible(pyramid.pose):
        return None
    close = bone_grid(scan, LABYRINTH.spacing_mm, pyramid.pose.center_mm + 17 * _CUBE)
    found = _with_labyrinth(close, pyramid, slice_mm * scan.normal)
    # Thick slices that were resampled to thin ones are blurrier than their header says.
    if found and 0.2 < found.confidence < _SURE and slice_mm < _THICK_MM:
        blurrier = _with_labyrinth(close, pyramid, _THICK_MM * scan.normal)
        return blurrier if blurrier and blurrier.score > found.score else found
    return found


def _with_labyrinth(grid: Grid, pyramid: Match, smear_mm: np.ndarray) -> _Found | None:
    labyrinth = fit(grid, _template(LABYRINTH, pyramid.pose, smear_mm), pyramid.pose, steps=15)
    # Many a wedge of bone has the pyramid's outline. Only an ear has the canals inside.
    score = (pyramid.correlation + labyrinth.inner_correlation) / 2
    return _Found(labyrinth.pose, score) if _plausible(labyrinth.pose) else None


def _plausible(pose: Pose) -> bool:
    """A head may nod any amount, but the line between its ears stays roughly across the table."""
    return 0.62 < pose.size < 1.3 and abs(pose.matrix[0, 0]) / pose.size > math.cos(
        math.radians(55)
    )


def _template(level: Level, pose: Pose, smear_mm: np.ndarray) -> Template:
    """The template, blurred along the vector that crosses one of the scan's slices."""
    return template(level, tuple((np.abs(smear_mm @ pose.matrix) / pose.size**2).round()))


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
