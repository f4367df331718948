"""Decoding a local video file, in order and upright, with ffmpeg."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from threading import Thread
from typing import cast

import imageio_ffmpeg
import numpy as np

from otoptic.errors import InputError, Source

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".flv", ".3gp", ".ogv"),
    *(".vob", ".m2v", ".dv", ".mxf", ".h264", ".hevc"),
)
MAX_FRAME_PIXELS = 36_000_000  # 8K

# Containers that hold their own pictures. A playlist could make ffmpeg open other files or URLs.
_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,flv,ogg,h264,hevc,m4v,dv,mxf"
_MAX_SELECTED_RUNS = 2000  # keeps the filter below the system's limit on one argument
_TROUBLE = re.compile(r"\[(error|fatal)\]|corrupt", re.IGNORECASE)
_HARMLESS = "unable to decode APP fields"  # what most USB cameras' MJPEG draws, on every frame


@dataclass(frozen=True)
class Frame:
    index: int
    time_s: float | None
    pixels: np.ndarray  # uint8: RGB (rows, columns, 3) or grey (rows, columns)


def read_video(
    path: Source,
    only: Sequence[int] | None = None,
    *,
    max_pixels: int | None = None,
    grey: bool = False,
    threads: int = 0,
) -> Iterator[Frame]:
    """Yield every frame, or those numbered in `only` (ascending), shrunk to `max_pixels`.

    A damaged video yields what can be decoded and then raises InputError, unless all the frames
    in `only` were there.
    """
    Path(path).open("rb").close()  # the system's own words for a missing or forbidden file
    decode = partial(_decode, path, max_pixels=max_pixels, grey=grey, threads=threads)
    if only is None:
        yield from decode(None)
        return
    wanted = deque(only)
    if wanted and len(_runs(only)) <= _MAX_SELECTED_RUNS:
        with suppress(InputError):  # the full decode below has the last word
            for frame in takewhile(lambda frame: frame.index == wanted[0], decode(only)):
                yield frame
                wanted.popleft()
    # ffmpeg's filter counts from 0 again when the picture's size or format changes midway.
    frames = decode(None)
    for number in wanted:
        found = next((frame for frame in frames if frame.index == number), None)
        if found is None:
            raise InputError(f"the video has no frame {number}", path)
        yield found


def _decode(
    path: Source, only: Sequence[int] | None, max_pixels: int | None, grey: bool, threads: int
) -> Iterator[Frame]:
    command, count = _command(path, only, max_pixels, grey, threads), 0
    trouble: deque[str] = deque(maxlen=20)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        listener = Thread(target=trouble.extend, args=[_trouble(ffmpeg.stderr or ())], daemon=True)
        listener.start()
        try:
            for frame in _parse(cast(BufferedReader, ffmpeg.stdout)):
                count += 1
                yield frame
            ffmpeg.wait()
        finally:
            ffmpeg.kill()
            listener.join()
    if not count:
        raise InputError(_why_unreadable(trouble), path)
    if trouble or ffmpeg.returncode:
        cause = trouble[0] if trouble else "ffmpeg stopped"
        raise InputError(f"damaged or cut short; decoded {count} frames ({cause})", path)


def _command(
    path: Source, only: Sequence[int] | None, max_pixels: int | None, grey: bool, threads: int
) -> list[str]:
    filters, stop = [], []
    if only:
        filters, stop = [f"select='{_among(_runs(only))}'"], ["-frames:v", str(len(only))]
    if max_pixels:
        shrink = f"min(1,sqrt({max_pixels}/(iw*ih)))"
        size = ":".join(f"'max(1,round({side}*{shrink}))'" for side in ("iw", "ih"))
        filters.append(f"scale={size}:flags=area")
    return [
        *(imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-loglevel", "level+warning"),
        *("-protocol_whitelist", "file", "-format_whitelist", _CONTAINERS),
        *("-max_pixels", str(MAX_FRAME_PIXELS), "-threads", str(min(threads, 16))),
        *("-filter_threads", "1", "-i", f"file:{os.fspath(path)}", "-map", "0:V:0"),
        *("-vf", ",".join(filters) or "null", *stop),
        # No frame is repeated or dropped to even out the rate, and each keeps its own timestamp.
        *("-fps_mode", "passthrough", "-enc_time_base", "demux"),
        # Each picture follows a line with its number and time, on the same pipe.
        *(
            "-stats_mux_pre",
            "pipe:1",
            "-stats_mux_pre_fmt",
            "{ni} {pts} {tb}",
            "-flush_packets",
            "1",
        ),
        *("-threads", "1", "-f", "image2pipe", "-c:v", "pgm" if grey else "ppm"),
        *("-pix_fmt", "gray" if grey else "rgb24", "pipe:1"),
    ]


def _runs(numbers: Sequence[int]) -> list[tuple[int, int]]:
    pieces = np.split(np.asarray(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [(piece[0], piece[-1]) for piece in pieces]


def _among(runs: list[tuple[int, int]]) -> str:
    """A binary search in ffmpeg's expression language, which limits the depth of a plain sum."""
    if len(runs) == 1:
        return f"between(n,{runs[0][0]},{runs[0][1]})"
    half = len(runs) // 2
    return f"if(lt(n,{runs[half][0]}),{_among(runs[:half])},{_among(runs[half:])})"


def _parse(stream: BufferedReader) -> Iterator[Frame]:
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):  # a larger pipe lets ffmpeg run a frame or two ahead
            fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, 2**20)
    while len(header := b"".join(stream.readline() for _ in range(4)).split()) == 7:
        index, ticks, tick_s, kind, width, height, _ = header
        shape = (int(height), int(width)) + ((3,) if kind == b"P6" else ())
        pixels = np.empty(shape, np.uint8)
        if stream.readinto(pixels.data) < pixels.size:
            return
        yield Frame(int(index), round(float(int(ticks) * Fraction(tick_s.decode())), 6), pixels)


def _trouble(log: Iterable[bytes]) -> Iterator[str]:
    for line in (raw.decode(errors="replace") for raw in log):
        if _TROUBLE.search(line) and _HARMLESS not in line:
            yield re.sub(r"^(\[[^\]]*\] *)+", "", line).strip()


def _why_unreadable(trouble: Sequence[str]) -> str:
    if any("max pixel count" in line for line in trouble):
        return f"frames are larger than {MAX_FRAME_PIXELS // 10**6} megapixels"
    if any("whitelist" in line for line in trouble):
        return "not a video file (playlists and links to other files are not followed)"
    if any("matches no streams" in line for line in trouble):
        return "the file has no video track"
    return f"not a readable video ({trouble[0] if trouble else 'it has no frames'})"
