"""Separating the frames of one series into stacks, each a single pass through the patient.

Scanners and archives put two acquisitions, or a reconstruction for each ear, under one series.
Read as one, their slices would alternate. Others give each rotation of one pass a number of its
own, so what the tags separate is joined again unless it covers the same place.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from otoptic.ct.reading.dicom_headers import Frame

SAME_PLACE_MM = 0.01
SAME_COSINE = 0.002  # half a millimetre at the far edge of a head's field
SAME_PIXEL_SHARE = 0.002
SAME_LINE_MM = 1.0  # a slice may lie this far aside of the last, besides what a tilt explains
MAX_TILT = math.tan(math.radians(50))
MIN_RUN = 5  # slices numbered in a row, to show that the numbers mean something
SEAM_SLICES = 2  # by which the parts of one pass may overlap

Frames = list[Frame]


def separate_stacks(frames: Frames) -> list[Frames]:
    stacks = []
    for parallel in _by_geometry(frames):
        if not parallel[0].directions or not all(frame.origin_mm for frame in parallel):
            stacks.append(parallel)
            continue
        groups = [parallel]
        for split in (_by_line, _by_tags, _by_numbering):
            groups = [stack for group in groups for stack in _split(group, split)]
        stacks += groups
    return stacks


def normal_of(frame: Frame) -> np.ndarray:
    directions = np.array(frame.directions or np.zeros(6))
    return np.cross(directions[:3], directions[3:])


def heights_mm(frames: Sequence[Frame], normal: np.ndarray) -> np.ndarray:
    return np.array([frame.origin_mm for frame in frames]).reshape(-1, 3) @ normal


def _by_geometry(frames: Frames) -> list[Frames]:
    """By orientation and pixel size, in whose last digits scanners vary. The unplaced go apart."""
    groups: list[Frames] = []
    for frame in frames:
        alike = (group for group in reversed(groups) if _same_geometry(group[0], frame))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(frame)
    return groups


def _same_geometry(first: Frame, second: Frame) -> bool:
    def close(a: Sequence[float] | None, b: Sequence[float] | None, **within: float) -> bool:
        if a is None or b is None:
            return a is b
        return all(math.isclose(x, y, **within) for x, y in zip(a, b, strict=True))

    return (
        (first.origin_mm is None) == (second.origin_mm is None)
        and close(first.directions, second.directions, abs_tol=SAME_COSINE)
        and close(first.pixel_mm, second.pixel_mm, rel_tol=SAME_PIXEL_SHARE)
    )


def _split(frames: Frames, split: Callable[[Frames], list[Frames]]) -> list[Frames]:
    """Split the frames, and join again those parts that continue each other."""
    normal = normal_of(frames[0])
    ascending = [frames[k] for k in heights_mm(frames, normal).argsort(kind="stable")]
    stacks: list[tuple[Frames, np.ndarray]] = []
    for part in sorted(split(ascending), key=lambda part: min(frame.instance for frame in part)):
        heights = np.unique(heights_mm(part, normal))
        for index, (stack, taken) in reversed(list(enumerate(stacks))):
            if not _overlap(heights, taken):
                stacks[index] = stack + part, np.union1d(taken, heights)
                break
        else:
            stacks.append((part, heights))
    return [stack for stack, _ in stacks]


def _overlap(first_mm: np.ndarray, second_mm: np.ndarray) -> bool:
    """Whether two ascending runs of heights cover the same place, by more than a seam."""
    steps = [np.diff(heights) for heights in (first_mm, second_mm)]
    usual = [np.median(s[s > SAME_PLACE_MM]) for s in steps if (s > SAME_PLACE_MM).any()]
    near_mm = 0.75 * min(usual) if usual else SAME_PLACE_MM
    below, above = (np.searchsorted(second_mm, first_mm + by) for by in (-near_mm, near_mm))
    shared = int(np.count_nonzero(above > below))
    return shared > SEAM_SLICES or 2 * shared >= min(len(first_mm), len(second_mm))


def _by_line(ascending: Frames) -> list[Frames]:
    """By the line that their corners lie on: each ear's reconstruction has its own."""
    normal = normal_of(ascending[0])
    lines: list[Frames] = []
    for frame in ascending:
        for line in reversed(lines):
            step = np.subtract(frame.origin_mm or (), line[-1].origin_mm or ())
            rise = step @ normal
            if math.hypot(*(step - rise * normal)) <= SAME_LINE_MM + MAX_TILT * rise:
                line.append(frame)
                break
        else:
            lines.append([frame])
    return lines


def _by_tags(ascending: Frames) -> list[Frames]:
    parts = defaultdict(list)
    for frame in ascending:
        file = frame.image_uid if frame.encoding.frames > 1 else None
        parts[frame.acquisition, file].append(frame)
    is_a_counter = 2 * len(parts) > len(ascending)  # a new acquisition number for every slice
    return [ascending] if is_a_counter else list(parts.values())


def _by_numbering(ascending: Frames) -> list[Frames]:
    """By runs of consecutive instance numbers, unless the numbers are missing or shuffled."""
    runs: list[Frames] = []
    ending: dict[int, list[Frames]] = defaultdict(list)  # the runs, by their last number
    run_of: dict[tuple, Frames] = {}
    for frame in ascending:
        image = (frame.image_uid, frame.index, frame.origin_mm)
        if frame.image_uid and image in run_of:  # a copy of the file
            run_of[image].append(frame)
            continue
        waiting = ending[frame.instance - 1] or ending[frame.instance + 1]
        if not waiting:
            runs.append([])
        run_of[image] = run = waiting.pop(0) if waiting else runs[-1]
        run.append(frame)
        ending[frame.instance].append(run)
    in_runs = sum(len(run) for run in runs if len(run) >= MIN_RUN)
    return runs if in_runs >= 0.9 * len(ascending) else [ascending]
