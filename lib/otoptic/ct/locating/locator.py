"""The built-in locator: a drawn temporal bone, matched to the scan from coarse to fine."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from otoptic.ct.ears import Ear, one_head
from otoptic.ct.locating import search
from otoptic.ct.locating.grid import Grid, bone_grid
from otoptic.ct.locating.pose import Pose
from otoptic.ct.locating.refining import SURE, Fit, refine
from otoptic.ct.locating.template import PYRAMID
from otoptic.ct.scan import Scan
from otoptic.errors import InputError
from otoptic.regions import SIDES

MIN_CONFIDENCE = 0.5
RARE_POSE_CONFIDENCE = 0.9  # a tooth on its side can pass for a poor ear
MAX_LEAN_DEG = 55  # a head may nod any amount, but its ears stay roughly across the table
# A labyrinth turned over resembles the other side's, and scores up to 0.78 as that.
BEYOND_DOUBT = 0.84  # a score that is not checked against such rivals
SIDE_MARGIN = 0.04  # by which the score must beat its best rival's; true ears do by 0.10 or more
WHOLE_CAPSULE = 0.9  # with less of the capsule in the scan, the scan ends at the ear

CANDIDATES = 8  # for each side
RIVALS = 3


def find_ears(scan: Scan, specimen: bool = False) -> dict[str, Ear]:
    """Find the ears that a scan shows: both, one or none.

    The side is the handedness of the bone that was matched, never its place in the picture. A
    bone whose side cannot be trusted raises an `InputError`.

    Args:
        scan: As `read_scan` returns it.
        specimen: Search every orientation, not just those of a head in a scanner.

    Example:
        ears = find_ears(read_scan("scan/"))
        print(ears["left"].landmarks_mm["hsc"], ears["left"].confidence)
    """
    grid = bone_grid(scan, PYRAMID.spacing_mm)
    coarse = grid.lengthened(2).halved()  # halving would lose the ends, where an ear may lie
    if specimen:
        return _in_specimen(scan, grid, coarse)
    found = _in_head(scan, grid, coarse, search.PITCHES_DEG)
    if not found:
        steep = _in_head(scan, grid, coarse, search.STEEP_PITCHES_DEG)
        found = steep if any(fit.confidence > RARE_POSE_CONFIDENCE for fit in steep) else []
    ears = one_head([fit.ear() for fit in found])
    found = [fit for fit in found if fit.pose.side in ears]
    if not any(fit.score >= BEYOND_DOUBT for fit in found):
        for fit in found:
            if _side_is_clear(scan, grid, coarse, fit):
                continue
            if fit.capsule.seen > WHOLE_CAPSULE:
                raise InputError(
                    "the bone does not lie as a head does by its header, so left and right cannot "
                    "be trusted; --specimen takes the side from the bone's shape"
                )
            del ears[fit.pose.side]  # too little of it shows
    return ears


def ears_if_any(scan: Scan, specimen: bool = False) -> dict[str, Ear]:
    """As `find_ears`, but none where a bone's side cannot be trusted."""
    try:
        return find_ears(scan, specimen)
    except InputError:
        return {}


def lies_as_in_a_head(pose: Pose) -> bool:
    """Whether the bone's lateral axis points to its own side of the table."""
    outward = pose.matrix[0, 0] / pose.size * (1 if pose.side == "left" else -1)
    return bool(outward > math.cos(math.radians(MAX_LEAN_DEG)))


def _in_head(scan: Scan, grid: Grid, coarse: Grid, pitches_deg: tuple[int, ...]) -> list[Fit]:
    poses = search.candidates(coarse, CANDIDATES, pitches_deg)
    best = [_best(scan, grid, [pose for pose in poses if pose.side == side]) for side in SIDES]
    return [fit for fit in best if fit and fit.confidence >= MIN_CONFIDENCE]


def _best(scan: Scan, grid: Grid, poses: Sequence[Pose]) -> Fit | None:
    tried = []
    for pose in poses:
        fit = refine(scan, grid, pose)
        if fit and lies_as_in_a_head(fit.pose):
            tried.append(fit)
            if fit.confidence > SURE:
                break
    return max(tried, key=lambda fit: fit.score, default=None)


def _side_is_clear(scan: Scan, grid: Grid, coarse: Grid, fit: Fit) -> bool:
    """Whether the bone fits clearly better than the other side's does, any way up."""
    poses = search.candidates_any_way_up(coarse, RIVALS, fit.pose.center_mm)
    rivals = _refined(scan, grid, [pose for pose in poses if pose.side != fit.pose.side])
    return all(fit.score > one.score + SIDE_MARGIN for one in rivals if _same_bone(one, fit))


def _in_specimen(scan: Scan, grid: Grid, coarse: Grid) -> dict[str, Ear]:
    """The best bone; then any other, since several specimens often share a scan."""
    bones: list[Fit] = []
    ears: dict[str, Ear] = {}
    while bone := _next_bone(scan, grid, coarse, bones):
        if bone.score < BEYOND_DOUBT and not _side_is_clear(scan, grid, coarse, bone):
            raise InputError("the bone fits a left and a right ear alike; give --center and --side")
        if (side := bone.pose.side) in ears:
            places = " and ".join(as_option(ear.center_mm) for ear in (ears[side], bone.ear()))
            raise InputError(f"holds two {side} ears, at {places}; choose with --center")
        bones.append(bone)
        ears[side] = bone.ear()
    return {side: ears[side] for side in SIDES if side in ears}


def _next_bone(scan: Scan, grid: Grid, coarse: Grid, bones: list[Fit]) -> Fit | None:
    taken_mm = [bone.pose.center_mm for bone in bones]
    poses = search.candidates_any_way_up(coarse, CANDIDATES, taken_mm=taken_mm)
    needed = RARE_POSE_CONFIDENCE if bones else MIN_CONFIDENCE
    fits = [fit for fit in _refined(scan, grid, poses) if fit.confidence >= needed]
    others = [fit for fit in fits if not any(_same_bone(fit, bone) for bone in bones)]
    return max(others, key=lambda fit: fit.score, default=None)


def as_option(point_mm: np.ndarray) -> str:
    """A point as `--center` takes it."""
    return ",".join(f"{value:.1f}" for value in point_mm)


def _refined(scan: Scan, grid: Grid, poses: Iterable[Pose]) -> list[Fit]:
    return [fit for pose in poses if (fit := refine(scan, grid, pose))]


def _same_bone(first: Fit, second: Fit) -> bool:
    return bool(np.linalg.norm(first.pose.center_mm - second.pose.center_mm) < search.SAME_BONE_MM)
