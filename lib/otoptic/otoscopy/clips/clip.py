"""Clips: the frames of one ear, from a video, a folder of pictures or a run of records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import InputError, OnError, reporting
from otoptic.files import output_stem
from otoptic.images import read_image
from otoptic.otoscopy.clips.video import Frame, read_video
from otoptic.parallel import cores, submit_ahead
from otoptic.records import Record, common_fields

# Focus is measured and frames are registered at this size, so lengths in pixels mean the same
# for every camera.
WORKING_PIXELS = 480 * 360
MIN_SIDE_PX = 48

SCORE_FIELDS = ("sharpness", "glare", "usable", "focus", "sharp_points", "shape_area", "density")
FRAME_FIELDS = frozenset({"frame", "time", "image", *SCORE_FIELDS})


@dataclass(frozen=True)
class Clip:
    fields: Record  # what all its frames share: the case, the video, labels
    members: dict[int, Record] = field(default_factory=dict)  # by frame; none: the whole video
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

    @property
    def stem(self) -> str:
        return output_stem(self.fields["case"], self.source)

    def record(self, frame: Frame) -> Record:
        member = self.members.get(frame.index, self.fields)
        time_s = member.get("time") if frame.time_s is None else frame.time_s
        return member | {"frame": frame.index, "time": time_s}

    def with_records(self, records: Iterable[Record]) -> "Clip":
        return replace(self, members={record["frame"]: record for record in records})

    def read(
        self,
        on_error: OnError,
        only: Iterable[int] | None = None,
        max_pixels: int | None = None,
        grey: bool = False,
    ) -> Iterator[Frame]:
        """Yield the frames in order; those that cannot be read go to `on_error`."""
        numbers = sorted(self.members if only is None else only)
        if not self.is_video:
            yield from self._pictures(numbers, max_pixels, grey, on_error)
        elif numbers or only is None:
            with reporting(self.source, on_error):
                yield from read_video(
                    self.source,
                    numbers or None,
                    max_pixels=max_pixels,
                    grey=grey,
                    threads=self.threads + (self.threads > 1),
                )

    def read_small(
        self, on_error: OnError, only: Iterable[int] | None = None, grey: bool = False
    ) -> Iterator[Frame]:
        """Frames at the working size. Pictures unlike the first are fitted into its shape."""
        shape = None
        for frame in self.read(on_error, only, WORKING_PIXELS, grey):
            shape = shape or frame.pixels.shape
            if min(shape[:2]) < MIN_SIDE_PX:
                raise InputError(f"frames must be at least {MIN_SIDE_PX} pixels wide and high")
            yield replace(frame, pixels=fitted(frame.pixels, shape))

    def _pictures(
        self, numbers: list[int], max_pixels: int | None, grey: bool, on_error: OnError
    ) -> Iterator[Frame]:
        def load(number: int) -> np.ndarray:
            side_px = int(max_pixels**0.5) if max_pixels else None
            rgb = shrunk(read_image(self.members[number]["image"], side_px), max_pixels)
            return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if grey else rgb

        for number, pixels in submit_ahead(load, numbers, self.threads):
            with reporting(self.members[number]["image"], on_error):
                yield Frame(number, None, pixels.result())


def differing_fields(records: Sequence[Record]) -> list[str]:
    """The names of the fields that merging the records would lose."""
    common = common_fields(records)
    return list(dict.fromkeys(name for record in records for name in record if name not in common))


def shrunk(pixels: np.ndarray, max_pixels: int | None) -> np.ndarray:
    rows, columns = pixels.shape[:2]
    if not max_pixels or rows * columns <= max_pixels:
        return pixels
    scale = (max_pixels / (rows * columns)) ** 0.5
    size = (max(1, round(columns * scale)), max(1, round(rows * scale)))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def fitted_size(shape: Sequence[int], within: Sequence[int]) -> tuple[int, int]:
    """The width and height of a picture of `shape` once it is fitted into the shape `within`."""
    scale = min(within[0] / shape[0], within[1] / shape[1])
    if max(within[0] - scale * shape[0], within[1] - scale * shape[1]) < 2:  # only rounding
        return within[1], within[0]
    return max(1, round(scale * shape[1])), max(1, round(scale * shape[0]))


def fitted(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A picture scaled and padded to the rows and columns of `shape`."""
    if pixels.shape[:2] == shape[:2]:
        return pixels
    width, height = fitted_size(pixels.shape, shape)
    padded = np.zeros(shape[:2] + pixels.shape[2:], np.uint8)
    padded[:height, :width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return padded
