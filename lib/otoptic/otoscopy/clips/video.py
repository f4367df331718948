"""Reading the frames of a video file in order, whatever holds them."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np

from otoptic.errors import InputError, Source, parsing
from otoptic.files import HEADER_BYTES, has_dicom_mark
from otoptic.otoscopy.clips.ffmpeg import decode, runs_of
from otoptic.otoscopy.clips.frame import MAX_FRAME_PIXELS, TOO_LARGE, Frame, shrunk

_MAX_SELECTED_RUNS = 2000  # keeps ffmpeg's filter below the system's limit on one argument
_WEBP_ANIMATION_FLAG = 0x02


def read_video(
    path: Source,
    only: Sequence[int] | None = None,
    *,
    max_pixels: int | None = None,
    threads: int = 0,
) -> Iterator[Frame]:
    """Yield a video's frames, each with its `index`, its `time_s` and its RGB `pixels`.

    Frames come upright, with square pixels and without interlacing. A damaged video yields what
    can be decoded and then raises InputError, unless all the frames in `only` were there.

    Args:
        path: A video, a GIF, an animated WebP or a DICOM file.
        only: The numbers of the frames to read, from 0 and ascending. By default, all.
        max_pixels: Shrink larger frames to this area.
        threads: How many threads decode; 0 leaves it to ffmpeg.

    Example:
        first, tenth = read_video("clip.mp4", [0, 9])
    """
    header = _header(path)
    if has_dicom_mark(header):
        yield from _from_dicom(path, only, max_pixels, threads)
    elif _is_animated_webp(header):
        yield from _picked(_webp_frames(path, max_pixels), only, path)
    else:
        yield from _from_ffmpeg(path, only, max_pixels, threads)


def is_animated(path: Source) -> bool:
    """Whether a file with one of ANIMATION_SUFFIXES holds a video, and not a single picture."""
    header = _header(path)
    if has_dicom_mark(header):
        from otoptic.otoscopy.clips.dicom_video import has_frames

        return has_frames(path)
    return header.startswith(b"GIF") or _is_animated_webp(header)


def _header(path: Source) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(HEADER_BYTES)


def _is_animated_webp(header: bytes) -> bool:
    """By the flag in its extended header, which a still lacks or leaves unset."""
    return header[8:16] == b"WEBPVP8X" and bool(
        int.from_bytes(header[20:21]) & _WEBP_ANIMATION_FLAG
    )


def _from_ffmpeg(
    path: Source, only: Sequence[int] | None, max_pixels: int | None, threads: int
) -> Iterator[Frame]:
    if only and len(runs_of(only)) <= _MAX_SELECTED_RUNS:
        wanted = deque(only)
        with suppress(InputError):  # the full decode below has the last word
            selected = decode(path, only, max_pixels, threads)
            for frame in takewhile(lambda frame: frame.index == wanted[0], selected):
                yield frame
                wanted.popleft()
        # ffmpeg's filter counts from 0 again when the picture's size or format changes midway.
        only = wanted
    yield from _picked(decode(path, None, max_pixels, threads), only, path)


def _picked(frames: Iterator[Frame], only: Sequence[int] | None, path: Source) -> Iterator[Frame]:
    if only is None:
        yield from frames
        return
    for number in only:
        found = next((frame for frame in frames if frame.index == number), None)
        if found is None:
            raise InputError(f"the video has no frame {number}", path)
        yield found


def _from_dicom(
    path: Source, only: Sequence[int] | None, max_pixels: int | None, threads: int
) -> Iterator[Frame]:
    from otoptic.otoscopy.clips import dicom_video

    if not dicom_video.holds_a_stream(path):
        yield from _picked(dicom_video.dicom_frames(path, max_pixels), only, path)
        return
    with dicom_video.unwrapped(path) as stream:
        try:
            yield from _from_ffmpeg(stream, only, max_pixels, threads)
        except InputError as error:
            raise InputError(error.cause, path) from error


def _webp_frames(path: Source, max_pixels: int | None) -> Iterator[Frame]:
    """By Pillow, as only the newest ffmpeg reads an animated WebP."""
    from PIL import Image, ImageSequence

    time_ms = 0
    with parsing("WebP", path), Image.open(path, formats=["WEBP"]) as animation:
        if animation.width * animation.height > MAX_FRAME_PIXELS:
            raise InputError(TOO_LARGE, path)
        for index, picture in enumerate(ImageSequence.Iterator(animation)):
            rgb = np.array(picture.convert("RGB"))
            yield Frame(index, time_ms / 1000, shrunk(rgb, max_pixels))
            time_ms += picture.info["duration"]
