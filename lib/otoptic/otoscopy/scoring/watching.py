"""One pass over a clip, which measures every frame and follows the scope."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import cv2
import numpy as np

from otoptic.errors import OnError
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Field, Survey
from otoptic.otoscopy.clips.frame import Frame
from otoptic.otoscopy.scoring.focus import Measure, glare_of, measure_focus
from otoptic.otoscopy.scoring.glances import foreignness, glance_at
from otoptic.otoscopy.scoring.odometer import Odometer
from otoptic.otoscopy.scoring.track import SURELY_FOREIGN, THICKET, Track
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
    odometer, is_in_a_room = Odometer(), False
    records, measures, fields, course = [], [], [], []
    for position, (frame, field) in enumerate(_in_fields(chain(opening, frames), survey)):
        glance = glance_at(frame.pixels, field)
        records.append(clip.unscored(frame))
        is_worth_measuring = True
        if follow:
            odometer.advance(glance)
            is_due = np.isnan(odometer.zooms[-1]) or position % _JUDGING_STEP == 0
            foreign = foreignness(glance) if is_due else np.nan
            clutter = glance.share(glance.clutter)
            course.append((foreign, clutter, glance.contrast))
            is_in_a_room = foreign > SURELY_FOREIGN if is_due else is_in_a_room
            is_worth_measuring = not is_in_a_room and clutter < THICKET
        if is_worth_measuring:
            measures.append(measure_focus(_grey(frame), glance, field))
        else:  # `measure_again` makes up for it, should this be the drum after all
            measures.append(Measure(None, glare_of(_grey(frame)[field.box], field)))
        fields.append(field if is_worth_measuring else None)
    zooms = np.array(odometer.zooms)
    if follow:  # a flash hides the motion, but is no cut
        glare = [measure.glare for measure in measures]
        zooms[np.isnan(zooms) & (np.abs(np.diff(glare, prepend=glare[0])) > _FLASH)] = 0
    track = Track(_fps(records), zooms, *np.reshape(course, (-1, 3)).T)
    return Watched(records, measures, fields, survey.field(), track)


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
    times = [record["time"] for record in records if isinstance(record["time"], int | float)]
    steps = np.diff(times)
    return float(np.clip(1 / np.median(steps[steps > 0]), 1, 240)) if any(steps > 0) else _USUAL_FPS
