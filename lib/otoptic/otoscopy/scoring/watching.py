"""One pass over a clip, which measures every frame and follows the scope."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import cv2
import numpy as np

from otoptic.errors import OnError
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Field, Survey
from otoptic.otoscopy.clips.frame import Frame
from otoptic.otoscopy.clips.spans import is_timed
from otoptic.otoscopy.scoring.focus import Measure, glare_of, measure_focus
from otoptic.otoscopy.scoring.glances import Glance, foreignness, glance_at
from otoptic.otoscopy.scoring.odometer import Odometer
from otoptic.otoscopy.scoring.track import SURELY_FOREIGN, THICKET, Track
from otoptic.parallel import ordered_map
from otoptic.records import Record

_OPENING_FRAMES = 48
_SURVEY_STEP = 6
_JUDGING_STEP = 3  # frames between judgements of foreignness, while the scene stays the same
_FLASH = 0.1  # a change in the share of glare
_USUAL_FPS = 30.0


@dataclass(frozen=True, eq=False)
class Watched:
    """One entry for each frame in the lists."""

    records: list[Record]
    measures: list[Measure]
    fields: list[Field | None]  # the one that each was measured in, if it was
    field: Field  # the one that the whole clip bears out
    track: Track


def watch(clip: Clip, on_error: OnError, follow: bool) -> Watched | None:
    """Measure the clip's frames, or return None if none can be read."""
    frames = clip.read_small(on_error)
    opening = list(islice(frames, _OPENING_FRAMES))
    if not opening:
        return None
    survey = Survey(frame.pixels for frame in opening[:: 1 + len(opening) // 16])
    follower = _Follower()
    records: list[Record] = []
    fields: list[Field | None] = []

    def looks() -> Iterator[_Look]:
        for frame, field in _in_fields(chain(opening, frames), survey):
            glance = glance_at(frame.pixels, field)
            may_be_drum = follower.follow(glance) if follow else True
            records.append(clip.unscored(frame))
            fields.append(field if may_be_drum else None)
            yield _Look(frame, glance, field, may_be_drum)

    # Following goes frame by frame, and measuring goes on beside it.
    measures = list(ordered_map(_measured, looks(), max(1, clip.threads - 1)))
    return Watched(records, measures, fields, survey.field(), follower.track(records, measures))


class _Look(NamedTuple):
    frame: Frame
    glance: Glance
    field: Field
    may_be_drum: bool


def _measured(look: _Look) -> Measure:
    if look.may_be_drum:
        return measure_focus(_grey(look.frame), look.glance, look.field)
    # `measure_again` makes up for it, should this be the drum after all.
    return Measure(None, glare_of(_grey(look.frame)[look.field.box], look.field))


class _Follower:
    """Gathers a clip's track."""

    def __init__(self) -> None:
        self.odometer = Odometer()
        self.sights: list[tuple[float, float, float]] = []  # foreignness, clutter and contrast
        self.is_in_a_room = False

    def follow(self, glance: Glance) -> bool:
        """Take in the next frame, and say whether it could well be of an eardrum."""
        self.odometer.advance(glance)
        foreign = np.nan
        if np.isnan(self.odometer.zooms[-1]) or len(self.sights) % _JUDGING_STEP == 0:
            foreign = foreignness(glance)
            self.is_in_a_room = foreign > SURELY_FOREIGN
        clutter = glance.share(glance.clutter)
        self.sights.append((foreign, clutter, glance.contrast))
        return not self.is_in_a_room and clutter < THICKET

    def track(self, records: list[Record], measures: list[Measure]) -> Track:
        zooms = np.array(self.odometer.zooms)
        glare = np.array([measure.glare for measure in measures[: len(zooms)]])
        is_a_flash = np.abs(np.diff(glare, prepend=glare[:1])) > _FLASH
        zooms[np.isnan(zooms) & is_a_flash] = 0  # it hides the motion, but is no cut
        return Track(_fps(records), zooms, *np.reshape(self.sights, (-1, 3)).T)


def measure_again(clip: Clip, watched: Watched, positions: Iterable[int]) -> None:
    """Replace those of these measures that were skipped, or made in a field since belied."""
    stale = {
        field for field in set(watched.fields) if not (field and field.serves_for(watched.field))
    }
    places = {watched.records[p]["frame"]: p for p in positions if watched.fields[p] in stale}
    for frame in clip.read_small(lambda _: None, places, watched.field.lit.shape):
        glance = glance_at(frame.pixels, watched.field)
        watched.measures[places[frame.index]] = measure_focus(_grey(frame), glance, watched.field)


def _in_fields(frames: Iterable[Frame], survey: Survey) -> Iterator[tuple[Frame, Field]]:
    """Each frame with the field as far as it is known. A recording may open in the dark."""
    field = survey.field()
    review_at = 1.5 * _OPENING_FRAMES
    for position, frame in enumerate(frames):
        if position >= _OPENING_FRAMES and position % _SURVEY_STEP == 0:
            survey.add(frame.pixels)
        if position >= review_at:
            review_at *= 2
            if not field.serves_for(latest := survey.field()):
                field = latest
        yield frame, field


def _grey(frame: Frame) -> np.ndarray:
    return cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)


def _fps(records: list[Record]) -> float:
    times = [record["time"] for record in records if is_timed(record)]
    steps = np.diff(times)
    return float(np.clip(1 / np.median(steps[steps > 0]), 1, 240)) if any(steps > 0) else _USUAL_FPS
