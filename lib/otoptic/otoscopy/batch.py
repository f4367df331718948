"""Turning inputs into clips, and working through them on all the cores."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from otoptic.errors import InputError, OnError, Source, reporting
from otoptic.files import visible_files
from otoptic.images import IMAGE_SUFFIXES
from otoptic.inputs import expand_folder, gather
from otoptic.otoscopy.clips import Clip
from otoptic.otoscopy.video import VIDEO_SUFFIXES
from otoptic.parallel import cores, ordered_map
from otoptic.records import Record, common_fields

log = logging.getLogger(__name__)

Inputs = Source | Record | Iterable[Source | Record]

_MAX_CLIPS_AT_ONCE = 8  # each may hold half a gigabyte


def gather_clips(inputs: Inputs, on_error: OnError) -> list[Clip]:
    """The clips that paths, manifests or records name. Their frames may come in any order."""
    items = [inputs] if isinstance(inputs, str | os.PathLike | dict) else list(inputs)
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

    def records_of(clip: Clip, errors: list[InputError]) -> Iterator[Record]:
        with reporting(clip.source, errors.append):
            yield from work(replace(clip, threads=cores() // workers), errors.append)

    def run(clip: Clip) -> tuple[Iterable[Record], list[InputError]]:
        errors: list[InputError] = []
        records = records_of(clip, errors)
        return records if workers == 1 else list(records), errors  # a lone clip's records stream

    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # whole frames keep the cores busier than slices of one small picture
    try:
        for records, errors in ordered_map(run, clips, workers):
            yield from records
            for error in {str(error): error for error in errors}.values():
                on_error(error)
    finally:
        cv2.setNumThreads(opencv_threads)
