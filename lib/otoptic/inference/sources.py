"""From what a user names to one record for each picture, video frame or ear."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from otoptic.cohort.pixels import Pixels
from otoptic.cohort.sources import each_input
from otoptic.errors import InputError, OnError, reporting
from otoptic.files import IMAGE_SUFFIXES, REGION_SUFFIXES
from otoptic.images import pixels_of
from otoptic.records import Record
from otoptic.regions import Region, read_regions, region_of
from otoptic.tables.inputs import Inputs, each_given
from otoptic.training.card import InputSpec

_NPY_MAGIC = b"\x93"


@dataclass(frozen=True)
class Input:
    """One picture, frame or ear: its record, and what is known of it that no command writes out."""

    record: Record
    in_memory: np.ndarray | Region | None = None  # if the record points at no file of it
    folders: tuple[str, ...] = ()  # between its file and the folder that was named

    @property
    def pixels(self) -> Pixels:
        """What its picture or region is read from."""
        return self.record if self.in_memory is None else self.in_memory


def find_inputs(inputs: Inputs, spec: InputSpec, on_error: OnError) -> Iterator[Input]:
    """Inputs from files, folders, tables, streams, arrays and PIL images."""
    suffixes = IMAGE_SUFFIXES if spec.kind == "photo" else REGION_SUFFIXES
    items = [inputs] if _is_one_in_memory(inputs, spec) else each_given(inputs)
    numbers = count(1)
    for in_memory, group in groupby(items, lambda item: _is_one_in_memory(item, spec)):
        if not in_memory:
            yield from _from_files(group, suffixes, on_error)
            continue
        for item in group:
            case = f"input {next(numbers)}"
            with reporting(case, on_error):
                yield _in_memory(item, case, spec)


def _from_files(
    items: Iterator[Any], suffixes: Sequence[str], on_error: OnError
) -> Iterator[Input]:
    first = next(items)
    if isinstance(first, str) and first == "-" and _array_is_piped():
        with reporting("stdin", on_error):
            yield from _piped_ears()
    else:
        items = chain([first], items)
    for record, folders in each_input(items, suffixes, on_error):
        yield Input(record, folders=folders)


def _is_one_in_memory(item: object, spec: InputSpec) -> bool:
    """One picture or ear, as opposed to a path, a record, or an array that stacks several."""
    if isinstance(item, np.ndarray) and item.dtype.kind in "uif":
        is_grey_stack = spec.kind == "photo" and item.ndim == 3 and item.shape[2] > 4
        return item.ndim <= 3 and not is_grey_stack
    if isinstance(item, tuple):  # what `cut_regions` gives for an ear
        return len(item) == 2 and isinstance(item[0], np.ndarray) and isinstance(item[1], dict)
    return isinstance(item, Image.Image | Region)


def _in_memory(item: Any, case: str, spec: InputSpec) -> Input:
    if isinstance(item, tuple):
        item = region_of(*item)
    elif isinstance(item, np.ndarray) and spec.kind != "photo":
        item = region_of(item, {"case": case})
    if isinstance(item, Region):
        return Input({"case": case} | item.record, item)
    if isinstance(item, np.ndarray):
        if item.dtype != np.uint8 or item.ndim < 2 or item.shape[2:] not in ((), (3,), (4,)):
            got = f"{item.dtype} of shape {item.shape}"
            raise InputError(f"a picture is uint8 of shape (rows, columns, 3), in RGB; got {got}")
        item = Image.fromarray(item)
    return Input({"case": case}, pixels_of(item, as_stored=spec.as_stored))


def _array_is_piped() -> bool:
    return not sys.stdin.isatty() and sys.stdin.buffer.peek(1)[:1] == _NPY_MAGIC  # type: ignore[union-attr]


def _piped_ears() -> list[Input]:
    with TemporaryDirectory() as folder, Path(folder, "stdin.npy").open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.flush()
        try:
            regions = read_regions({"case": "stdin", "image": file.name})
        except InputError as error:
            raise InputError(error.cause, "stdin") from error
    return [
        Input({name: value for name, value in region.record.items() if name != "image"}, region)
        for region in regions
    ]


def with_frames(inputs: Iterable[Input], on_error: OnError) -> Iterator[Input]:
    """Load the pixels of records that have only a video and a frame, in one pass over each video.

    A video's records come out in the order of their frames. Frames that `oto-score` found
    unusable, such as those of the canal, are left out.
    """
    usable = (item for item in inputs if not _is_unusable_frame(item.record))
    for video, group in groupby(usable, lambda item: _video_of(item.record)):
        if video is None:
            yield from group
            continue
        from otoptic.otoscopy.clips.video import read_video

        wanted = defaultdict(list)
        for item in group:
            wanted[item.record["frame"]].append(item)
        with reporting(video, on_error):
            for frame in read_video(video, sorted(wanted)):
                yield from (replace(item, in_memory=frame.pixels) for item in wanted[frame.index])


def _is_unusable_frame(record: Record) -> bool:
    return _video_of(record) is not None and record.get("usable") is False


def _video_of(record: Record) -> str | None:
    frame = record.get("frame")
    points_at_frame = not record.get("image") and isinstance(frame, int) and frame >= 0
    return record.get("video") if points_at_frame else None
