"""Telling a recording's ears apart, and where the scope is in each frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from otoptic.otoscopy.options import Part
from otoptic.otoscopy.scoring.dwells import Dwell, eardrums_among, find_dwells
from otoptic.otoscopy.scoring.likeness import Landmarks, zoom_between
from otoptic.otoscopy.scoring.track import ENTRY_DEPTH, THICKET, Track

LookAt = Callable[[Iterable[int]], Mapping[int, Landmarks]]  # by position in the track

_LOOKS_A_DWELL = 4
_MAX_COMPARED = 12  # dwells: every pair is compared


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """One entry for each frame in the arrays."""

    part: np.ndarray
    visit: np.ndarray  # from 1; 0 outside
    ear: np.ndarray  # from 0; a frame outside goes with the next ear
    zoom: np.ndarray  # 1 at the drum and less on the way; NaN if no way there was followed
    passed_over: list[np.ndarray] = field(default_factory=list)  # what else might be a drum

    @classmethod
    def at_the_drum(cls, count: int) -> "Whereabouts":
        part, zoom = np.full(count, Part.DRUM, object), np.full(count, np.nan)
        return cls(part, visit=np.ones(count, int), ear=np.zeros(count, int), zoom=zoom)


def find_ears(track: Track, focus: np.ndarray, look_at: LookAt) -> Whereabouts:
    """`look_at` reads frames again, and is called only if there may be several ears."""
    dwells = find_dwells(track)
    drums = eardrums_among(dwells, track)
    # A pause on the way to a drum that was followed in is not worth a word.
    settled = {drum.visit for drum in drums if drum.advance > ENTRY_DEPTH}
    others = (dwell for dwell in dwells if dwell not in drums and dwell.seconds >= 1)
    passed_over = [
        dwell.positions
        for dwell in others
        if dwell.visit not in settled or dwell.clutter < THICKET / 2
    ]
    ears = [[drum] for drum in drums]
    if 1 < len(drums) <= _MAX_COMPARED:
        ears = _Comparison(track, drums, np.nan_to_num(focus), look_at).ears()
    elif drums:
        ears = [[d for d in drums if d.visit == v] for v in dict.fromkeys(d.visit for d in drums)]
    zoom = np.full(len(focus), np.nan)
    for drum in drums:
        if drum.was_reached:
            zoom[drum.shot] = np.exp(track.depth[drum.shot] - drum.depth)
    return Whereabouts(*_labels(len(focus), dwells, ears), zoom, passed_over)


def _labels(
    count: int, dwells: Sequence[Dwell], ears: Sequence[Sequence[Dwell]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    part, visit = np.full(count, Part.OUTSIDE, object), np.zeros(count, int)
    ear_of = {drum: number for number, drums in enumerate(ears) for drum in drums}
    for dwell in dwells:
        if dwell.was_reached or dwell in ear_of:
            part[dwell.visit] = Part.CANAL
    ear = np.zeros(count, int)
    visits, last = 0, None
    for drum in sorted(ear_of, key=lambda drum: drum.shot.start):
        part[drum.positions] = Part.DRUM
        if last is None or drum.visit != last.visit:
            visits += 1
            visit[drum.visit] = visits
            ear[last.visit.stop if last else 0 :] = ear_of[drum]
        elif ear_of[drum] != ear_of[last]:  # an editor's cut from one ear to another
            visits += 1
            visit[last.shot.stop : drum.visit.stop] = visits
            ear[last.shot.stop :] = ear_of[drum]
        last = drum
    return part, visit, ear


class _Comparison:
    """Which dwells show the same ear, by a few sharp frames of each."""

    def __init__(
        self, track: Track, drums: Sequence[Dwell], focus: np.ndarray, look_at: LookAt
    ) -> None:
        self.track, self.drums = track, drums
        self.looks = {drum: self._best_looks(drum, focus) for drum in drums}
        ends = [end for drum in drums for end in (drum.shot[0], drum.shot[-1])]
        self.landmarks = look_at({*ends, *(n for looks in self.looks.values() for n in looks)})

    @staticmethod
    def _best_looks(drum: Dwell, focus: np.ndarray) -> list[int]:
        runs = np.array_split(drum.positions, min(_LOOKS_A_DWELL, len(drum.positions)))
        return [int(run[focus[run].argmax()]) for run in runs]

    def ears(self) -> list[list[Dwell]]:
        """The dwells of each ear, less any that turns out to lie on the way to another."""
        ear_of = {drum: number for number, drum in enumerate(self.drums)}
        shallow = set()
        for a, b in combinations(self.drums, 2):
            deeper_by = self._depth_between(a, b)
            if deeper_by is not None and abs(deeper_by) > ENTRY_DEPTH:
                shallow.add(a if deeper_by > 0 else b)
            if deeper_by is not None or not self._are_apart(a, b):
                first, second = sorted([ear_of[a], ear_of[b]])
                ear_of = {drum: first if ear == second else ear for drum, ear in ear_of.items()}
        kept = [drum for drum in self.drums if drum not in shallow] or self.drums
        numbers = dict.fromkeys(ear_of[drum] for drum in kept)
        return [[drum for drum in kept if ear_of[drum] == number] for number in numbers]

    def _depth_between(self, a: Dwell, b: Dwell) -> float | None:
        """How much deeper `b` lies than `a`, or None if they have nothing in common."""
        pairs = list(product(self.looks[a], self.looks[b]))
        if a.shot.stop == b.shot.start:  # frames may only have been dropped
            pairs.append((a.shot[-1], b.shot[0]))
        for first, second in pairs:
            if (zoom := self._zoom(first, second)) is not None:
                depth = self.track.depth
                return (depth[first] - a.depth) + zoom + (b.depth - depth[second])
        return None

    def _are_apart(self, a: Dwell, b: Dwell) -> bool:
        """Within a visit, failing to match says nothing unless each dwell matches itself."""
        are_neighbours = self.drums.index(b) == self.drums.index(a) + 1
        if a.visit != b.visit or not are_neighbours:
            return True
        return all(
            any(self._zoom(*pair) is not None for pair in combinations(self.looks[dwell], 2))
            for dwell in (a, b)
        )

    def _zoom(self, first: int, second: int) -> float | None:
        if first not in self.landmarks or second not in self.landmarks:
            return None
        return zoom_between(self.landmarks[first], self.landmarks[second])
