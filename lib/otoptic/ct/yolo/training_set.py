"""A training set in YOLO's format, from landmarks."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.ct.ears import LANDMARKS, Ear
from otoptic.ct.scan import Scan
from otoptic.ct.yolo.axial import axial, picture
from otoptic.errors import InputError
from otoptic.files import output_stem, write_bytes
from otoptic.images import write_image
from otoptic.records import Record
from otoptic.tables.names import find_name
from otoptic.tables.vocabulary import patient_column

log = logging.getLogger(__name__)

BOXES_MM = {"hsc": (10.0, 10.0), "iac": (13.0, 8.0)}  # width and height
LABELLED_MM = 1.5  # a landmark is boxed on slices this near
CLEAR_MM = 5.0  # and is surely absent from those this far; slices between are left out
BACKGROUND_SLICES = 6


@dataclass(frozen=True)
class TrainingSlice:
    name: str
    patient: str
    picture: np.ndarray
    labels: str

    def write(self, folder: Path) -> str:
        """Returns the picture's path within the folder."""
        write_bytes(folder / "labels" / f"{self.name}.txt", self.labels.encode())
        write_image(folder / "images" / f"{self.name}.png", self.picture)
        return f"./images/{self.name}.png"


def training_slices(
    scan: Scan, ears: Collection[Ear], series: str | None, record: Record
) -> list[TrainingSlice]:
    """A scan's slices through the landmarks, with boxes, and a few others as background.

    `ears` are all in sight, wanted or not: one without a box would be taught as background.
    """
    if any(set(ear.landmarks_mm) != set(LANDMARKS) for ear in ears):
        raise InputError("a training set needs both hsc and iac for each ear")
    scan = axial(scan)
    boxes: dict[int, list[str]] = {}
    clear = np.ones(len(scan.hu), bool)
    for ear in ears:
        # Both on the same slices, since the centre-slice rule looks for them together.
        middle = np.mean(list(ear.landmarks_mm.values()), axis=0)
        apart = np.abs(scan.heights_mm - middle @ scan.normal)
        clear &= apart > CLEAR_MM
        for index in np.flatnonzero(apart <= max(LABELLED_MM, apart.min())).tolist():
            boxes.setdefault(index, []).extend(_label(scan, index, ear, name) for name in LANDMARKS)
    background = np.flatnonzero(clear)
    stem = output_stem(record["case"], f"{record['scan']}\0{series}")
    patient = str(record[patient_column(record) or find_name(record, "group") or "scan"])
    return [
        TrainingSlice(f"{stem}-{k:04}", patient, picture(scan, k), "".join(boxes.get(k, [])))
        for k in sorted([*boxes, *background[:: len(background) // BACKGROUND_SLICES + 1]])
    ]


def _label(scan: Scan, index: int, ear: Ear, name: str) -> str:
    shape = np.array(scan.hu.shape[1:])
    y, x = (scan.to_pixels @ (ear.landmarks_mm[name] - scan.origins_mm[index]) + 0.5) / shape
    if not (0 < x < 1 and 0 < y < 1):
        raise InputError(f"the {ear.side} {name} lies outside the scan")
    field_mm = shape * scan.pixel_mm
    width, height = np.minimum(BOXES_MM[name] / field_mm[::-1], 1)
    return f"{LANDMARKS.index(name)} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"


def write_index(folder: Path, pictures: Mapping[str, Sequence[str]]) -> None:
    """Write data.yaml and its two lists. Of the patients, every fifth is kept for validation."""
    patients = sorted(pictures)
    held_out = patients[::5]
    if len(patients) == 1:
        log.warning("%s: with one patient, validation repeats the training set", folder)
    trained = [patient for patient in patients if patient not in held_out] or patients
    for name, part in (("train", trained), ("val", held_out)):
        lines = "".join(f"{path}\n" for patient in part for path in pictures[patient])
        write_bytes(folder / f"{name}.txt", lines.encode())
    index = f"train: train.txt\nval: val.txt\nnames: [{', '.join(LANDMARKS)}]\n"
    write_bytes(folder / "data.yaml", index.encode())
