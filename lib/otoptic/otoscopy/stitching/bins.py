"""Sorting a clip's frames into bins of sharpness."""

import logging
from dataclasses import dataclass

import numpy as np

from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.scoring.scores import is_usable, require_a_usable_frame

log = logging.getLogger(__name__)

MAX_STITCHED_FRAMES = 320  # for one clip; a longer one is thinned evenly
MAX_RANKED_FRAMES = 80  # in bins, where all are sharp, so that more would add nothing


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    frames: list[int]
    taken: list[int]  # all the frames, unless the clip is too long


def sort_into_bins(clip: Clip, ranges: list[tuple[float, float]] | None) -> list[Bin]:
    """The bins that have frames. With no ranges, one bin holds them all, glare or not."""
    if ranges is None:
        filled = {(0.0, 1.0): [n for n, m in clip.members.items() if m["focus"] is not None]}
    else:
        usable = {n: member["sharpness"] for n, member in clip.members.items() if is_usable(member)}
        filled = {
            (low, high): [n for n, s in usable.items() if low <= s and (s < high or high == 1)]
            for low, high in ranges
        }
    total = sum(map(len, filled.values()))
    if not total:
        require_a_usable_frame(list(clip.members.values()))
    for (low, high), frames in filled.items():
        if not frames:
            log.info("%s: no usable frame has a sharpness of %g to %g", clip.source, low, high)
    most = MAX_STITCHED_FRAMES if ranges is None else MAX_RANKED_FRAMES
    share = most / max(total, most)
    return [Bin(*edges, ns, _thinned(clip, ns, share)) for edges, ns in filled.items() if ns]


def _thinned(clip: Clip, frames: list[int], share: float) -> list[int]:
    """The best frame of each of a number of equal runs."""

    def quality(number: int) -> tuple[bool, float]:
        return is_usable(clip.members[number]), clip.members[number]["sharpness"] or 0

    runs = np.array_split(frames, max(1, int(share * len(frames))))
    return [max(run.tolist(), key=quality) for run in runs]
