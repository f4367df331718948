"""Clips: the frames of one case, from a video, a folder of pictures or a run of records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from otoptic.errors import InputError, OnError, reporting
from otoptic.files import output_stem
from otoptic.images import read_image
from otoptic.otoscopy.clips.frame import WORKING_PIXELS, Frame, fitted, shrunk
from otoptic.otoscopy.clips.spans import NO_TIMES, WHOLE_CLIP, Span, clock
from otoptic.otoscopy.clips.video import read_video
from otoptic.parallel import cores, submit_ahead
from otoptic.records import Record, common_fields

MIN_SIDE_PX = 48

SCORE_FIELDS = (
    *("sharpness", "glare", "usable", "focus", "part", "visit", "zoom", "scoring"),
    *("sharp_points", "shape_area", "density"),
)
FRAME_FIELDS = frozenset({"frame", "time", "image", *SCORE_FIELDS})
SET_ASIDE = "input_"  # starts the name of a user's column that a frame's field would replace


@dataclass(frozen=True)
class Clip:
    fields: Record  # what all its frames share: the case, the video, labels
    members: dict[int, Record] = field(default_factory=dict)  # by frame; none: the whole video
    span: Span = WHOLE_CLIP  # of a video that has no members
    threads: int = field(default_factory=cores)

    @property
    def is_video(self) -> bool:
        return not any(member.get("image") for member in self.members.values())

    @property
    def source(self) -> str:
        """The video, or else the only picture or the pictures' folder."""
        if self.fields.get("video") or self.fields.get("image"):
            return self.fields.get("video") or self.fields["image"]
        return str(Path(next(iter(self.members.values()))["image"]).parent)

    def stem(self, *settings: object) -> str:
        """A name for an output, which differs if the `settings` that made it do."""
        return output_stem(self.fields["case"], "\0".join([self.source, *map(str, settings)]))

    def record(self, frame: Frame) -> Record:
        member = self.members.get(frame.index, self.fields)
        time_s = member.get("time") if frame.time_s is None else frame.time_s
        return member | {"frame": frame.index, "time": time_s}

    def unscored(self, frame: Frame) -> Record:
        return {name: v for name, v in self.record(frame).items() if name not in SCORE_FIELDS}

    def with_records(self, records: Iterable[Record]) -> "Clip":
        return replace(self, members={record["frame"]: record for record in records})

    def spread(self, count: int, last: int) -> list[int]:
        """About `count` frames from all over the clip, up to frame `last`."""
        numbers: Sequence[int] = [number for number in self.members if number <= last]
        if self.is_video and len(numbers) < count:  # the video has the frames between
            numbers = range(max(0, min(numbers[0], last - 4 * count)), last + 1)
        step = 1 + len(numbers) // count
        return sorted(numbers[::-step])  # counted back, so that the last is among them

    def read(
        self, on_error: OnError, only: Iterable[int] | None = None, max_pixels: int | None = None
    ) -> Iterator[Frame]:
        """Yield the frames in order; those that cannot be read go to `on_error`."""
        numbers = sorted(self.members if only is None else only)
        if not self.is_video:
            yield from self._pictures(numbers, max_pixels, on_error)
        elif numbers or only is None:
            threads = self.threads + 1 if self.threads > 1 else self.threads
            with reporting(self.source, on_error):
                frames = read_video(
                    self.source, numbers or None, max_pixels=max_pixels, threads=threads
                )
                yield from frames if self.span == WHOLE_CLIP or numbers else self._trimmed(frames)

    def read_small(
        self, on_error: OnError, only: Iterable[int] | None = None, shape: tuple[int, ...] = ()
    ) -> Iterator[Frame]:
        """Frames at the working size, fitted into `shape` or else into that of the first."""
        for frame in self.read(on_error, only, WORKING_PIXELS):
            shape = shape or frame.pixels.shape
            if min(shape[:2]) < MIN_SIDE_PX:
                raise InputError(f"frames must be at least {MIN_SIDE_PX} pixels wide and high")
            yield replace(frame, pixels=fitted(frame.pixels, shape))

    def _trimmed(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        is_empty, time_s = True, 0.0
        for frame in frames:
            if frame.time_s is None:
                raise InputError(NO_TIMES)
            time_s = frame.time_s
            if self.span.is_over(time_s):
                break
            if self.span.has_begun(time_s):
                is_empty = False
                yield frame
        if is_empty:
            cause = f"no frame lies from 'start' to 'end' ({self.span} s)"
            is_past = not self.span.has_begun(time_s)
            raise InputError(f"{cause}: the last is at {clock(time_s)}" if is_past else cause)

    def _pictures(
        self, numbers: list[int], max_pixels: int | None, on_error: OnError
    ) -> Iterator[Frame]:
        def load(number: int) -> np.ndarray:
            side_px = int(max_pixels**0.5) if max_pixels else None
            return shrunk(read_image(self.members[number]["image"], side_px), max_pixels)

        for number, pixels in submit_ahead(load, numbers, self.threads):
            with reporting(self.members[number]["image"], on_error):
                yield Frame(number, None, pixels.result())


def differing_fields(records: Sequence[Record]) -> list[str]:
    """The names of the fields that merging the records would lose."""
    common = common_fields(records)
    return list(dict.fromkeys(name for record in records for name in record if name not in common))
