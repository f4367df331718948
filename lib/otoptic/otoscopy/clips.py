"""Clips: the frames of one ear, from a video, a folder of pictures or a run of records."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import InputError, OnError, Source, reporting
from otoptic.files import output_stem, visible_files
from otoptic.images import IMAGE_SUFFIXES, read_image
from otoptic.inputs import expand_folder, gather
from otoptic.otoscopy.video import VIDEO_SUFFIXES, Frame, read_video
from otoptic.parallel import cores, ordered_map, submit_ahead
from otoptic.records import Record, common_fields

log = logging.getLogger(__name__)

Inputs = Source | Iterable[Source | Record]

_MAX_CLIPS_AT_ONCE = 8  # each may hold half a gigabyte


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


# Focus is measured and frames are registered at this size, so lengths in pixels mean the same
# for every camera.
WORKING_PIXELS = 480 * 360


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


def gather_clips(inputs: Inputs, on_error: OnError) -> list[Clip]:
    """The clips that paths, manifests or records name. Their frames may come in any order."""
    items = [inputs] if isinstance(inputs, str | Path) else list(inputs)  # type: ignore[arg-type]
    groups: dict[object, list[Record]] = defaultdict(list)
    for given in gather(items, "video", on_error) if items else ():
        with reporting(given["case"], on_error):
            for record in _expanded(given):
                is_picture = bool(record.get("image"))
                key = (record["case"], record.get("video"), is_picture)
                groups[key if is_picture or "frame" in record else len(groups)].append(record)
    return [_clip(records) for records in groups.values()]


def _expanded(record: Record) -> list[Record]:
    """Records of single pictures, single frames or whole videos, whatever `record` points at."""
    name = "image" if record.get("image") else "video"
    if not record.get(name):
        raise InputError("the record has neither 'video' nor 'image'")
    path, frame = Path(record[name]), record.get("frame")
    rest = {k: v for k, v in record.items() if k != name and (k != "frame" or v is not None)}
    if frame is not None and (type(frame) is not int or not 0 <= frame < 2**31):
        raise InputError(f"'frame' must be a whole number from 0, not {frame!r}")
    if path.is_dir():
        return _folder_records(path, rest)
    is_picture = path.suffix.lower() in IMAGE_SUFFIXES
    return [{"case": record["case"], "image" if is_picture else "video": str(path)} | rest]


def _folder_records(folder: Path, fields: Record) -> list[Record]:
    """A record for each video below a folder, or else for each picture, a case to a subfolder."""
    pictures = visible_files(folder, IMAGE_SUFFIXES)
    if visible_files(folder, VIDEO_SUFFIXES):
        if pictures:
            log.info("%s: reading the videos, not the %d pictures", folder, len(pictures))
        return expand_folder(fields | {"video": str(folder)}, "video", VIDEO_SUFFIXES)
    if not pictures:
        raise InputError("the folder has no videos or pictures", folder)
    cases = (Path(fields["case"], picture.parent.relative_to(folder)) for picture in pictures)
    return [
        fields | {"case": case.as_posix(), "image": str(picture)}
        for case, picture in zip(cases, pictures, strict=True)
    ]


def _clip(records: list[Record]) -> Clip:
    if records[0].get("image"):
        numbers = {record.get("frame") for record in records}
        if None in numbers or len(numbers) < len({record["image"] for record in records}):
            records = [record | {"frame": number} for number, record in enumerate(records)]
    elif "frame" not in records[0]:
        return Clip(records[0])
    return Clip(common_fields(records)).with_records(sorted(records, key=lambda r: r["frame"]))


def map_clips(
    work: Callable[[Clip, OnError], Iterable[Record]], clips: Sequence[Clip], on_error: OnError
) -> Iterator[Record]:
    """Do `work` on several clips at once, sharing out the cores, and yield records in order."""
    workers = max(1, min(len(clips), cores(), _MAX_CLIPS_AT_ONCE))

    def run(clip: Clip) -> tuple[list[Record], list[InputError]]:
        records: list[Record] = []
        errors: list[InputError] = []
        with reporting(clip.source, errors.append):
            for record in work(replace(clip, threads=cores() // workers), errors.append):
                records.append(record)  # noqa: PERF402, RUF100 - kept if a later one fails
        return records, errors

    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # whole frames keep the cores busier than slices of one small picture
    try:
        for records, errors in ordered_map(run, clips, workers):
            yield from records
            for error in {str(error): error for error in errors}.values():
                on_error(error)
    finally:
        cv2.setNumThreads(opencv_threads)
