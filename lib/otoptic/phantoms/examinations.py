"""Synthetic whole examinations, with the truth about every frame.

The scope starts in a room. For each ear it goes down a hairy canal, stopping once on the way,
circles over a tilted, funnel-shaped eardrum, and comes out again. Lengths are in millimetres,
with the eardrum's centre at the origin and the scope on the negative z axis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from otoptic.errors import Source
from otoptic.phantoms.clips import write_video
from otoptic.phantoms.eardrums import draw_eardrum, draw_skin

FPS = 30
CANAL_RADIUS_MM = 4.2

_PICTURE_MM = 12.5  # the side of the drawn eardrum's picture, which has some skin around it
_SKIN_MM = 16.0
_TILT, _FUNNEL = 0.3, 0.08  # the eardrum's slopes: from top to bottom, and towards its centre
_START_MM, _PAUSE_MM, _DWELL_MM, _DRUM_IN_VIEW_MM = 32.0, 18.0, 6.5, 8.5
_FIELD_RADIUS = 0.46  # of the frame's shorter side
_FOCAL_RADII = 1.9
_HAIRS = 36


@dataclass(frozen=True, eq=False)
class _Ear:
    eardrum: np.ndarray
    skin: np.ndarray
    hairs: np.ndarray  # (hairs, points, 3)


@dataclass(frozen=True, eq=False)
class PhantomExamination:
    """The scene, and one entry for each frame in the arrays."""

    ears: Sequence[_Ear]
    size: tuple[int, int]  # width, height
    ear: np.ndarray  # from 0; -1 in the room
    position_mm: np.ndarray  # of the lens
    turn: np.ndarray  # of the scope, as a rotation vector
    blur_px: np.ndarray

    @property
    def part(self) -> np.ndarray:
        inside = np.where(-self.position_mm[:, 2] < _DRUM_IN_VIEW_MM, "drum", "canal")
        return np.where(self.ear < 0, "outside", inside)

    def frames(self) -> Iterator[np.ndarray]:
        """RGB frames behind a round field stop."""
        rng = np.random.default_rng(0)
        room = _draw_room(rng, 2 * max(self.size))
        off_centre = np.hypot(*self._rays[:2]) * _FOCAL_RADII
        shading = np.clip(40 * (1 - off_centre), 0, 1) / (1 + 0.3 * off_centre**2)
        grain = rng.integers(0, 4, (self.size[1] + 64, self.size[0], 3), np.uint8)
        for number, blur_px in enumerate(self.blur_px):
            if self.ear[number] < 0:
                left, top = ((0.5 + self.turn[number, :2]) * max(self.size)).astype(int)
                rgb = room[top:, left:][: self.size[1], : self.size[0]].astype(np.float32)
            else:
                rgb = self._inside(number)
            rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 + blur_px) * shading[..., None]
            yield cv2.add(cv2.convertScaleAbs(rgb), grain[rng.integers(64) :][: self.size[1]])

    def on_eardrum(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel of a frame: x and y in the drawn picture, and whether it shows there."""
        spots, _, drum_share = self._cast(number)
        side_px = len(self.ears[self.ear[number]].eardrum)
        x, y = side_px * (0.5 + spots[:2] / _PICTURE_MM)
        return x, y, drum_share == 1

    @property
    def _focal_px(self) -> float:
        return _FOCAL_RADII * _FIELD_RADIUS * min(self.size)

    @cached_property
    def _rays(self) -> np.ndarray:
        x, y = np.meshgrid(*((np.arange(side) - side / 2) / self._focal_px for side in self.size))
        return np.array([x, y, np.ones_like(x)], np.float32)

    def _cast(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each pixel's ray ends, how far off that is, and how much of it is eardrum."""
        lens = self.position_mm[number].astype(np.float32)[:, None, None]
        rotation = cv2.Rodrigues(self.turn[number])[0].astype(np.float32)
        rays = np.tensordot(rotation, self._rays, 1)
        sideways, inwards = (rays[:2] ** 2).sum(axis=0) + 1e-9, (lens * rays)[:2].sum(axis=0)
        room_mm2 = CANAL_RADIUS_MM**2 - (lens[:2] ** 2).sum()
        to_wall = (np.sqrt(inwards**2 + sideways * room_mm2) - inwards) / sideways
        approach = np.maximum(rays[2] - _TILT * rays[1], 0.05)
        to_plane = (_TILT * lens[1] - lens[2]) / approach
        off_axis_mm = np.minimum(np.hypot(*(lens + to_plane * rays)[:2]), CANAL_RADIUS_MM)
        to_drum = to_plane - _FUNNEL * off_axis_mm / approach
        distance = np.minimum(to_wall, to_drum)
        return lens + distance * rays, distance, np.clip(2 * (to_wall - to_drum), 0, 1)

    def _inside(self, number: int) -> np.ndarray:
        ear = self.ears[self.ear[number]]
        spots, distance, drum_share = self._cast(number)
        x, y = len(ear.eardrum) * (0.5 + spots[:2] / _PICTURE_MM)
        drum = cv2.remap(ear.eardrum, x, y, cv2.INTER_LINEAR)
        around = np.arctan2(spots[1], spots[0]) / np.pi * len(ear.skin)
        along = spots[2] / _SKIN_MM * len(ear.skin)
        wall = cv2.remap(ear.skin, around, along, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        rgb = cv2.blendLinear(drum, wall, drum_share, 1 - drum_share)
        self._draw_hairs(rgb, ear.hairs, number)
        light = distance**-0.5  # the lamp rides on the scope, and the camera evens out its mean
        return rgb * (0.95 * light / light.mean())[..., None]

    def _draw_hairs(self, rgb: np.ndarray, hairs: np.ndarray, number: int) -> None:
        ahead = (hairs - self.position_mm[number]) @ cv2.Rodrigues(self.turn[number])[0]
        for count, hair in enumerate(ahead):
            if hair[:, 2].min() > 1:
                pixels = self._focal_px * hair[:, :2] / hair[:, 2:] + np.divide(self.size, 2)
                width = max(1, round(0.05 * self._focal_px / hair[0, 2]))
                colour = (60, 40, 30) if count % 3 else (245, 235, 215)
                points = [np.rint(8 * pixels).astype(np.int32)]
                cv2.polylines(rgb, points, False, colour, width, cv2.LINE_AA, shift=3)


def phantom_examination(
    kinds: Sequence[str] = ("normal",),
    seed: int = 0,
    size: tuple[int, int] = (320, 240),
    seconds: tuple[float, float, float] = (0.5, 1.5, 1.5),
) -> PhantomExamination:
    """Script an examination with an ear for each of `kinds`, which may be none.

    `seconds` are spent in the room before and after each ear, on the way in, and at the eardrum.
    """
    rng = np.random.default_rng(seed)
    in_room, going_in, dwelling = (round(FPS * time_s) for time_s in seconds)
    stops = [_START_MM, _PAUSE_MM, _PAUSE_MM, _DWELL_MM]
    inwards = np.interp(np.linspace(0, 3, going_in), range(4), stops)
    visit = np.r_[inwards, [_DWELL_MM] * dwelling, inwards[::-2]]
    ear, distance_mm = [-1] * in_room, [_START_MM] * in_room
    for number in range(len(kinds)):
        ear += [number] * len(visit) + [-1] * in_room
        distance_mm += [*visit, *[_START_MM] * in_room]
    turns = np.arange(len(ear)) / max(dwelling, FPS)

    def wave(cycles_a_turn: float) -> np.ndarray:
        return np.sin(2 * np.pi * (cycles_a_turn * turns + rng.random()))

    bearing = 2 * np.pi * (turns + rng.random())
    return PhantomExamination(
        [_grow_ear(kind, seed + n, round(2.2 * min(size))) for n, kind in enumerate(kinds)],
        size,
        np.array(ear),
        position_mm=np.c_[0.5 * wave(0.7), 0.5 * wave(1.2), -np.array(distance_mm)],
        turn=np.c_[0.17 * np.cos(bearing), 0.17 * np.sin(bearing), 0.1 * wave(0.6)],
        blur_px=np.maximum(0, wave(4.3) - 0.3) * min(size) / 130,
    )


def _grow_ear(kind: str, seed: int, side_px: int) -> _Ear:
    """Hairs grow only in the outer half of the canal."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, _HAIRS)
    outwards = np.c_[np.cos(angles), np.sin(angles), np.zeros(_HAIRS)]
    roots = CANAL_RADIUS_MM * outwards - np.outer(rng.uniform(11, 22, _HAIRS), (0, 0, 1))
    steps = -0.5 * outwards[:, None] + np.cumsum(rng.normal(0, 0.08, (_HAIRS, 8, 3)), axis=1)
    hairs = roots[:, None] + np.cumsum(steps, axis=1) - steps
    return _Ear(draw_eardrum(kind, seed, side_px), draw_skin(seed, side_px), hairs)


def _draw_room(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """Shelves of books and boxes against a pale wall."""
    room = np.full((side_px, side_px, 3), (150, 156, 150), np.uint8)
    shelf_px = side_px // 9
    for floor in range(shelf_px, side_px, shelf_px):
        edges = np.cumsum(rng.integers(side_px // 80, side_px // 14, 80))
        for left, right in pairwise(edges):
            top = floor - int(rng.uniform(0, 0.9) * shelf_px)
            room[top:floor, left:right] = rng.uniform(40, 190) + rng.uniform(-35, 35, 3)
        room[floor : floor + shelf_px // 10] = 225
    return room


def write_examination(
    path: Source,
    kinds: Sequence[str] = ("normal",),
    seed: int = 0,
    size: tuple[int, int] = (320, 240),
    seconds: tuple[float, float, float] = (0.5, 1.5, 1.5),
) -> PhantomExamination:
    """Write a `phantom_examination` at 30 frames a second, and return its truth."""
    examination = phantom_examination(kinds, seed, size, seconds)
    write_video(path, examination.frames(), FPS)
    return examination
