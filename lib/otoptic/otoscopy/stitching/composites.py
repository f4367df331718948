"""From a clip's frames to a composite for each bin of sharpness, and its record."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from otoptic.errors import OnError, Source, raise_error, some
from otoptic.images import write_image
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import FRAME_FIELDS, Clip, differing_fields
from otoptic.otoscopy.clips.gathering import Inputs, gather_clips
from otoptic.otoscopy.options import PAPER_BINS, bin_ranges
from otoptic.otoscopy.scoring.focus import focus_of, measure_bands
from otoptic.otoscopy.scoring.scores import has_scores, with_scores
from otoptic.otoscopy.stitching.bins import Bin, sort_into_bins
from otoptic.otoscopy.stitching.blending import Painting, Plan, plan_composite
from otoptic.otoscopy.stitching.layers import upright
from otoptic.otoscopy.stitching.placing import Placement, place
from otoptic.otoscopy.stitching.registration import Scene
from otoptic.parallel import ordered_map
from otoptic.records import Record

log = logging.getLogger(__name__)

_BLURRED_FOCUS = 1.8


def stitch(
    inputs: Inputs,
    output: Source = "composites",
    bins: Sequence[float] | None = None,
    transforms: bool = False,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Write a composite for each bin of each clip, and yield its record.

    `bins` are lower edges of sharpness. Without them, scored frames go into the paper's two bins
    and any other clip gives one composite of all its frames.
    """
    ranges = None if bins is None else bin_ranges(tuple(bins))

    def work(clip: Clip, on_error: OnError) -> Iterator[Record]:
        wanted = ranges or (bin_ranges(PAPER_BINS) if has_scores(clip) else None)
        clip = with_scores(clip, on_error)
        if clip.members:
            yield from _composites(clip, sort_into_bins(clip, wanted), output, transforms, on_error)

    return map_clips(work, gather_clips(inputs, on_error), on_error)


def _composites(
    clip: Clip, bins: list[Bin], output: Source, transforms: bool, on_error: OnError
) -> Iterator[Record]:
    placement = place(clip, (number for bin_ in bins for number in bin_.taken), on_error)
    if placement is None:
        return
    if lost := [n for n in differing_fields(list(clip.members.values())) if n not in FRAME_FIELDS]:
        log.info("%s: the frames differ in %s, so no composite keeps it", clip.source, some(lost))
    bins = [bin_ for bin_ in bins if placement.views.keys() & bin_.taken]
    plans = list(ordered_map(lambda bin_: _plan(bin_, placement), bins, clip.threads))
    paintings = _painted(clip, plans, transforms)

    def saved(pair: tuple[Bin, Painting]) -> Record:
        bin_, painting = pair
        path = Path(output, f"{clip.stem}-{bin_.low:g}-{bin_.high:g}.png")
        record = {name: value for name, value in clip.fields.items() if name not in FRAME_FIELDS}
        record |= {
            "bin": [bin_.low, bin_.high],
            "image": str(write_image(path, painting.picture())),
        }
        record |= _account(clip, bin_, painting.plan, placement)
        if transforms:
            placed = sorted(painting.transforms.items())
            record["transforms"] = [matrix[:2].round(6).tolist() for _, matrix in placed]
        return record

    yield from ordered_map(saved, zip(bins, paintings, strict=True), clip.threads)


def _main_scene(bin_: Bin, scenes: list[Scene]) -> Scene:
    """The scene with most of the bin's frames and most to see; the canal has little."""
    taken = set(bin_.taken)

    def claim(scene: Scene) -> float:
        ours = sum(1 + view.sharpness for view in scene.poses if view.index in taken)
        return ours * sum(view.contrast + 1e-6 for view in scene.poses)

    return max(scenes, key=claim)


def _plan(bin_: Bin, placement: Placement) -> Plan:
    scene = _main_scene(bin_, placement.scenes)
    ours = {view: pose for view, pose in scene.poses.items() if view.index in bin_.taken}
    return plan_composite(upright(ours), placement.field, scene.error_px)


def _painted(clip: Clip, plans: list[Plan], every_frame: bool) -> list[Painting]:
    """Decode once more, at full size, the frames that the plans call for."""
    numbers = {n for plan in plans for n in (plan.poses if every_frame else plan.patches)}
    paintings: list[Painting] = []
    for frame in clip.read(raise_error, numbers):
        paintings = paintings or [Painting(plan, frame.pixels.shape) for plan in plans]
        for painting in paintings:
            painting.add(frame)
    return paintings


def _is_blurred(plan: Plan, placement: Placement) -> bool:
    shown = [placement.views[number] for number in plan.patches]
    plainest = sorted(placement.views.values(), key=lambda view: view.sharpness)[:6]  # for noise
    focus = focus_of([measure_bands(view.grey, plan.field) for view in shown + plainest])
    return not (focus[: len(shown)] > _BLURRED_FOCUS).any()


def _account(clip: Clip, bin_: Bin, plan: Plan, placement: Placement) -> Record:
    """Which frames went in, which did not and why, and what a reader should know of the result."""
    in_scene = {view.index for view in _main_scene(bin_, placement.scenes).poses}
    taken, used = set(bin_.taken), sorted(plan.poses)

    def reason(number: int) -> str:
        if number not in taken:
            return "thinned"
        if number not in placement.views:
            return "unreadable"
        if number in in_scene:
            return "poor fit"
        return "no texture" if placement.views[number].is_blank else "no overlap"

    caveats = ["single frame"] * (len(used) == 1) + ["blurred"] * _is_blurred(plan, placement)
    dropped = [{"frame": n, "reason": reason(n)} for n in bin_.frames if n not in plan.poses]
    strays = sum(entry["reason"] == "no overlap" for entry in dropped)
    notes = caveats + [f"{strays} of {len(taken)} frames do not overlap it"] * (strays >= len(used))
    if notes:
        log.info("%s: bin %g to %g: %s", clip.source, bin_.low, bin_.high, ", ".join(notes))
    account: Record = {
        "frames": used,
        "detail_frames": sorted(plan.patches),
        "dropped": dropped,
        "caveats": caveats,
    }
    if not clip.is_video:
        account["sources"] = [clip.members[n]["image"] for n in used]
    return account
