"""From a clip's frames to a composite for each bin of sharpness, and its record."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from otoptic.errors import OnError, Source, raise_error, reporting, some
from otoptic.images import write_image
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import FRAME_FIELDS, SET_ASIDE, Clip, differing_fields
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.otoscopy.clips.spans import Time
from otoptic.otoscopy.options import PAPER_BINS, bin_ranges
from otoptic.otoscopy.scoring.scores import has_scores, scored_cases
from otoptic.otoscopy.stitching.accounts import account_of
from otoptic.otoscopy.stitching.bins import Bin, sort_into_bins
from otoptic.otoscopy.stitching.blending import Canvas, Painting, Plan, plan_composite
from otoptic.otoscopy.stitching.placing import Placement, place
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.tables.inputs import Inputs

log = logging.getLogger(__name__)

Ranges = list[tuple[float, float]] | None


def stitch(
    inputs: Inputs,
    output: Source = "composites",
    bins: Sequence[float] | None = None,
    transforms: bool = False,
    on_error: OnError = raise_error,
    *,
    whole: bool = False,
    start: Time = None,
    end: Time = None,
) -> Iterator[Record]:
    """Write a composite for each bin of sharpness of each ear, and yield its record.

    Args:
        inputs: Records from `score`; or videos, folders of frames or manifests.
        output: The folder for the pictures.
        bins: Lower edges of sharpness. Without them, scored frames go into the paper's two bins,
            and any other clip gives one composite of all its frames: the paper's baseline.
        transforms: Add each frame's map into the composite.
        on_error: Takes the error of a clip that fails. By default it is raised.
        whole: For `bins` of frames without scores: rank all, without looking for an eardrum.
        start: Where to begin, in seconds or as `m:ss`, unless a clip's row says.
        end: Where to stop.

    Example:
        sharpest, next_best = stitch(score("clip.mp4"), "composites")
    """
    given = None if bins is None else bin_ranges(tuple(bins))

    def work(clip: Clip, on_error: OnError) -> Iterator[Record]:
        ranges = given or (bin_ranges(PAPER_BINS) if has_scores(clip) else None)
        for case in scored_cases(clip, on_error, whole or ranges is None):
            with reporting(case.source, on_error):
                yield from _composites(case, ranges, output, transforms, on_error)

    return map_clips(work, gather_clips(inputs, on_error, start, end), on_error)


def _composites(
    clip: Clip, ranges: Ranges, output: Source, transforms: bool, on_error: OnError
) -> Iterator[Record]:
    bins = sort_into_bins(clip, ranges)
    numbers = sorted(number for bin_ in bins for number in bin_.taken)
    placement = place(clip, numbers, on_error) if numbers else None
    if placement is None:
        return
    if lost := [n for n in differing_fields(list(clip.members.values())) if n not in FRAME_FIELDS]:
        log.info("%s: the frames differ in %s, so no composite keeps it", clip.source, some(lost))
    bins = [bin_ for bin_ in bins if placement.views.keys() & bin_.taken]
    plans = _plans(bins, placement, clip.threads)
    paintings = _painted(clip, plans, transforms)
    stem = clip.stem([bin_.taken for bin_ in bins])

    def saved(pair: tuple[Bin, Painting]) -> Record:
        bin_, painting = pair
        path = write_image(
            Path(output, f"{stem}-{bin_.low:g}-{bin_.high:g}.png"), painting.picture()
        )
        record = _shared_fields(clip, ranges) | {"bin": [bin_.low, bin_.high], "image": str(path)}
        record |= account_of(clip, bin_, painting.plan, placement)
        return record | painting.maps() if transforms else record

    yield from ordered_map(saved, zip(bins, paintings, strict=True), clip.threads)


def _shared_fields(clip: Clip, ranges: Ranges) -> Record:
    """The user's fields, each under its own name again, and how the frames were chosen."""
    own_names = {SET_ASIDE + name: name for name in FRAME_FIELDS}
    record = {
        own_names.get(name, name): value
        for name, value in clip.fields.items()
        if name not in FRAME_FIELDS
    }
    if ranges:
        record["bins"] = [low for low, _ in ranges]
        if method := next(iter(clip.members.values())).get("scoring"):
            record["scoring"] = method
    return record


def _plans(bins: list[Bin], placement: Placement, threads: int) -> list[Plan]:
    canvases = cache(lambda scene: Canvas.of(scene, placement.views, placement.field))
    jobs = []
    for bin_ in bins:
        scene, taken = placement.main_scene(bin_.taken), set(bin_.taken)
        canvas = canvases(scene)
        if not canvas.shows_any(taken):  # they lie too far from the other bins' frames
            canvas = Canvas.of(replace(scene, drum=None), taken, placement.field)
        jobs.append((canvas, taken))
    return list(ordered_map(lambda job: plan_composite(*job), jobs, threads))


def _painted(clip: Clip, plans: list[Plan], every_frame: bool) -> list[Painting]:
    """Decode once more, at full size, the frames that the plans call for."""
    numbers = {number for plan in plans for number in plan.patches}
    if every_frame:
        numbers.update(*(plan.poses for plan in plans))
    paintings: list[Painting] = []
    for frame in clip.read(raise_error, numbers):
        paintings = paintings or [Painting(plan, frame.pixels.shape) for plan in plans]
        for painting in paintings:
            painting.add(frame)
    return paintings
