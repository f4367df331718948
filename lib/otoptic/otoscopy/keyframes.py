"""Choosing frames of a clip, and writing them as picture files."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import InputError, OnError, Source, UsageError, raise_error, reporting
from otoptic.images import write_image
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Survey
from otoptic.otoscopy.clips.frame import Frame, fitted_size
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.otoscopy.clips.spans import ROUNDING_S, Time, is_timed
from otoptic.otoscopy.scoring.scores import (
    has_scores,
    is_usable,
    require_a_usable_frame,
    scored_cases,
)
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.tables.inputs import Inputs

_SURVEYED_FRAMES = 32


def extract_frames(
    inputs: Inputs,
    output: Source = "frames",
    every: int | None = None,
    fps: float | None = None,
    best: int | None = None,
    on_error: OnError = raise_error,
    *,
    whole: bool = False,
    start: Time = None,
    end: Time = None,
) -> Iterator[Record]:
    """Write frames as PNG files, a folder to a case, and yield their records.

    Keyframes, which are those chosen by `best` or by their scores, have burned-in text blacked
    out. Other frames are written as they were decoded.

    Args:
        inputs: Videos, folders of frames, manifests or records.
        output: The folder for the cases' folders.
        every: Keep one frame in so many.
        fps: Keep at most so many frames a second.
        best: Of those, keep so many of the sharpest usable frames of each ear.
        on_error: Takes the error of a clip that fails. By default it is raised.
        whole: For `best`, rank every frame, without looking for an eardrum.
        start: Where to begin, in seconds or as `m:ss`, unless a clip's row says.
        end: Where to stop.

    Example:
        [keyframe] = extract_frames("clip.mp4", "keyframes", best=1)
    """
    if every is not None and fps is not None:
        raise UsageError("choose frames by --every or by --fps, not both")
    for name, value in {"--every": every, "--fps": fps, "--best": best}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{name} must be above 0, not {value}")

    def work(clip: Clip, on_error: OnError) -> Iterator[Record]:
        if not best and not has_scores(clip):
            passes = _sieve(every, fps)
            frames = (frame for frame in clip.read(on_error) if passes(clip.record(frame)))
            yield from _written(clip, frames, Path(output, clip.stem()))
            return
        for case in scored_cases(clip, on_error, whole) if best else [clip]:
            with reporting(case.source, on_error):
                records = list(filter(_sieve(every, fps), case.members.values()))
                numbers = _best(records, best) if best else [r["frame"] for r in records]
                keyframes = _without_text(case, numbers, on_error)
                yield from _written(case, keyframes, Path(output, case.stem("keyframes")))

    return map_clips(work, gather_clips(inputs, on_error, start, end), on_error)


def _sieve(every: int | None, fps: float | None) -> Callable[[Record], bool]:
    """A test that, asked of each frame's record in turn, passes the first of every interval."""
    positions = itertools.count()
    passed: set[int] = set()

    def passes(record: Record) -> bool:
        if fps is None:
            return next(positions) % (every or 1) == 0
        if not is_timed(record):
            raise InputError("these frames have no times for --fps to go by; use --every")
        interval = math.floor((record["time"] + ROUNDING_S) * fps)
        is_first = interval not in passed
        passed.add(interval)
        return is_first

    return passes


def _best(records: list[Record], count: int) -> list[int]:
    require_a_usable_frame(records)
    usable = sorted(filter(is_usable, records), key=lambda record: -record["sharpness"])
    return [record["frame"] for record in usable[:count]]


def _without_text(clip: Clip, numbers: list[int], on_error: OnError) -> Iterator[Frame]:
    surveyed = clip.read_small(lambda _: None, clip.spread(_SURVEYED_FRAMES, max(numbers)))
    survey = Survey(frame.pixels for frame in surveyed)
    text = survey.field().text if survey.count else np.zeros((1, 1), np.uint8)
    for frame in clip.read(on_error, numbers):
        if text.any():
            width, height = fitted_size(frame.pixels.shape, text.shape)
            size = frame.pixels.shape[1::-1]
            frame.pixels[cv2.resize(text[:height, :width], size) > 0] = 0
        yield frame


def _written(clip: Clip, frames: Iterable[Frame], folder: Path) -> Iterator[Record]:
    def saved(frame: Frame) -> Record:
        path = write_image(folder / f"{frame.index:06d}.png", frame.pixels)
        return clip.record(frame) | {"image": str(path)}

    return ordered_map(saved, frames, clip.threads)
