"""Choosing frames of a clip, and writing them as picture files."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from otoptic.errors import InputError, OnError, Source, UsageError, raise_error
from otoptic.images import write_image
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.gathering import Inputs, gather_clips
from otoptic.otoscopy.clips.video import Frame
from otoptic.otoscopy.scoring.scores import NO_USABLE_FRAME, is_usable, with_scores
from otoptic.parallel import ordered_map
from otoptic.records import Record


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
        passes = _sieve(every, fps)
        if best:
            clip = with_scores(clip, on_error)
            chosen = _best(filter(passes, clip.members.values()), best) if clip.members else []
            frames = clip.read(on_error, chosen)
        else:
            frames = (frame for frame in clip.read(on_error) if passes(clip.record(frame)))
        folder = Path(output, clip.stem)
        return ordered_map(lambda frame: _saved(clip, frame, folder), frames, clip.threads)

    return map_clips(work, gather_clips(inputs, on_error), on_error)


def _sieve(every: int | None, fps: float | None) -> Callable[[Record], bool]:
    """A test that, asked of each frame's record in turn, passes the first of every interval."""
    positions = itertools.count()
    passed: set[int] = set()

    def passes(record: Record) -> bool:
        if fps is None:
            return next(positions) % (every or 1) == 0
        if not isinstance(record.get("time"), int | float):
            raise InputError("these frames have no times for --fps to go by; use --every")
        interval = math.floor((record["time"] + 1e-3) * fps)  # containers round to a millisecond
        is_first = interval not in passed
        passed.add(interval)
        return is_first

    return passes


def _best(records: Iterable[Record], count: int) -> list[int]:
    usable = sorted(filter(is_usable, records), key=lambda record: -record["sharpness"])
    if not usable:
        raise InputError(NO_USABLE_FRAME)
    return [record["frame"] for record in usable[:count]]


def _saved(clip: Clip, frame: Frame, folder: Path) -> Record:
    path = write_image(folder / f"{frame.index:06d}.png", frame.pixels)
    return clip.record(frame) | {"image": str(path)}
