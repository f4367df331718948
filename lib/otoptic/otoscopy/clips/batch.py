"""Working through clips on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import cv2

from otoptic.errors import InputError, OnError, reporting
from otoptic.otoscopy.clips.clip import Clip
from otoptic.parallel import cores, ordered_map
from otoptic.records import Record

_MAX_CLIPS_AT_ONCE = 8  # each may hold half a gigabyte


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
