"""Ears that were placed by hand or by a detector: checked against the bone, and given its pose."""

from dataclasses import replace

import numpy as np

from otoptic.ct.ears import Ear
from otoptic.ct.locating import locator, search
from otoptic.ct.locating.grid import bone_grid
from otoptic.ct.locating.refining import CUBE, EVEN_SCORE, refine
from otoptic.ct.locating.template import PYRAMID
from otoptic.ct.scan import Scan
from otoptic.errors import InputError

IN_AN_EAR_MM = 37  # from its horizontal canal; an adult's midline is at 38 to 44
AT_THE_CANAL_MM = 4  # a poor fit is believed only if it agrees this well with the given point

_AROUND_MM = 33


def with_poses(scan: Scan, ears: list[Ear], specimen: bool) -> list[Ear]:
    """The ears, each with a pose if a bone fits there. One in the other side's ear is an error."""
    found = list(locator.ears_if_any(scan, specimen).values())
    return [_with_pose(scan, ear, found) for ear in ears]


def _with_pose(scan: Scan, ear: Ear, found: list[Ear]) -> Ear:
    near = [bone for bone in found if _apart_mm(bone, ear) < IN_AN_EAR_MM] or _fitted_at(scan, ear)
    if not near:
        return ear
    bone = min(near, key=lambda bone: _apart_mm(bone, ear))
    if ear.side not in (None, bone.side):
        raise InputError(
            f"the point for the {ear.side} ear, {locator.as_option(ear.center_mm)}, lies in the "
            f"{bone.side} ear; points are in LPS, so from RAS (3D Slicer) turn the signs of x and y"
        )
    return replace(ear, pose=bone.pose)


def _fitted_at(scan: Scan, ear: Ear) -> list[Ear]:
    """The bone at the point, any way up, if it is surely an ear or bears the point out."""
    grid = bone_grid(scan, PYRAMID.spacing_mm, ear.center_mm + _AROUND_MM * CUBE)
    coarse = grid.halved()
    poses = search.candidates_any_way_up(coarse, locator.RIVALS, ear.center_mm)
    fits = [fit for pose in poses if (fit := refine(scan, grid, pose, least=0))]
    if not fits:
        return []
    best = max(fits, key=lambda fit: fit.likeness)
    agrees = best.pose.side == ear.side and _apart_mm(best.ear(), ear) < AT_THE_CANAL_MM
    if best.score >= locator.BEYOND_DOUBT or (agrees and best.likeness > EVEN_SCORE):
        return [best.ear()]
    return []


def _apart_mm(first: Ear, second: Ear) -> float:
    return float(np.linalg.norm(first.center_mm - second.center_mm))
