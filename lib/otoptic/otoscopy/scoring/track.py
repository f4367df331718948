"""The scope's course through a recording: in and out of ears, and across an editor's cuts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from otoptic.otoscopy.clips.ffmpeg import runs_of

# Depth is the logarithm of the zoom, so 0.7 is twice as near. From the outer ear to the eardrum
# it grows by about 3.
ENTRY_DEPTH = 0.7
_EXIT_DEPTH = 1.2  # backing out this far and going in again may be a change of ears
_DRIFT_PER_S = 0.04  # what following a tilted surface adds by itself
_STEADY_PER_S = 0.5
_STEADY_FRAMES = 4
_CUT_FRAMES = 2  # a cut may leave a frame that is a mixture

_FOREIGN = 1.7  # between tissue and rooms: see `foreignness`
_UNUSUAL = 1.1  # a room does not end where it looks a little less foreign
SURELY_FOREIGN = 3.2  # more than any wax
_JUDGED_OVER_S = 0.5
THICKET = 0.1  # of the field: so many hairs that the scope is hard to follow
_BLIND_S = 0.3  # in this time the scope could have gone anywhere


@dataclass(frozen=True, eq=False)
class Track:
    """One entry for each frame in every array."""

    fps: float
    zoom: np.ndarray  # since the frame before; NaN where the two have nothing in common
    foreignness: np.ndarray  # NaN where it could not be judged
    clutter: np.ndarray  # the share of the field that hairs cover
    contrast: np.ndarray

    def frames_in(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))

    @cached_property
    def is_lost(self) -> np.ndarray:
        return np.isnan(self.zoom)

    @cached_property
    def _blind_spells(self) -> list[range]:
        """The runs of steps that could not be followed, between steps that could."""
        return [run for run in _runs(self.is_lost) if run.start > 0 and run.stop < len(self.zoom)]

    @cached_property
    def depth(self) -> np.ndarray:
        steps = np.nan_to_num(self.zoom)
        for spell in self._blind_spells:
            if len(spell) <= _CUT_FRAMES:  # the scope went on as it did before and after
                steps[spell] = (steps[spell.start - 1] + steps[spell.stop]) / 2
        creep = _windows(steps, self.frames_in(2)).mean(axis=1)
        return np.cumsum(steps - np.clip(creep, -_DRIFT_PER_S / self.fps, _DRIFT_PER_S / self.fps))

    @cached_property
    def strangeness(self) -> np.ndarray:
        """`foreignness`, with the last that could be judged for a frame that could not."""
        judged = np.flatnonzero(~np.isnan(self.foreignness))
        if not len(judged):
            return np.zeros(len(self.zoom))
        latest = np.searchsorted(judged, np.arange(len(self.zoom)), side="right") - 1
        return self.foreignness[judged[np.maximum(latest, 0)]]

    @cached_property
    def is_outside(self) -> np.ndarray:
        usual = np.median(_windows(self.strangeness, self.frames_in(_JUDGED_OVER_S)), axis=1)
        outside = np.zeros(len(usual), bool)
        entered = 0
        for run in _runs(usual > _UNUSUAL):
            is_foreign = (usual[run] > _FOREIGN).mean() > 0.3
            if is_foreign and not self._leads_on_from(range(entered, run.start), run):
                outside[run], entered = True, run.stop
        return outside

    def _leads_on_from(self, tissue: range, odd: range) -> bool:
        """Whether the scope advanced through tissue to this odd sight, such as wax or a tube."""
        if not tissue or np.median(self.strangeness[odd]) > SURELY_FOREIGN:
            return False
        on_the_way = self.is_lost[max(odd.start - _STEADY_FRAMES, 1) : odd.start + _STEADY_FRAMES]
        advance = np.median(self.depth[odd]) - self.depth[tissue].min()
        is_a_thicket = len(odd) < self.frames_in(2) and np.median(self.clutter[odd]) > THICKET
        return bool(advance > _EXIT_DEPTH and (is_a_thicket or not on_the_way.any()))

    def visits(self) -> list[range]:
        """The stretches inside an ear."""
        return [visit for run in _runs(~self.is_outside) for visit in self._split_at_exits(run)]

    def _split_at_exits(self, run: range) -> Iterator[range]:
        start = peak = valley = run.start
        for position in run:
            depth = self.depth[position]
            if depth < self.depth[valley]:
                valley = position
            if min(self.depth[peak], depth) - self.depth[valley] > _EXIT_DEPTH:
                yield range(start, valley)
                start = peak = valley
            if depth > self.depth[peak]:
                peak = valley = position
        yield range(start, run.stop)

    def shots(self, visit: range) -> list[range]:
        """A visit's stretches between hard cuts, and between blind spells before an advance."""
        cuts = []
        for spell in self._blind_spells:
            if visit.start < spell.start and spell.stop < visit.stop:
                ahead = self.depth[spell.stop : visit.stop]
                goes_on = ahead.max() - ahead[0] > ENTRY_DEPTH
                if self._is_a_cut(spell) or (goes_on and len(spell) >= self.frames_in(_BLIND_S)):
                    cuts.append(spell[-1])
        return [range(*ends) for ends in pairwise([visit.start, *cuts, visit.stop])]

    def _is_a_cut(self, spell: range) -> bool:
        """A step that cannot be followed, amid steps that can. A jerk blurs several frames."""
        before = self.zoom[max(spell.start - _STEADY_FRAMES, 1) : spell.start]
        after = self.zoom[spell.stop : spell.stop + _STEADY_FRAMES]
        if len(spell) > _CUT_FRAMES or np.isnan([*before, *after]).any():
            return False
        # On the way in, one near hair can hide everything for a frame.
        return min(abs(before.mean()), abs(after.mean())) * self.fps < _STEADY_PER_S


def _windows(values: np.ndarray, count: int) -> np.ndarray:
    """A row for each value, of about `count` values around it."""
    reach = count // 2
    return sliding_window_view(np.pad(values, reach, mode="symmetric"), 2 * reach + 1)


def _runs(mask: np.ndarray) -> list[range]:
    return [range(first, last + 1) for first, last in runs_of(np.flatnonzero(mask).tolist())]
