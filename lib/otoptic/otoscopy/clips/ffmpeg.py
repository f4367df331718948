"""Decoding a local file with ffmpeg: upright, with square pixels, and without interlacing."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from threading import Thread
from typing import cast

import imageio_ffmpeg
import numpy as np

from otoptic.errors import InputError, Source, counted
from otoptic.otoscopy.clips.frame import MAX_FRAME_PIXELS, TOO_LARGE, Frame

# Containers that hold their own pictures. A playlist could make ffmpeg open other files or URLs.
_CONTAINERS = (
    "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,flv,ogg,h264,hevc,m4v,dv,mxf,"
    "mjpeg,jpeg_pipe,mpjpeg,gif"
)
_TROUBLE = re.compile(r"\[(error|fatal)\]|corrupt", re.IGNORECASE)
_HARMLESS = re.compile(
    "unable to decode APP fields"  # what most USB cameras' MJPEG draws, on every frame
    "|non monotonically increasing dts|Invalid pts"  # a repeated timestamp: the pictures are whole
    "|mmco: unref short failure|number of reference frames .* exceeds max"  # a cut without encoding
)
# What a decoder says of pictures that depend on others from before the file's start.
_LEAD_IN = re.compile(
    r"non-existing [PS]PS|[PS]PS.* out of range|[SV]PS \d+ does not exist|no frame!"
    r"|decode_slice_header|reference picture|co located POCs|Could not find ref|frame RPS"
    r"|Invalid frame dimensions|Skipping invalid undecodable|Error parsing NAL|first frame is no"
    r"|(Error submitting packet to decoder|Decoding error): Invalid data",
    re.IGNORECASE,
)
_OPENING_FRAMES = 2


@dataclass(frozen=True)
class _Opening:
    """What decoding a file's first frames shows."""

    is_interlaced: bool
    lead_in: frozenset[str]  # complaints that come of starting between key frames


def decode(
    path: Source, only: Sequence[int] | None, max_pixels: int | None, threads: int
) -> Iterator[Frame]:
    """Yield every frame, or those numbered in `only`; then raise InputError if any was damaged."""
    status = Path(path).stat()
    opening = _opening(os.fspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))
    command = [*_reading(path, threads), *_writing(only, max_pixels, opening.is_interlaced)]
    count = 0
    trouble: deque[str] = deque(maxlen=20)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        news = (line for line in _trouble(ffmpeg.stderr or ()) if line not in opening.lead_in)
        listener = Thread(target=trouble.extend, args=[news], daemon=True)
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
        raise InputError(f"damaged or cut short; decoded {counted(count, 'frame')} ({cause})", path)


def runs_of(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    pieces = np.split(np.asarray(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [(int(piece[0]), int(piece[-1])) for piece in pieces if len(piece)]


@lru_cache(maxsize=64)
def _opening(path: str, _version: tuple[int, ...]) -> _Opening:
    describe = ("-vf", "showinfo=checksum=0", "-frames:v", str(_OPENING_FRAMES), "-f", "null", "-")
    log = subprocess.run([*_reading(path, 1, "info"), *describe], capture_output=True).stderr
    return _Opening(
        is_interlaced=bool(re.search(rb" i:[TB] iskey:", log)),
        lead_in=frozenset(filter(_LEAD_IN.search, _trouble(log.splitlines()))),
    )


def _reading(path: Source, threads: int, log_level: str = "warning") -> list[str]:
    """With no stream named, ffmpeg takes the default one, or else the largest."""
    return [
        *(imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-loglevel", f"level+{log_level}"),
        *("-protocol_whitelist", "file", "-format_whitelist", _CONTAINERS),
        *("-max_pixels", str(MAX_FRAME_PIXELS), "-threads", str(min(threads, 16))),
        *("-filter_threads", "1", "-i", f"file:{os.fspath(path)}", "-an", "-sn", "-dn"),
    ]


def _writing(only: Sequence[int] | None, max_pixels: int | None, is_interlaced: bool) -> list[str]:
    filters, stop = [], []
    if is_interlaced:  # one picture for each pair of fields, so that frames keep their numbers
        filters.append("bwdif=mode=send_frame:deint=interlaced")
    if only:
        filters.append(f"select='{_among(runs_of(only))}'")
        stop = ["-frames:v", str(len(only))]
    # Pixels are made square by stretching, which loses nothing.
    width, height = "iw*clip(sar,1,4)", "ih/clip(sar,0.25,1)"
    shrink = f"min(1,sqrt({max_pixels or MAX_FRAME_PIXELS}/({width}*{height})))"
    size = ":".join(f"'max(1,round({side}*{shrink}))'" for side in (width, height))
    filters.append(f"scale={size}:flags={'area' if max_pixels else 'bicubic'}")
    return [
        *("-vf", ",".join(filters), *stop),
        # No frame is repeated or dropped to even out the rate, and each keeps its own timestamp.
        *("-fps_mode", "passthrough", "-enc_time_base", "demux"),
        # Each picture follows a line with its number and time, on the same pipe.
        *("-stats_mux_pre", "pipe:1", "-stats_mux_pre_fmt", "{ni} {pts} {tb}"),
        *("-flush_packets", "1", "-threads", "1", "-f", "image2pipe"),
        *("-c:v", "ppm", "-pix_fmt", "rgb24", "pipe:1"),
    ]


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
        index, ticks, tick_s, _, width, height, _ = header
        pixels = np.empty((int(height), int(width), 3), np.uint8)
        if stream.readinto(pixels.data) < pixels.size:
            return
        yield Frame(int(index), round(float(int(ticks) * Fraction(tick_s.decode())), 6), pixels)


def _trouble(log: Iterable[bytes]) -> Iterator[str]:
    for line in (raw.decode(errors="replace") for raw in log):
        if _TROUBLE.search(line) and not _HARMLESS.search(line):
            yield re.sub(r"^(\[[^\]]*\] *)+", "", line).strip()


def _why_unreadable(trouble: Sequence[str]) -> str:
    if any("max pixel count" in line for line in trouble):
        return TOO_LARGE
    if any("whitelist" in line for line in trouble):
        return "not a video file (playlists and links to other files are not followed)"
    if any("does not contain any stream" in line for line in trouble):
        return "the file has no video track"
    return f"not a readable video ({trouble[0] if trouble else 'it has no frames'})"
