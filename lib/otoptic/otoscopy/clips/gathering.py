"""Turning files, folders, manifests and records into clips, each of one ear."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from otoptic.errors import InputError, OnError, Source, reporting, some
from otoptic.files import natural_key, visible_files
from otoptic.images import IMAGE_SUFFIXES
from otoptic.otoscopy.clips.clip import FRAME_FIELDS, Clip, differing_fields
from otoptic.otoscopy.clips.video import VIDEO_SUFFIXES
from otoptic.records import Record, common_fields
from otoptic.tables.inputs import expand_folder, gather
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import names_a_side, patient_column

log = logging.getLogger(__name__)

Inputs = Source | Record | Iterable[Source | Record]

# Not a name and a counter: 1.033, 12-00-59, 12h00m59s033.
_ENDS_IN_A_TIME = re.compile(r"(\d\.\d+|(?<!\d)\d\d[-:h]\d\d[-:m]\d\d(\D\d+)?)$")


def gather_clips(inputs: Inputs, on_error: OnError) -> list[Clip]:
    """The clips that paths, manifests or records name. Their frames may come in any order."""
    items = [inputs] if isinstance(inputs, str | os.PathLike | dict) else list(inputs)
    groups: dict[object, list[Record]] = defaultdict(list)
    replaced: set[str] = set()
    for given in gather(items, "video", on_error) if items else ():
        if given.get("frame") is None and not given.get("image"):
            replaced |= given.keys() & FRAME_FIELDS - {"frame", "image"}
        with reporting(given["case"], on_error):
            for record in _expanded(given):
                is_picture = bool(record.get("image"))
                is_whole = not is_picture and "frame" not in record
                groups[record["case"], record.get("video"), is_picture, is_whole].append(record)
    if replaced:
        log.info("rename %s to keep it: frames have a field of that name", some(sorted(replaced)))
    clips = []
    for records in groups.values():
        with reporting(records[0]["case"], on_error):
            clips.append(_clip(records))
    return clips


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
    is_picture = path.suffix.lower() in IMAGE_SUFFIXES
    return [{"case": record["case"], "image" if is_picture else "video": str(path)} | rest]


def _folder_records(folder: Path, fields: Record) -> list[Record]:
    """A record for each video below a folder, or else for each picture."""
    pictures = visible_files(folder, IMAGE_SUFFIXES)
    if visible_files(folder, VIDEO_SUFFIXES):
        if pictures:
            log.info("%s: reading the videos, not the %d pictures", folder, len(pictures))
        return expand_folder(fields | {"video": str(folder)}, "video", VIDEO_SUFFIXES)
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
        return Clip(records[0])
    return Clip(common_fields(records)).with_records(sorted(records, key=lambda r: r["frame"]))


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
