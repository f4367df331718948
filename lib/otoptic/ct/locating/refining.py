"""From a coarse pose to a fitted ear, and the score that says whether it is one."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from otoptic.ct.ears import Ear
from otoptic.ct.locating.anatomy import LANDMARKS_MM
from otoptic.ct.locating.grid import Grid, bone_grid
from otoptic.ct.locating.pose import Correlation, Match, Pose, fit
from otoptic.ct.locating.template import CENTER_MM, LABYRINTH, PYRAMID, Level, Template, template
from otoptic.ct.scan import Scan

# Platt's curve between ears and the best other bone; docs/validation.md says which.
EVEN_SCORE = 0.725  # where the confidence is one half
SCORE_STEEPNESS = 39

MIN_PYRAMID = 0.68  # a correlation under which the labyrinth is not looked for
SIZES = (0.62, 1.3)  # of the drawing; a newborn's labyrinth is full size, but not its pyramid
SURE = 0.98  # a confidence that nothing more need be tried for
HOPELESS = 0.2  # and one that more blur cannot save
THICK_MM = 4.0  # the slices that a blurry scan is taken to have been made from

_LABYRINTH_REACH_MM = 17
CUBE = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class Fit:
    pose: Pose
    pyramid: Correlation
    capsule: Correlation

    @property
    def score(self) -> float:
        """Many a wedge of bone has the pyramid's outline. Only an ear has the canals inside."""
        return (self.pyramid.evidence + self.capsule.evidence) / 2

    @property
    def likeness(self) -> float:
        """The score over what the scan shows, however little that is."""
        return (self.pyramid.value + self.capsule.value) / 2

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-SCORE_STEEPNESS * (self.score - EVEN_SCORE)))

    def ear(self) -> Ear:
        landmarks = {name: self.pose.place(at - CENTER_MM) for name, at in LANDMARKS_MM.items()}
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = self.pose.matrix, self.pose.place(-CENTER_MM)
        return Ear(self.pose.side, landmarks, self.confidence, affine)


def refine(scan: Scan, grid: Grid, pose: Pose, least: float = MIN_PYRAMID) -> Fit | None:
    """Fit the pyramid in `grid`; then, if it correlates by at `least` so much, the labyrinth."""
    slice_mm = scan.slice_mm(pose.center_mm)
    pyramid = fit(grid, _template(PYRAMID, pose, slice_mm * scan.normal), pose, steps=12)
    if pyramid.whole.evidence < least or not _of_an_ears_size(pyramid.pose):
        return None
    around_mm = pyramid.pose.center_mm + _LABYRINTH_REACH_MM * CUBE
    close = bone_grid(scan, LABYRINTH.spacing_mm, around_mm)
    found = _with_labyrinth(close, pyramid, slice_mm * scan.normal)
    # Thick slices that were resampled to thin ones are blurrier than their header says.
    if found and HOPELESS < found.confidence < SURE and slice_mm < THICK_MM:
        blurrier = _with_labyrinth(close, pyramid, THICK_MM * scan.normal)
        return blurrier if blurrier and blurrier.score > found.score else found
    return found


def _with_labyrinth(grid: Grid, pyramid: Match, smear_mm: np.ndarray) -> Fit | None:
    labyrinth = fit(grid, _template(LABYRINTH, pyramid.pose, smear_mm), pyramid.pose, steps=15)
    if not _of_an_ears_size(labyrinth.pose):
        return None
    return Fit(labyrinth.pose, pyramid.whole, labyrinth.inner)


def _of_an_ears_size(pose: Pose) -> bool:
    return SIZES[0] < pose.size < SIZES[1]


def _template(level: Level, pose: Pose, smear_mm: np.ndarray) -> Template:
    """The template, blurred along the vector that crosses one of the scan's slices."""
    return template(level, tuple((np.abs(smear_mm @ pose.matrix) / pose.size**2).round()))
