"""Scoring every frame of a clip, in one pass and without keeping the frames."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import or_

from otoptic.errors import InputError, OnError, UsageError, raise_error
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import SCORE_FIELDS, Clip
from otoptic.otoscopy.clips.field import Field, Survey
from otoptic.otoscopy.clips.gathering import Inputs, gather_clips
from otoptic.otoscopy.clips.video import Frame
from otoptic.otoscopy.options import ALPHA_RADIUS_PX, Method
from otoptic.otoscopy.scoring.focus import judge_focus, measure_focus
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.tables.vocabulary import yes_or_no

log = logging.getLogger(__name__)

NO_USABLE_FRAME = "no usable frame: all are black, blank or full of glare"

_OPENING_FRAMES = 48
_SURVEY_STEP = 4


def score(
    inputs: Inputs,
    method: Method | str = Method.FOCUS,
    alpha_radius_px: float = ALPHA_RADIUS_PX,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Yield a record with `sharpness`, `glare` and `usable` for each frame of each clip."""
    if method not in list(Method):
        raise UsageError(f"the method must be {' or '.join(Method)}, not '{method}'")
    if not 2 <= alpha_radius_px <= 5000:
        raise UsageError(f"the alpha radius must be 2 to 5000 pixels, not {alpha_radius_px}")
    work = partial(score_clip, method=Method(method), alpha_radius_px=alpha_radius_px)
    clips = gather_clips(inputs, on_error)
    if (alone := sum("image" in clip.fields for clip in clips)) > 1:
        log.info(
            "%d pictures are each ranked alone; to rank them together, name their folder", alone
        )
    return map_clips(work, clips, on_error)


def score_clip(
    clip: Clip,
    on_error: OnError,
    method: Method = Method.FOCUS,
    alpha_radius_px: float = ALPHA_RADIUS_PX,
) -> list[Record]:
    if method is Method.FOCUS:
        return _by_focus(clip, on_error)
    from otoptic.otoscopy.scoring.otoxnet import judge_otoxnet, measure_otoxnet

    def measure(frame: Frame) -> Record:
        return _unscored(clip, frame) | measure_otoxnet(frame.pixels, alpha_radius_px)

    records = list(ordered_map(measure, clip.read(on_error), clip.threads))
    return list(map(or_, records, judge_otoxnet(records)))


def has_scores(clip: Clip) -> bool:
    return any(member.get("sharpness") is not None for member in clip.members.values())


def with_scores(clip: Clip, on_error: OnError) -> Clip:
    """The clip with a score in each frame's record: the one it came with, or else by `focus`."""
    if not has_scores(clip):
        return clip.with_records(score_clip(clip, on_error))
    return clip.with_records(m | {"sharpness": _sharpness(m)} for m in clip.members.values())


def _sharpness(record: Record) -> float:
    value = record.get("sharpness")
    with suppress(ValueError):
        if 0 <= (number := float(str(value))) <= 1:  # a table's cells are text
            return number
    raise InputError(f"frame {record['frame']}: 'sharpness' must be from 0 to 1, not {value!r}")


def is_usable(record: Record) -> bool:
    return yes_or_no(record.get("usable")) is not False


def _unscored(clip: Clip, frame: Frame) -> Record:
    return {name: value for name, value in clip.record(frame).items() if name not in SCORE_FIELDS}


def _by_focus(clip: Clip, on_error: OnError, known: Field | None = None) -> list[Record]:
    """Measure in the field of the opening frames, and start over if the rest belie it."""
    frames = clip.read_small(on_error if known is None else lambda _: None, grey=True)
    opening = list(islice(frames, _OPENING_FRAMES))
    if not opening:
        return []
    survey = Survey(frame.pixels for frame in opening[:: 1 + len(opening) // 16])
    field = known or survey.field()
    records, measures = [], []
    for position, frame in enumerate(chain(opening, frames)):
        if position >= _OPENING_FRAMES and position % _SURVEY_STEP == 0:
            survey.add(frame.pixels)
        records.append(_unscored(clip, frame))
        measures.append(measure_focus(frame.pixels, field))
    if known or field.serves_for(overall := survey.field()):
        return list(map(or_, records, judge_focus(measures)))
    return _by_focus(clip, on_error, overall)
