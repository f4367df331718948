"""Finding the eardrum: the deepest place at which the examiner dwells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.otoscopy.scoring.track import ENTRY_DEPTH, Track

_SHORTEST_LOOK_S = 0.25
_CLOSE_UP_DEPTH = 0.5  # a brief push this far beyond a long dwell is a close-up of the same drum
_DWELL_DEPTH = 0.15  # how much a held scope sways
_DRUM_DEPTH = 0.25  # from this far back, the drum still fills most of the view
_ODD_FRAME = 2.0  # more foreign than the dwell by this much: a stray frame of something else

_BRIEF_S = 0.7
_HAIRY_SHARE = 0.02
_DOUBTFUL = 0.7  # foreignness that a pale wall has as well as pale tissue


@dataclass(frozen=True, eq=False)
class Dwell:
    """The deepest place of a shot."""

    visit: range
    shot: range
    positions: np.ndarray  # of its frames in the track
    depth: float
    advance: float  # how much deeper it lies than the shot before it
    retreat: float  # and than the shot after it
    seconds: float
    foreignness: float
    clutter: float
    contrast: float

    @property
    def was_reached(self) -> bool:
        """Whether the way there, or back, led along a canal."""
        return max(self.advance, self.retreat) > ENTRY_DEPTH


def find_dwells(track: Track) -> list[Dwell]:
    return [_dwell(track, visit, shot) for visit in track.visits() for shot in track.shots(visit)]


def _dwell(track: Track, visit: range, shot: range) -> Dwell:
    depth, strangeness = track.depth[shot], track.strangeness[shot]
    level = _deepest_dwell(depth, track.frames_in(_SHORTEST_LOOK_S))
    is_trimmed = level - depth.min() < ENTRY_DEPTH
    is_there = (depth >= level - _DRUM_DEPTH) | is_trimmed
    is_there &= strangeness <= np.median(strangeness[is_there]) + _ODD_FRAME
    if not is_trimmed:
        is_there = _followed(is_there, track.is_lost[shot], track.frames_in(_SHORTEST_LOOK_S))
    there = np.flatnonzero(is_there)
    positions = shot.start + there
    return Dwell(
        visit,
        shot,
        positions,
        depth=level,
        advance=level - depth[: there[0] + 1].min(),
        retreat=level - depth[there[-1] :].min(),
        seconds=len(there) / track.fps,
        foreignness=float(np.median(strangeness[there])),
        clutter=float(np.quantile(track.clutter[positions], 0.75)),  # blur hides hairs
        contrast=float(np.quantile(track.contrast[positions], 0.75)),
    )


def _followed(is_there: np.ndarray, is_lost: np.ndarray, fewest_frames: int) -> np.ndarray:
    """Less the scraps between lost steps. A scope that is pulled out fast seems to stay deep."""
    run_of_frame = np.cumsum(is_lost)
    is_long = np.bincount(run_of_frame, is_there)[run_of_frame] >= fewest_frames
    return is_there & is_long if is_long.any() else is_there


def _deepest_dwell(depth: np.ndarray, fewest_frames: int) -> float:
    ordered = np.sort(depth)
    deepest = ordered[-min(fewest_frames, len(ordered))]
    levels = np.linspace(deepest, deepest - _CLOSE_UP_DEPTH, 11)
    near = [ordered[np.abs(ordered - level) <= _DWELL_DEPTH] for level in levels]
    return float(np.median(max(near, key=len)))


def eardrums_among(dwells: Sequence[Dwell], track: Track) -> list[Dwell]:
    """The dwells less those that are plainly something else, given the rest."""
    has_left_the_ear = track.is_outside.mean() > 0.1 or any(d.was_reached for d in dwells)
    if has_left_the_ear:
        dwells = [dwell for dwell in dwells if not _is_in_passing(dwell, dwells)]
    if any(dwell.seconds >= _BRIEF_S for dwell in dwells):
        dwells = [dwell for dwell in dwells if dwell.seconds >= _BRIEF_S or _is_a_visit(dwell)]
    # From the plainest up, so that two never rule each other out.
    kept = list(dwells)
    for dwell in sorted(dwells, key=lambda dwell: dwell.contrast):
        if not _is_a_visit(dwell) and any(_is_canal_beside(dwell, other) for other in kept):
            kept.remove(dwell)
    return kept


def _is_a_visit(dwell: Dwell) -> bool:
    """Reached and left along a canal. Then it is an ear, be it full of hair and wax."""
    return min(dwell.advance, dwell.retreat) > ENTRY_DEPTH


def _is_in_passing(dwell: Dwell, dwells: Sequence[Dwell]) -> bool:
    """Something in the room that looks a little like tissue."""
    if any(other.was_reached for other in dwells if other.visit == dwell.visit):
        return False
    return dwell.foreignness > _DOUBTFUL or dwell.seconds < _BRIEF_S


def _is_canal_beside(dwell: Dwell, other: Dwell) -> bool:
    """Hairs grow in the canal, its wall has little to show, and the examiner soon goes on."""
    is_hairy = dwell.clutter > max(_HAIRY_SHARE, 3 * other.clutter)
    is_bare = dwell.contrast < 0.5 * other.contrast and dwell.seconds < 0.5 * other.seconds
    if is_hairy or is_bare:
        return True
    if dwell.visit != other.visit or dwell.was_reached:
        return False
    onwards = other.advance if dwell.shot.start < other.shot.start else other.retreat
    return onwards > ENTRY_DEPTH or dwell.seconds < 0.25 * other.seconds
