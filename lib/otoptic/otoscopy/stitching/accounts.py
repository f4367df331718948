"""What went into a composite, what did not and why, and what a reader should know of it."""

import logging

import cv2
import numpy as np

from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Field
from otoptic.otoscopy.clips.masks import eroded
from otoptic.otoscopy.scoring.glances import Glance
from otoptic.otoscopy.stitching.bins import Bin
from otoptic.otoscopy.stitching.blending import Plan
from otoptic.otoscopy.stitching.placing import Placement
from otoptic.otoscopy.stitching.views import COARSE, View
from otoptic.records import Record

log = logging.getLogger(__name__)

_SCALES_PX = (1.4, 2.8)  # at the working size
_STRONGEST = 0.997
_NOISE_PEAKS = 6.5  # times its 30th percentile
_MIN_CRISPNESS = 1.7  # eardrum photographs fall below it at a blur of 0.6% of the field's width
_CLUTTERED_SHARE = 0.05
_OTHER_SCENE_SHARE = 0.4  # of the composite's own frames


def account_of(clip: Clip, bin_: Bin, plan: Plan, placement: Placement) -> Record:
    main = placement.main_scene(bin_.taken)
    in_scene = {view.index for view in main.poses}
    taken, used = set(bin_.taken), sorted(plan.poses)

    def reason(number: int) -> str:
        if number not in taken:
            return "thinned"
        if number not in placement.views:
            return "unreadable"
        if number in in_scene:
            return "poor fit"
        return "no texture" if placement.views[number].is_blank else "no overlap"

    caveats = _caveats([placement.views[number] for number in plan.patches], plan)
    others = (scene for scene in placement.scenes if scene is not main)
    rival = max((sum(view.index in taken for view in s.poses) for s in others), default=0)
    if rival >= max(3, _OTHER_SCENE_SHARE * len(used)):
        caveats.append("another scene")
    dropped = [{"frame": n, "reason": reason(n)} for n in bin_.frames if n not in plan.poses]
    notes = list(caveats)
    if (strays := sum(entry["reason"] == "no overlap" for entry in dropped)) >= len(used):
        notes.append(f"{strays} of {len(taken)} frames do not overlap it")
    if notes:
        log.info("%s: bin %g to %g: %s", clip.source, bin_.low, bin_.high, ", ".join(notes))
    account: Record = {
        "frames": used,
        "detail_frames": sorted(plan.patches.keys() & plan.poses),
        "borrowed_frames": sorted(plan.patches.keys() - plan.poses.keys()),
        "keyframe": max(used, key=lambda number: placement.views[number].sharpness),
        "dropped": dropped,
        "caveats": caveats,
    }
    if not clip.is_video:
        account["sources"] = [clip.members[n]["image"] for n in used]
    return account


def _caveats(shown: list[View], plan: Plan) -> list[str]:
    largest = sorted(shown, key=lambda view: -plan.patches[view.index].factor.sum())[:4]
    caveats = []
    if len(plan.poses) == 1:
        caveats.append("single frame")
    if max(_crispness(view, plan.field) for view in largest) < _MIN_CRISPNESS:
        caveats.append("blurred")
    if min(_clutter(view, plan.field) for view in largest) > _CLUTTERED_SHARE:
        caveats.append("cluttered")
    return caveats


def _clutter(view: View, field: Field) -> float:
    clear = field.clear[::COARSE, ::COARSE].copy()
    glance = Glance(view.colour, clear)
    return glance.share(glance.clutter)


def _crispness(view: View, field: Field) -> float:
    """The strongest fine detail over the strongest coarse detail, less what noise adds.

    Unlike `focus` it goes by the few best spots, so that it means the same in every clip: smooth
    tissue has some vessel or glint too, and blur leaves none.
    """
    inside = eroded(field.tissue(view.grey), 4) > 0
    if not inside.any():
        return 0
    grey = view.grey.astype(np.float32)
    smoothed = (cv2.GaussianBlur(grey, (0, 0), sigma_px) for sigma_px in _SCALES_PX)
    fine, coarse = (np.abs(cv2.Laplacian(smooth, -1))[inside] for smooth in smoothed)
    quiet, strongest = np.quantile(fine, [0.3, _STRONGEST])
    signal = np.sqrt(max(0, strongest**2 - (_NOISE_PEAKS * quiet) ** 2))
    return float(signal / (np.quantile(coarse, _STRONGEST) + 1e-6))
