"""Example pictures for a report, from a folder, a file of records or one picture."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from otoptic.errors import InputError, OnError, Source, raise_error, reporting
from otoptic.files import IMAGE_SUFFIXES, visible_files
from otoptic.images import read_image
from otoptic.records import Record, read_records
from otoptic.tables.joining import Names

PICTURE_FIELDS = ("overlay", "preview", "image")
SMALL_PX, LARGE_PX = 640, 1400
WIDE = 1.6  # width over height, beyond which a picture is taken to be several side by side
Item = TypeVar("Item")


@dataclass(frozen=True)
class _Example:
    path: Path
    record: Record
    """What is known of its case: the picture's own record, and a model's verdict."""

    @property
    def truth(self) -> str | None:
        value = self.record.get("truth", self.record.get("label"))
        return str(value) if isinstance(value, str | int) else None

    @property
    def prediction(self) -> str | None:
        value = self.record.get("prediction")
        return str(value) if isinstance(value, str | int) else None

    @property
    def is_mistake(self) -> bool:
        return "truth" in self.record and self.prediction not in (None, self.truth)

    @property
    def error(self) -> float:
        """How sure a mistake was."""
        scores = self.record.get("scores")
        own = 1 - scores.get(self.truth, 0) if isinstance(scores, dict) else 0
        return float(self.record.get("error", own))

    @property
    def caption(self) -> str:
        record = self.record
        parts = [str(record.get("case", ""))]
        if isinstance(record.get("bin"), list):
            parts.append("sharpness " + "\u2013".join(map(str, record["bin"])))
        if self.truth is not None:
            parts.append(f"truth: {self.truth}")
        if self.prediction is not None:
            parts.append(f"predicted: {self.prediction}")
        if "class" in record and isinstance(record.get("probability"), float | int):
            parts.append(f"map of {record['class']}, p = {record['probability']:.2f}")
        elif isinstance(scores := record.get("scores"), dict) and scores:
            name = max(scores, key=scores.__getitem__)
            parts.append(f"score of {name}: {scores[name]:.2f}")
        if record.get("declined") or record.get("unfamiliar") is True:
            parts.append("declined as unfamiliar")
        return " · ".join(filter(None, parts))


def _from_records(path: Path) -> dict[Path, Record]:
    found: dict[Path, Record] = {}
    with path.open("rb") as file:
        for record in read_records(file, path):
            names = (str(record.get(field, "")) for field in PICTURE_FIELDS)
            if name := next((n for n in names if n.lower().endswith(IMAGE_SUFFIXES)), None):
                found.setdefault(path.parent / name, record)
    return found


def _pictures(path: Path) -> dict[Path, Record]:
    if path.is_dir():
        files = visible_files(path, IMAGE_SUFFIXES)
        return {file: {"case": file.relative_to(path).with_suffix("").as_posix()} for file in files}
    path.stat()
    return {path: {}} if path.suffix.lower() in IMAGE_SUFFIXES else _from_records(path)


def _judged(pictures: dict[Path, Record], verdicts: Sequence[Record]) -> list[_Example]:
    """Give each picture its case's verdict.

    A case may lack the leading folders of its namesake, if it is the only one that would fit.
    """
    by_case = {verdict["case"]: verdict for verdict in verdicts}
    cases = [str(record.get("case", "")) for record in pictures.values()]
    names, fitting = Names(cases), defaultdict(list)
    for case, verdict in by_case.items():
        for row in names.find([case])[0]:
            fitting[row].append(verdict)
    examples = []
    for row, (path, record) in enumerate(pictures.items()):
        found = [by_case[cases[row]]] if cases[row] in by_case else fitting[row]
        examples.append(_Example(path, record | found[0] if len(found) == 1 else record))
    return examples


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[at] for at in places]


def _in_turn(lists: Iterable[list[_Example]]) -> list[_Example]:
    return list(filter(None, chain.from_iterable(zip_longest(*lists))))


def _telling(examples: list[_Example], most: int) -> list[_Example]:
    """Half are the worst mistakes, and the rest right answers, each of one class after another."""
    first_of_case: dict[Any, _Example] = {}
    for each in examples:
        first_of_case.setdefault(each.record.get("case", each.path), each)
    pool = examples if len(examples) <= most else list(first_of_case.values())
    wrong, correct = defaultdict(list), defaultdict(list)
    for each in sorted((each for each in pool if each.is_mistake), key=lambda each: -each.error):
        wrong[each.truth].append(each)
    for each in pool:
        if not each.is_mistake:
            correct[each.truth].append(each)
    mistakes = _in_turn(wrong.values())
    right = _in_turn(_evenly(each, most) for each in correct.values())
    shown = mistakes[: max((most + 1) // 2, most - len(right))]
    return shown + right[: most - len(shown)]


def choose_pictures(source: Source, most: int = 12, verdicts: Sequence[Record] = ()) -> Record:
    """An entry for a result's `pictures`: the worst mistakes, then right answers of each class.

    Where no truth and prediction are known, the pictures are evenly spaced.

    Args:
        source: `[HEADING=]PATH` of a folder, one picture, or a file of records.
        most: How many pictures to take.
        verdicts: The table of that name, from `compare(..., verdicts=True)`.

    Example:
        >>> result = compare("runs/quick", verdicts=True)
        >>> result["pictures"] = [choose_pictures("Eyes=photos", 8, result.pop("verdicts"))]
    """
    heading, path = "Examples", os.fspath(source)
    if "=" in path and not os.path.lexists(path):
        heading, _, path = path.partition("=")
    with reporting(path):
        examples = _judged(_pictures(Path(path)), verdicts)
    if not examples:
        raise InputError(f"no pictures; records need one in {' or '.join(PICTURE_FIELDS)}", path)
    if judged := [each for each in examples if "truth" in each.record and each.prediction]:
        chosen, rule = _telling(judged, most), "each class's worst mistakes first"
    else:
        chosen, rule = _evenly(examples, most), "evenly spaced"
    items = [
        {"path": str(each.path.absolute()), "caption": each.caption, "mistake": each.is_mistake}
        for each in chosen
    ]
    return {"heading": heading, "total": len(examples), "chosen": rule, "items": items}


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def embedded(gallery: dict[str, Any], on_error: OnError = raise_error) -> list[dict[str, Any]]:
    """The gallery's pictures encoded anew, which also leaves their metadata behind."""
    found = []
    for item in gallery["items"]:
        with reporting(item["path"], on_error):
            image = Image.fromarray(read_image(item["path"], LARGE_PX // 2))
            wide = len(gallery["items"]) == 1 or image.width > WIDE * image.height
            image.thumbnail((LARGE_PX, 2 * LARGE_PX) if wide else (SMALL_PX, SMALL_PX))
            buffer = io.BytesIO()
            image.save(buffer, "JPEG", quality=88)
            found.append(item | {"uri": data_uri(buffer.getvalue(), "image/jpeg"), "wide": wide})
    return found
