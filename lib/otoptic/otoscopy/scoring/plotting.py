"""Picking the frames that the plot of scores shows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import Source
from otoptic.otoscopy.clips.clip import WORKING_PIXELS, shrunk
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.otoscopy.options import ALPHA_RADIUS_PX, PAPER_BINS, bin_ranges
from otoptic.otoscopy.scoring.score_plot import ScoredClip, Thumbnail, plot_scores
from otoptic.records import Record

log = logging.getLogger(__name__)

_CLIPS_A_FILE = 6


def plotted(
    records: Iterable[Record],
    path: Source,
    bins: Sequence[float] = PAPER_BINS,
    alpha_radius_px: float = ALPHA_RADIUS_PX,
) -> Iterator[Record]:
    """Pass the records of `score` on, and plot them: six clips to `path`, more to `NAME-2`..."""
    ranges, first = bin_ranges(tuple(bins)), Path(path)
    sheet: list[ScoredClip] = []
    page = 1

    def save() -> None:
        name = first if page == 1 else first.with_stem(f"{first.stem}-{page}")
        log.info("wrote %s", plot_scores(sheet, ranges, name))

    for _, group in groupby(records, lambda record: (record["case"], record.get("video"))):
        yield from (scored := list(group))
        sheet.append(ScoredClip(scored, _thumbnails(scored, alpha_radius_px)))
        if len(sheet) == _CLIPS_A_FILE:
            save()
            sheet, page = [], page + 1
    if sheet:
        save()


def _thumbnails(records: list[Record], alpha_radius_px: float) -> list[Thumbnail]:
    """The best frames, the worst usable ones, and the rejected one with the most glare."""
    usable = sorted((r for r in records if r["usable"]), key=lambda r: -r["sharpness"])
    rejected = sorted((r for r in records if not r["usable"]), key=lambda r: -r["glare"])[:1]
    worst = usable[3:][len(rejected) - 3 :]
    kinds = {"best": usable[:3], "worst": worst, "rejected": rejected}
    picks = [(kind, record) for kind, group in kinds.items() for record in group]
    [clip] = gather_clips([record for _, record in picks], lambda _: None)
    pictures = {}
    for frame in clip.read(lambda _: None):
        by_otoxnet = "density" in records[0]
        rgb = _with_shape(frame.pixels, alpha_radius_px) if by_otoxnet else frame.pixels
        pictures[frame.index] = shrunk(rgb, WORKING_PIXELS)
    return [
        Thumbnail(f"{kind}: frame {record['frame']}", record, pictures[record["frame"]])
        for kind, record in picks
        if record["frame"] in pictures
    ]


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
