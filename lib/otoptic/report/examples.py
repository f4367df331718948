"""Example pictures for a report, from a folder, a file of records or one picture."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from otoptic.errors import InputError, OnError, Source, raise_error, reporting
from otoptic.files import visible_files
from otoptic.images import IMAGE_SUFFIXES, read_image
from otoptic.records import Record, read_records

PICTURE_FIELDS = ("overlay", "preview", "image")
SMALL_PX, LARGE_PX = 640, 1600


def _caption(record: Record) -> str:
    parts = [str(record.get("case", ""))]
    if isinstance(record.get("bin"), list):
        parts.append("sharpness " + "\u2013".join(map(str, record["bin"])))
    if "class" in record and isinstance(record.get("probability"), float | int):
        parts.append(f"{record['class']} {record['probability']:.2f}")
    truth = "truth" if "truth" in record else "label"
    for field, word in ((truth, truth), ("prediction", "predicted")):
        if isinstance(value := record.get(field), str | int):
            parts.append(f"{word}: {value}")
    return " · ".join(filter(None, parts))


def _from_records(path: Path) -> dict[Path, str]:
    found: dict[Path, str] = {}
    with path.open("rb") as file:
        for record in read_records(file, path):
            names = (str(record.get(field, "")) for field in PICTURE_FIELDS)
            if name := next((n for n in names if n.lower().endswith(IMAGE_SUFFIXES)), None):
                found.setdefault(path.parent / name, _caption(record))
    return found


def _pictures(path: Path) -> dict[Path, str]:
    """Each picture with its caption."""
    if path.is_dir():
        files = visible_files(path, IMAGE_SUFFIXES)
        return {file: file.relative_to(path).with_suffix("").as_posix() for file in files}
    path.stat()
    return {path: ""} if path.suffix.lower() in IMAGE_SUFFIXES else _from_records(path)


def choose_pictures(source: Source, most: int = 12) -> dict[str, Any]:
    """An entry for a result's `pictures`: evenly spaced ones from `[HEADING=]PATH`."""
    heading, path = "Examples", os.fspath(source)
    if "=" in path and not os.path.lexists(path):
        heading, _, path = path.partition("=")
    with reporting(path):
        found = list(_pictures(Path(path)).items())
    if not found:
        raise InputError(f"no pictures; records need one in {' or '.join(PICTURE_FIELDS)}", path)
    chosen = np.linspace(0, len(found) - 1, min(most, len(found))).round().astype(int)
    items = [{"path": str(found[at][0].absolute()), "caption": found[at][1]} for at in chosen]
    return {"heading": heading, "total": len(found), "items": items}


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def embedded(gallery: dict[str, Any], on_error: OnError = raise_error) -> list[dict[str, Any]]:
    """The gallery's pictures encoded anew, which also leaves their metadata behind."""
    found = []
    for item in gallery["items"]:
        with reporting(item["path"], on_error):
            image = Image.fromarray(read_image(item["path"], LARGE_PX // 2))
            wide = len(gallery["items"]) == 1 or image.width > 1.8 * image.height
            image.thumbnail((LARGE_PX, 2 * LARGE_PX) if wide else (SMALL_PX, SMALL_PX))
            buffer = io.BytesIO()
            image.save(buffer, "JPEG", quality=88)
            found.append(item | {"uri": data_uri(buffer.getvalue(), "image/jpeg"), "wide": wide})
    return found
