"""Synthetic otoscope clips of a drawn eardrum, with the truth about every frame.

The scope enters along the canal and then circles over the eardrum, drifting in and out of focus
and now and then catching glare. The scene is flat: there is no parallax.
"""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from otoptic.errors import InputError, Source
from otoptic.files import write_whole
from otoptic.phantoms.eardrums import CLASSES, draw_eardrum

__all__ = ["CLASSES", "PhantomClip", "phantom_clip", "write_clip", "write_video"]

_FIELD_RADIUS = 0.46  # of the frame's shorter side
_MAX_FRAMES_A_TURN = 150


@dataclass(frozen=True, eq=False)
class PhantomClip:
    """The scene, and one entry for each frame in the other arrays."""

    eardrum: np.ndarray
    size: tuple[int, int]  # width, height
    to_eardrum: np.ndarray  # 3x3 maps from a frame's pixels to the picture's
    blur_px: np.ndarray
    exposure: np.ndarray
    glare: np.ndarray
    canal: np.ndarray

    @property
    def radius_px(self) -> float:
        return _FIELD_RADIUS * min(self.size)

    def frames(self, circular: bool = True) -> Iterator[np.ndarray]:
        """RGB frames, with the rim (if `circular`), vignette and lamp fixed in all of them."""
        off_centre = self._distance(0, 0)
        rim = np.clip(40 * (1 - off_centre), 0, 1) if circular else np.ones_like(off_centre)
        shading = _as_rgb(255 * rim / (1 + 0.4 * np.minimum(off_centre, 1.2) ** 2))
        lamp = _as_rgb(600 * (1 - self._distance(0.25, -0.2) / 0.05))
        flare = _as_rgb(900 * rim * (1 - self._distance(-0.25, 0.4) / 0.72))
        wall = cv2.resize(self.eardrum[:6, :6], self.eardrum.shape[:2], None, 0, 0, cv2.INTER_CUBIC)
        rng = np.random.default_rng(0)
        grain = rng.integers(0, 4, (self.size[1] + 64, self.size[0], 3), np.uint8)
        for number, transform in enumerate(self.to_eardrum):
            scene = wall if self.canal[number] else self.eardrum
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            rgb = cv2.warpAffine(scene, transform[:2], self.size, None, flags, cv2.BORDER_REFLECT)
            if self.blur_px[number]:
                rgb = cv2.GaussianBlur(rgb, (0, 0), self.blur_px[number])
            rgb = cv2.add(cv2.multiply(rgb, shading, scale=self.exposure[number] / 255), lamp)
            if self.glare[number]:
                rgb = cv2.add(rgb, flare)
            yield cv2.add(rgb, grain[rng.integers(64) :][: self.size[1]])

    def _distance(self, x: float, y: float) -> np.ndarray:
        """Of each pixel from a point, both in radii of the field and from its centre."""
        columns, rows = ((np.arange(side) - side / 2) / self.radius_px for side in self.size)
        return np.hypot(columns - x, rows[:, None] - y)


def _as_rgb(levels: np.ndarray) -> np.ndarray:
    return cv2.merge([np.clip(levels, 0, 255).astype(np.uint8)] * 3)


def phantom_clip(
    kind: str = "normal", seed: int = 0, frames: int = 90, size: tuple[int, int] = (640, 480)
) -> PhantomClip:
    """Script a clip of one of `CLASSES`; `size` is its width and height."""
    rng = np.random.default_rng(seed)
    eardrum = draw_eardrum(kind, seed, round(1.6 * min(size)))
    numbers = np.arange(frames)
    turns = numbers / np.clip(frames, 30, _MAX_FRAMES_A_TURN)

    def wave(cycles_a_turn: float) -> np.ndarray:
        return np.sin(2 * np.pi * (cycles_a_turn * turns + rng.random()))

    bearing = 2 * np.pi * (1.1 * turns + rng.random())
    centres = len(eardrum) * (0.5 + (0.12 + 0.02 * wave(2.3)) * np.exp(1j * bearing) + 0.5j)
    turned = (1 + 0.06 * wave(0.8)) * np.exp(0.12j * wave(0.6))  # zoom and roll, as one number
    origins = centres - turned * complex(*size) / 2
    rows = [(turned.real, -turned.imag, origins.real), (turned.imag, turned.real, origins.imag)]
    last_row = np.broadcast_to([[0], [0], [1]], (3, frames))
    return PhantomClip(
        eardrum,
        size,
        to_eardrum=np.array([*rows, last_row]).transpose(2, 0, 1),
        blur_px=np.maximum(0, wave(5.3) - 0.2) * min(size) / 130,
        exposure=1 + 0.08 * wave(2.7),
        glare=(wave(3.1) > 0.95) & (frames >= 10),
        canal=numbers < min(frames // 12, 30),
    )


def write_video(path: Source, frames: Iterable[np.ndarray], fps: float = 30) -> Path:
    """Encode RGB frames as H.264, and return the file's absolute path."""
    first = next(frames := iter(frames))
    height, width = first.shape[:2]
    with write_whole(path) as partial:
        command = [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-loglevel", "error", "-f", "rawvideo"),
            *("-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(fps), "-i", "pipe:0"),
            *("-pix_fmt", "yuv444p" if width % 2 or height % 2 else "yuv420p"),
            *("-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-threads", "2"),
            f"file:{partial}",
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
            with suppress(BrokenPipeError):  # its message below says why
                ffmpeg.stdin.writelines(f.tobytes() for f in chain([first], frames))  # type: ignore[union-attr]
            message = ffmpeg.communicate()[1].decode(errors="replace")
        if ffmpeg.returncode:
            raise InputError(f"cannot write the video ({' '.join(message.split())})", path)
    return Path(path).absolute()


def write_clip(
    path: Source,
    kind: str = "normal",
    seed: int = 0,
    frames: int = 90,
    size: tuple[int, int] = (640, 480),
) -> PhantomClip:
    """Write a clip at 30 frames a second, and return its truth."""
    clip = phantom_clip(kind, seed, frames, size)
    write_video(path, clip.frames())
    return clip
