"""Choosing frames of a clip, and writing them as picture files."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from otoptic.errors import InputError, OnError, Source, UsageError, raise_error
from otoptic.images import write_image
from otoptic.otoscopy.clips import Clip, Inputs, gather_clips, map_clips
from otoptic.otoscopy.scoring import NO_USABLE_FRAME, is_usable, with_scores
from otoptic.otoscopy.video import Frame
from otoptic.parallel import ordered_map
from otoptic.records import Record

_NO_PIXELS = np.empty((0, 0), np.uint8)


def extract_frames(
    inputs: Inputs,
    output: Source = "frames",
    every: int | None = None,
    fps: float | None = None,
    best: int | None = None,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Write frames to a folder for each clip below `output`, and yield their records.

    `every` or `fps` thins the clip out; `best` then keeps the sharpest usable frames.
    """
    if every is not None and fps is not None:
        raise UsageError("choose frames by --every or by --fps, not both")
    for name, value in {"--every": every, "--fps": fps, "--best": best}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{name} must be above 0, not {value}")

    def work(clip: Clip, on_error: OnError) -> Iterator[Record]:
        if best:
            clip = with_scores(clip, on_error)
            frames = clip.read(on_error, _best(clip, best, every, fps))
        else:
            frames = _spaced(clip.read(on_error), every, fps)
        folder = Path(output, clip.stem)
        return ordered_map(lambda frame: _saved(clip, frame, folder), frames, clip.threads)

    return map_clips(work, gather_clips(inputs, on_error), on_error)


def _spaced(frames: Iterable[Frame], every: int | None, fps: float | None) -> Iterator[Frame]:
    last_tick = None
    for position, frame in enumerate(frames):
        if fps is None:
            tick = position // (every or 1)
        elif isinstance(frame.time_s, int | float):
            tick = math.floor((frame.time_s + 1e-3) * fps)  # containers round to a millisecond
        else:
            raise InputError("pictures have no times for --fps to go by; use --every")
        if tick != last_tick:
            yield frame
        last_tick = tick


def _best(clip: Clip, count: int, every: int | None, fps: float | None) -> list[int]:
    listed = (Frame(n, member.get("time"), _NO_PIXELS) for n, member in clip.members.items())
    usable = [f.index for f in _spaced(listed, every, fps) if is_usable(clip.members[f.index])]
    if clip.members and not usable:
        raise InputError(NO_USABLE_FRAME)
    return sorted(usable, key=lambda number: -clip.members[number]["sharpness"])[:count]


def _saved(clip: Clip, frame: Frame, folder: Path) -> Record:
    path = write_image(folder / f"{frame.index:06d}.png", frame.pixels)
    return clip.record(frame) | {"image": str(path)}
