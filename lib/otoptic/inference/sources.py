"""From what a user names to one record for each picture, video frame or ear."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from otoptic.cohort.pixels import LOADED
from otoptic.cohort.sources import each_input
from otoptic.errors import InputError, OnError, Source, reporting
from otoptic.images import IMAGE_SUFFIXES
from otoptic.records import Record
from otoptic.regions import REGION_SUFFIXES, read_regions
from otoptic.training.card import InputSpec

_NPY_MAGIC = b"\x93"


def find_inputs(
    inputs: Sequence[Source | Record], spec: InputSpec, on_error: OnError
) -> Iterator[Record]:
    """Records from files, folders, tables and streams. With no inputs, stdin may hold an array."""
    if list(inputs) in ([], ["-"]) and _array_is_piped():
        with reporting("stdin", on_error):
            yield from _piped_ears()
        return
    suffixes = IMAGE_SUFFIXES if spec.kind == "photo" else REGION_SUFFIXES
    yield from (written(record) for record, _ in each_input(inputs, suffixes, on_error))


def written(record: Record) -> Record:
    """The record as it leaves a command: without the pixels that were loaded into it."""
    return {name: value for name, value in record.items() if name != LOADED}


def _array_is_piped() -> bool:
    return not sys.stdin.isatty() and sys.stdin.buffer.peek(1)[:1] == _NPY_MAGIC  # type: ignore[union-attr]


def _piped_ears() -> list[Record]:
    with TemporaryDirectory() as folder, Path(folder, "stdin.npy").open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.flush()
        try:
            regions = read_regions({"case": "stdin", "image": file.name})
        except InputError as error:
            raise InputError(error.cause, "stdin") from error
    return [
        {name: value for name, value in region.record.items() if name != "image"} | {LOADED: region}
        for region in regions
    ]


def with_frames(records: Iterable[Record], on_error: OnError) -> Iterator[Record]:
    """Load the pixels of records that have only a video and a frame, in one pass over each video.

    A video's records come out in the order of their frames.
    """
    for video, group in groupby(records, _video_of):
        if video is None:
            yield from group
            continue
        from otoptic.otoscopy.clips.video import read_video

        wanted = defaultdict(list)
        for record in group:
            wanted[record["frame"]].append(record)
        with reporting(video, on_error):
            for frame in read_video(video, sorted(wanted)):
                yield from (record | {LOADED: frame.pixels} for record in wanted[frame.index])


def _video_of(record: Record) -> str | None:
    frame = record.get("frame")
    points_at_frame = not record.get("image") and isinstance(frame, int) and frame >= 0
    return record.get("video") if points_at_frame else None
