"""Picking the frames that the plot of scores shows."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import Source
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Survey
from otoptic.otoscopy.clips.frame import WORKING_PIXELS, fitted, shrunk
from otoptic.otoscopy.options import ALPHA_RADIUS_PX, PAPER_BINS, Part, bin_ranges
from otoptic.otoscopy.scoring.score_plot import FILMSTRIP_FRAMES, ScoredClip, Thumbnail, plot_scores
from otoptic.records import Record

log = logging.getLogger(__name__)

_CLIPS_A_FILE = 6
_FRAMES_A_KIND = 3


def plotted(
    records: Iterable[Record],
    path: Source,
    bins: Sequence[float] = PAPER_BINS,
    alpha_radius_px: float = ALPHA_RADIUS_PX,
) -> Iterator[Record]:
    """Pass the records of `score` on, and plot each recording's parts, visits and sharpness.

    Args:
        records: As `score` yields them.
        path: A .png, .svg or .pdf for the first six recordings. More go to `NAME-2` and so on.
        bins: The lower edges of the bins to shade.
        alpha_radius_px: For the `otoxnet` method, the radius that the frames were scored with.

    Example:
        scores = list(plotted(score("clip.mp4"), "scores.png"))
    """
    ranges, first = bin_ranges(tuple(bins)), Path(path)
    sheet: list[ScoredClip] = []
    page = 1

    def save() -> None:
        name = first if page == 1 else first.with_stem(f"{first.stem}-{page}")
        log.info("wrote %s", plot_scores(sheet, ranges, name))

    for (title, _), group in groupby(records, _recording):
        yield from (scored := list(group))
        sheet.append(_illustrated(title, scored, alpha_radius_px))
        if len(sheet) == _CLIPS_A_FILE:
            save()
            sheet, page = [], page + 1
    if sheet:
        save()


def _recording(record: Record) -> tuple[str, str | None]:
    """What the cases of one recording's ears share."""
    return re.sub(r":ear\d+$", "", record["case"]), record.get("video")


def _illustrated(title: str, records: list[Record], alpha_radius_px: float) -> ScoredClip:
    count = min(FILMSTRIP_FRAMES, len(records))
    strip = [("", records[int((n + 0.5) * len(records) / count)]) for n in range(count)]
    picks = _frames_of_note(records)
    clip = Clip(records[0]).with_records(record for _, record in strip + picks)
    pictures = _pictures(clip, {record["frame"] for _, record in picks}, alpha_radius_px)

    def thumbnails(chosen: list[tuple[str, Record]]) -> list[Thumbnail]:
        return [
            Thumbnail(f"{kind}: frame {record['frame']}", record, pictures[record["frame"]])
            for kind, record in chosen
            if record["frame"] in pictures
        ]

    return ScoredClip(title, records, thumbnails(strip), thumbnails(picks))


def _frames_of_note(records: list[Record]) -> list[tuple[str, Record]]:
    """The best frames, the worst usable ones, and the eardrum's frame with the most glare."""
    usable = sorted((r for r in records if r["usable"]), key=lambda r: -r["sharpness"])
    spoilt = (r for r in records if not r["usable"] and r.get("part") in (None, Part.DRUM))
    rejected = sorted(spoilt, key=lambda record: -record["glare"])[:1]
    best, others = usable[:_FRAMES_A_KIND], usable[_FRAMES_A_KIND:]
    room = _FRAMES_A_KIND - len(rejected)
    kinds = {"best": best, "worst": others[-room:], "rejected": rejected}
    return [(kind, record) for kind, group in kinds.items() for record in group]


def _pictures(clip: Clip, of_note: set[int], alpha_radius_px: float) -> dict[int, np.ndarray]:
    """The clip's frames, small, cut to the field of view and without burned-in text."""
    pictures: dict[int, np.ndarray] = {}
    survey = Survey()
    for frame in clip.read(lambda _: None):
        rgb = shrunk(frame.pixels, WORKING_PIXELS)
        shape = next(iter(pictures.values()), rgb).shape
        survey.add(fitted(rgb, shape))
        if "density" in clip.fields and frame.index in of_note:
            rgb = shrunk(_with_shape(frame.pixels, alpha_radius_px), WORKING_PIXELS)
        pictures[frame.index] = fitted(rgb, shape)
    if not pictures:
        return {}
    field = survey.field()
    box = (slice(None),) if "density" in clip.fields else field.box  # its rim is the point
    return {number: (rgb * (1 - field.text[..., None]))[box] for number, rgb in pictures.items()}


def _with_shape(rgb: np.ndarray, alpha_radius_px: float) -> np.ndarray:
    from otoptic.otoscopy.scoring.alpha_shape import alpha_shape
    from otoptic.otoscopy.scoring.otoxnet import sharp_points

    points = sharp_points(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    shape = alpha_shape(points, alpha_radius_px).mask(rgb.shape)
    marked = rgb.copy()
    marked[shape > 0] = marked[shape > 0] // 2 + (0, 50, 127)
    outlines = cv2.findContours(shape, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(marked, outlines, -1, (0, 100, 255), 1 + len(rgb) // 200)
    marked[points > 0] = (0, 255, 90)
    return marked
