"""A small synthetic study for each paper, laid out as a researcher's own data would be.

Beside each study's folder and table lies a `new-patient`, who is in neither.
"""

from pathlib import Path

import numpy as np

from otoptic.errors import Source
from otoptic.images import write_image
from otoptic.parallel import ordered_map
from otoptic.phantoms.clips import write_clip
from otoptic.phantoms.eardrums import CLASSES
from otoptic.phantoms.head import draw_head, write_cohort
from otoptic.phantoms.head_dicom import write_dicom
from otoptic.phantoms.photos import draw_cornea, write_photos
from otoptic.records import Record, case_of
from otoptic.tables import read_table, write_csv

_READER_SKILL = (1.2, 1.8, 2.4)  # how far apart each simulated reader puts the two classes, in SDs
_NEW_SEED = 1000  # which no case of a study has


def write_videos(folder: Source, count: int = 32) -> Path:
    """Write short clips of the four diagnoses, and return their table of labels."""

    def write(number: int) -> Record:
        name, kind = f"ear{number:02}.mp4", CLASSES[number % len(CLASSES)]
        write_clip(Path(folder, "clips", name), kind, seed=number, frames=20, size=(320, 240))
        return {"video": name, "patient": f"p{number:02}", "label": kind}

    new = Path(folder, "new-patient.mp4")
    write_clip(new, "perforation", _NEW_SEED, frames=20, size=(320, 240))
    return write_csv(Path(folder, "labels.csv"), list(ordered_map(write, range(count))))


def write_scans(folder: Source, count: int = 18) -> Path:
    """Write heads, a smaller external set, and simulated readers' calls on the first task."""
    table = write_cohort(folder, count)
    write_cohort(Path(folder, "external"), max(3, count // 3), seed=1)
    new = draw_head({"left": "eroded"}, _NEW_SEED)
    write_dicom(new.scan, Path(folder, "new-patient"), "new")
    ears = {
        f"{row['scan']}:{row['side']}": row["diagnosis"] != "normal"
        for row in read_table(table).records()
    }
    _write_readers(Path(folder, "readers.csv"), ears, yes_or_no=True)
    return table


def write_corneas(folder: Source, count: int = 200) -> Path:
    """Write photographs, and simulated graders' scores for a fungal cause.

    There are two slips for `train-cnn --check` to find: `eye017` is black, and `eye042` shows a
    fungal ulcer but is labelled bacterial.
    """
    table, rng = write_photos(folder, count), np.random.default_rng(_NEW_SEED)
    new, mislabelled = (draw_cornea(rng, ["fungi"])[0] for _ in range(2))
    write_image(Path(folder, "new-patient.png"), new)
    write_image(Path(folder, "images/eye017.png"), np.zeros_like(new))
    write_image(Path(folder, "images/eye042.png"), mislabelled)
    eyes = {
        Path(case_of(row["image"])).name: row["label"] == "fungal"
        for row in read_table(table).records()
    }
    _write_readers(Path(folder, "graders.csv"), eyes, yes_or_no=False)
    return table


def _write_readers(path: Path, truth: dict[str, bool], yes_or_no: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    for case, is_positive in truth.items():
        row: Record = {"case": case}
        for number, skill in enumerate(_READER_SKILL, 1):
            evidence = rng.normal(skill * (is_positive - 0.5))
            probability = round(1 / (1 + np.exp(-evidence)), 2)
            row[f"reader{number}"] = ("no", "yes")[int(evidence > 0)] if yes_or_no else probability
        rows.append(row)
    write_csv(path, rows)
