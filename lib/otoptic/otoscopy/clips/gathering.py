"""Turning files, folders, manifests and records into clips, each of one ear."""

import logging
import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from otoptic.errors import InputError, OnError, counted, reporting, some
from otoptic.files import (
    ANIMATION_SUFFIXES,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    natural_key,
    visible_files,
)
from otoptic.otoscopy.clips.clip import (
    FRAME_FIELDS,
    SCORE_FIELDS,
    SET_ASIDE,
    Clip,
    differing_fields,
)
from otoptic.otoscopy.clips.spans import (
    NO_TIMES,
    WHOLE_CLIP,
    Time,
    span_of,
    span_of_options,
    with_span,
)
from otoptic.otoscopy.clips.video import is_animated
from otoptic.records import Record, case_of, common_fields
from otoptic.tables.inputs import Inputs, gather
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import names_a_side, patient_column

log = logging.getLogger(__name__)

# Not a name and a counter: 1.033, 12-00-59, 12h00m59s033.
_ENDS_IN_A_TIME = re.compile(r"(\d\.\d+|(?<!\d)\d\d[-:h]\d\d[-:m]\d\d(\D\d+)?)$")


def gather_clips(
    inputs: Inputs, on_error: OnError, start: Time = None, end: Time = None
) -> list[Clip]:
    """The clips that paths, manifests or records name. Their frames may come in any order."""
    options = span_of_options(start, end)
    groups: dict[tuple, list[Record]] = defaultdict(list)
    set_aside: set[str] = set()
    for given in gather(inputs, "video", on_error):
        taken = _taken_names(given)
        set_aside |= taken
        given = {SET_ASIDE + k if k in taken else k: value for k, value in given.items()}
        with reporting(given["case"], on_error):
            for record in _expanded(with_span(given, options)):
                is_picture = bool(record.get("image"))
                span = None if is_picture or "frame" in record else span_of(record)
                groups[record["case"], record.get("video"), is_picture, span].append(record)
    for name in sorted(set_aside):
        log.info("frames have their own '%s', so they carry yours as '%s'", name, SET_ASIDE + name)
    spans = Counter((case, video) for case, video, _, span in groups if span)
    clips = []
    for (case, video, _, span), records in groups.items():
        if span and spans[case, video] > 1:  # stretches of one recording are cases of their own
            records = [record | {"case": f"{case}:{span}"} for record in records]
        with reporting(records[0]["case"], on_error):
            clips.append(_clip(records))
    return clips


def _taken_names(record: Record) -> set[str]:
    """The user's own fields that are named like those that a frame will get."""
    if record.get("frame") is None and not record.get("image"):
        return record.keys() & FRAME_FIELDS - {"frame", "image"}
    if "sharpness" in record or "usable" in record:  # scores, of ours or of the user's
        return set()
    return record.keys() & SCORE_FIELDS


def _expanded(record: Record) -> list[Record]:
    """Records of single pictures, single frames or whole videos, whatever `record` points at."""
    name = "image" if record.get("image") else "video"
    if not record.get(name):
        raise InputError("the record has neither 'video' nor 'image'")
    path, frame = Path(record[name]), record.get("frame")
    rest = {k: v for k, v in record.items() if k != name and (k != "frame" or v is not None)}
    if frame is not None and (type(frame) is not int or not 0 <= frame < 2**31):
        raise InputError(f"'frame' must be a whole number from 0, not {frame!r}")
    if path.is_dir():
        return _folder_records(path, rest)
    is_picture = path.suffix.lower() in IMAGE_SUFFIXES and (name == "image" or _is_still(path))
    return [{"case": record["case"], "image" if is_picture else "video": str(path)} | rest]


def _is_still(picture: Path) -> bool:
    return picture.suffix.lower() not in ANIMATION_SUFFIXES or not is_animated(picture)


def _folder_records(folder: Path, fields: Record) -> list[Record]:
    """A record for each video below a folder, or else for each picture."""
    pictures = list(filter(_is_still, visible_files(folder, IMAGE_SUFFIXES)))
    if videos := _videos(folder, pictures):
        if pictures:
            log.info(
                "%s: reading the videos, not the %s", folder, counted(len(pictures), "picture")
            )
        names = (case_of(Path(fields["case"], video.relative_to(folder))) for video in videos)
        return [fields | {"case": n, "video": str(v)} for n, v in zip(names, videos, strict=True)]
    if not pictures:
        raise InputError("the folder has no videos or pictures", folder)
    cases: dict[str, list[Path]] = defaultdict(list)
    for parent, siblings in groupby(sorted(pictures, key=lambda p: p.parent), lambda p: p.parent):
        for name, series in _series(list(siblings)).items():
            cases[Path(fields["case"], parent.relative_to(folder), name).as_posix()] += series
    records = [
        fields | {"case": case, "image": str(picture), "frame": number}
        for case in sorted(cases, key=natural_key)
        for number, picture in enumerate(cases[case])
        if fields.get("frame", number) == number
    ]
    if not records:
        raise InputError(f"the folder has no frame {fields['frame']}", folder)
    return records


def _videos(folder: Path, pictures: list[Path]) -> list[Path]:
    """A GIF or the like counts, unless it is a preview: of a video of its name, or of pictures."""
    videos = visible_files(folder, VIDEO_SUFFIXES)
    previewed = {path.with_suffix("") for path in [*videos, *pictures]}
    animations = filter(is_animated, visible_files(folder, ANIMATION_SUFFIXES))
    others = [path for path in animations if path.with_suffix("") not in previewed]
    if pictures and not videos:
        others = [path for path in others if path.suffix.lower() != ".gif"]
    return sorted(videos + others, key=natural_key)


def _series(pictures: list[Path]) -> dict[str, list[Path]]:
    """One folder's pictures, by name if it holds several runs: `p01_001`..., `p02_001`..."""
    named = defaultdict(list)
    for picture in pictures:
        is_timed = _ENDS_IN_A_TIME.search(picture.stem)
        named["" if is_timed else re.sub(r"[\s_.(-]*\d+\)?$", "", picture.stem)].append(picture)
    if sum(len(series) > 1 for series in named.values()) < 2:
        return {"": pictures}
    log.info("%s: a clip for each run of names: %s", pictures[0].parent, some(filter(None, named)))
    return named


def _clip(records: list[Record]) -> Clip:
    _require_one_ear(records)
    if records[0].get("image") and any("frame" not in record for record in records):
        numbers = {image: n for n, image in enumerate(dict.fromkeys(r["image"] for r in records))}
        records = [record | {"frame": numbers[record["image"]]} for record in records]
    _require_repeats_to_agree(records)
    if "frame" not in records[0]:
        return Clip(records[0], span=span_of(records[0]))
    records = sorted(filter(_is_in_its_span, records), key=lambda record: record["frame"])
    if not records:
        raise InputError("no frame lies from 'start' to 'end'")
    return Clip(common_fields(records)).with_records(records)


def _is_in_its_span(record: Record) -> bool:
    span = span_of(record)
    if span == WHOLE_CLIP:
        return True
    try:
        time_s = float(record["time"])
    except (KeyError, TypeError, ValueError):
        raise InputError(NO_TIMES) from None
    return span.has_begun(time_s) and not span.is_over(time_s)


def _require_one_ear(records: list[Record]) -> None:
    for name in differing_fields(records):
        if names_a_side(name) or patient_column([name]):
            values = {value_key(r[name]): r[name] for r in records if r.get(name) is not None}
            if len(values) > 1:
                cause = f"one case has several values of '{name}' ({some(values.values())})"
                raise InputError(f"{cause}; give each ear its own 'case'")


def _require_repeats_to_agree(records: list[Record]) -> None:
    seen: dict[int | None, Record] = {}
    for record in records:
        number = record.get("frame")
        if (first := seen.setdefault(number, record)) != record:
            what = "the video" if number is None else f"frame {number}"
            name = differing_fields([first, record])[0]
            values = f"{first.get(name)} and {record.get(name)}"
            raise InputError(
                f"{what} comes twice, with another '{name}' ({values}); "
                "keep one, or give each its own 'case'"
            )
