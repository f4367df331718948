"""Scoring a recording by `focus`: a case for each ear, with only its eardrum's frames ranked."""

import logging
from collections.abc import Iterable

import numpy as np

from otoptic.errors import InputError, OnError, some
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.spans import clock, is_timed
from otoptic.otoscopy.options import Method, Part
from otoptic.otoscopy.scoring.dwells import find_dwells
from otoptic.otoscopy.scoring.ears import Whereabouts, find_ears
from otoptic.otoscopy.scoring.focus import focus_of, from_afar, judge_focus
from otoptic.otoscopy.scoring.likeness import Landmarks, find_landmarks
from otoptic.otoscopy.scoring.track import Track
from otoptic.otoscopy.scoring.watching import Watched, measure_again, watch
from otoptic.records import Record
from otoptic.tables.names import name_key
from otoptic.tables.vocabulary import patient_column

log = logging.getLogger(__name__)

_MIN_FRAMES_OF_A_RECORDING = 10
_TRUE_OF_BOTH_EARS = {"case", "video", "start", "end"}


def score_by_focus(clip: Clip, on_error: OnError, whole: bool) -> list[Record]:
    watched = watch(clip, on_error, follow=not whole)
    if watched is None:
        return []
    count = len(watched.records)
    are_stills = not whole and not _is_a_recording(clip, watched)
    where = Whereabouts.at_the_drum(count) if whole or are_stills else _whereabouts(clip, watched)
    measure_again(clip, watched, np.flatnonzero(where.part == Part.DRUM))
    cases = _cases(clip, watched.records, where)
    verdicts = _verdicts(watched, where, are_stills and _show_many_scenes(watched.track))
    for position, record in enumerate(watched.records):
        record |= {"case": cases[where.ear[position]], **verdicts[position]}
        record["part"] = None if whole else str(where.part[position])
        record["visit"] = None if whole else int(where.visit[position]) or None
        zoom = float(where.zoom[position])
        record["zoom"] = None if np.isnan(zoom) else round(zoom, 3)
        record["scoring"] = Method.FOCUS.value
    return watched.records


def _is_a_recording(clip: Clip, watched: Watched) -> bool:
    """Otherwise the frames are stills that someone chose, and show what they were meant to."""
    if not clip.members:
        return True
    if len(watched.records) < _MIN_FRAMES_OF_A_RECORDING:
        return False
    return all(map(is_timed, watched.records)) or _runs_like_a_film(watched.track)


def _show_many_scenes(track: Track) -> bool:
    changes = track.is_lost[1:]
    return bool(changes.all() or changes.sum() > max(4, 0.1 * len(changes)))


def _runs_like_a_film(track: Track) -> bool:
    if track.is_outside.mean() > 0.8:
        return True
    is_smooth = track.is_lost[~track.is_outside].mean() < 0.1
    return bool(is_smooth and any(dwell.was_reached for dwell in find_dwells(track)))


def _whereabouts(clip: Clip, watched: Watched) -> Whereabouts:
    def look_at(positions: Iterable[int]) -> dict[int, Landmarks]:
        places = {watched.records[position]["frame"]: position for position in positions}
        frames = clip.read_small(lambda _: None, places, watched.field.lit.shape)
        return {places[f.index]: find_landmarks(f.pixels, watched.field) for f in frames}

    where = find_ears(watched.track, focus_of(watched.measures), look_at)
    if where.passed_over and (where.part == Part.DRUM).any():
        times = some(_stretch(watched.records, positions) for positions in where.passed_over)
        advice = "if that is an eardrum, name it with `start` and `end`"
        log.info("%s: passed over %s; %s", clip.source, times, advice)
    return where


def _cases(clip: Clip, records: list[Record], where: Whereabouts) -> list[str]:
    """The name of each ear's case."""
    case, ears = clip.fields["case"], range(where.ear.max() + 1)
    if len(ears) == 1:
        return [case]
    is_drum = where.part == Part.DRUM
    times = some(_stretch(records, np.flatnonzero(is_drum & (where.ear == n))) for n in ears)
    found = f"{len(ears)} different eardrums are in view ({times})"
    labels = [
        f"'{name}'"
        for name, value in clip.fields.items()
        if value not in (None, "")
        and name_key(name) not in _TRUE_OF_BOTH_EARS
        and not patient_column([name])
    ]
    if labels:
        raise InputError(
            f"{found}, but there is one {some(labels)} for all. Give each ear a row of its own, "
            "with the columns `start` and `end` in seconds or m:ss"
        )
    cases = [f"{case}:ear{number + 1}" for number in ears]
    log.info("%s: %s, so the cases are %s", clip.source, found, some(cases))
    return cases


def _stretch(records: list[Record], positions: np.ndarray) -> str:
    first, last = records[positions[0]], records[positions[-1]]
    if is_timed(first) and is_timed(last):
        return f"{clock(first['time'])} to {clock(last['time'])}"
    return f"frames {first['frame']} to {last['frame']}"


def _verdicts(watched: Watched, where: Whereabouts, are_unrelated: bool) -> list[Record]:
    """Each ear's drum frames are ranked among themselves, and no others are."""
    verdicts: list[Record] = [
        {"sharpness": None, "glare": round(measure.glare, 4), "usable": False, "focus": None}
        for measure in watched.measures
    ]
    for ear in range(where.ear.max() + 1):
        positions = np.flatnonzero((where.part == Part.DRUM) & (where.ear == ear))
        measures = [from_afar(watched.measures[n], where.zoom[n]) for n in positions]
        judged = judge_focus(measures, are_unrelated)
        for position, verdict in zip(positions, judged, strict=True):
            verdicts[position] = verdict
    return verdicts
