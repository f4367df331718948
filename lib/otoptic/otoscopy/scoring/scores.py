"""Scoring every frame of a clip, and reading scores that came with its frames."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from otoptic.errors import InputError, OnError, UsageError, raise_error
from otoptic.otoscopy.clips.batch import map_clips
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.frame import Frame
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.otoscopy.clips.spans import Time
from otoptic.otoscopy.options import ALPHA_RADIUS_PX, Method, Part
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.tables.inputs import Inputs
from otoptic.tables.vocabulary import yes_or_no

log = logging.getLogger(__name__)

_NO_USABLE_FRAME = "no usable frame: all are black, blank or full of glare"
_NO_EAR = (
    "no eardrum: the scope is never seen to enter an ear and stay there. "
    "If this is other endoscopy, score it with --whole"
)


def score(
    inputs: Inputs,
    method: Method | str = Method.FOCUS,
    alpha_radius_px: float = ALPHA_RADIUS_PX,
    on_error: OnError = raise_error,
    *,
    whole: bool = False,
    start: Time = None,
    end: Time = None,
) -> Iterator[Record]:
    """Yield a record for each frame: where the scope is, and how sharp the eardrum is there.

    A recording of two ears gives two cases, `CASE:ear1` and `CASE:ear2`.

    Args:
        inputs: Videos, folders of frames, manifests or records.
        method: `focus`, or `otoxnet` for the index of Binol et al., which rates every frame.
        alpha_radius_px: For `otoxnet`, the radius of the alpha shape.
        on_error: Takes the error of a clip that fails. By default it is raised.
        whole: Rank every frame, without looking for an eardrum.
        start: Where to begin, in seconds or as `m:ss`, unless a clip's row says.
        end: Where to stop.

    Example:
        usable = [frame for frame in score("clip.mp4") if frame["usable"]]
    """
    if method not in list(Method):
        raise UsageError(f"the method must be {' or '.join(Method)}, not '{method}'")
    if not 2 <= alpha_radius_px <= 5000:
        raise UsageError(f"the alpha radius must be 2 to 5000 pixels, not {alpha_radius_px}")
    clips = gather_clips(inputs, on_error, start, end)
    if (alone := sum("image" in clip.fields for clip in clips)) > 1:
        log.info(
            "%d pictures are each ranked alone; to rank them together, name their folder", alone
        )

    def work(clip: Clip, on_error: OnError) -> list[Record]:
        if method == Method.OTOXNET:
            return _by_otoxnet(clip, on_error, alpha_radius_px)
        records = _by_focus(clip, on_error, whole)
        if _shows_no_ear(records):
            log.info("%s: %s", clip.source, _NO_EAR)
        return records

    return map_clips(work, clips, on_error)


def _by_focus(clip: Clip, on_error: OnError, whole: bool) -> list[Record]:
    from otoptic.otoscopy.scoring.examination import score_by_focus

    return score_by_focus(clip, on_error, whole)


def _by_otoxnet(clip: Clip, on_error: OnError, alpha_radius_px: float) -> list[Record]:
    from otoptic.otoscopy.scoring.otoxnet import judge_otoxnet, measure_otoxnet

    def measure(frame: Frame) -> Record:
        return clip.unscored(frame) | measure_otoxnet(frame.pixels, alpha_radius_px)

    records = list(ordered_map(measure, clip.read(on_error), clip.threads))
    verdicts = judge_otoxnet(records)
    for record, verdict in zip(records, verdicts, strict=True):
        record |= verdict | {"scoring": Method.OTOXNET.value}
    return records


def has_scores(clip: Clip) -> bool:
    return any(
        member.get("sharpness") is not None or not is_usable(member)
        for member in clip.members.values()
    )


def scored_cases(clip: Clip, on_error: OnError, whole: bool) -> list[Clip]:
    """The clip with the scores that it came with, or else a clip for each ear, by `focus`."""
    if has_scores(clip):
        return [clip.with_records(m | {"sharpness": _sharpness(m)} for m in clip.members.values())]
    records = _by_focus(clip, on_error, whole)
    return [
        replace(clip, fields=clip.fields | {"case": case}).with_records(
            record for record in records if record["case"] == case
        )
        for case in dict.fromkeys(record["case"] for record in records)
    ]


def _sharpness(record: Record) -> float | None:
    if not is_usable(record):
        return None
    value = record.get("sharpness")
    with suppress(ValueError):
        if 0 <= (number := float(str(value))) <= 1:  # a table's cells are text
            return number
    raise InputError(f"frame {record['frame']}: 'sharpness' must be from 0 to 1, not {value!r}")


def is_usable(record: Record) -> bool:
    return yes_or_no(record.get("usable")) is not False


def require_a_usable_frame(records: list[Record]) -> None:
    if not any(map(is_usable, records)):
        raise InputError(_NO_EAR if _shows_no_ear(records) else _NO_USABLE_FRAME)


def _shows_no_ear(records: list[Record]) -> bool:
    parts = {record.get("part") for record in records}
    return bool(parts) and parts <= {Part.CANAL, Part.OUTSIDE}
