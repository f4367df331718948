"""Many scans to files: regions, previews and a YOLO training set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from otoptic.ct.crop import resample
from otoptic.ct.extract import Locate, Located, Settings, cut, locate_ears
from otoptic.errors import InputError, OnError, Source, raise_error, reporting
from otoptic.files import output_stem
from otoptic.inputs import gather
from otoptic.names import find_name
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.regions import write_region

_PLANE_MM, _PLANE_PX = 80, 400


@dataclass(frozen=True)
class Outputs:
    folder: Source | None = None  # for the regions
    suffix: str = ".npy"  # or .nii, or .nii.gz
    preview: bool = False
    yolo_folder: Source | None = None


@dataclass
class _Done:
    records: list[Record] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)  # for the training set


def save_regions(
    inputs: Sequence[Source | Record],
    outputs: Outputs,
    settings: Settings | None = None,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Write the ears of scans, manifests or records, and yield each one's record, in order."""
    settings = settings or Settings()
    locate = settings.locator()
    for folder in filter(None, (outputs.folder, outputs.yolo_folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
    # A manifest has a row for each ear, and the scan should be read only once.
    by_scan = groupby(gather(inputs, "scan", on_error), lambda r: (r.get("scan"), r.get("series")))
    jobs = (list(rows) for _, rows in by_scan)
    first = list(islice(jobs, 2))
    threads = 1 if len(first) > 1 else None  # the cores go to the scans, or to one scan's slices
    work = partial(_save_scan, settings=settings, outputs=outputs, locate=locate, threads=threads)
    pictures = defaultdict(list)
    for done in ordered_map(work, chain(first, jobs)):
        yield from done.records
        for error in done.errors:
            on_error(error)
        if done.pictures and done.records:
            pictures[_patient(done.records[0])] += done.pictures
    if outputs.yolo_folder and pictures:
        from otoptic.ct.yolo_export import write_index

        write_index(Path(outputs.yolo_folder), pictures)


def _patient(record: Record) -> str:
    return str(record[find_name(record, "patient", "patient_id", "subject", "group") or "scan"])


def _save_scan(
    rows: list[Record], settings: Settings, outputs: Outputs, locate: Locate, threads: int | None
) -> _Done:
    done, by_side = _Done(), defaultdict(list)
    for row in rows:
        with reporting(row["case"], done.errors.append):
            if "scan" not in row:
                raise InputError("the record has no 'scan'")
            for side in settings.sides(row):
                by_side[side].append(row)
    if not by_side:
        return done
    with reporting(rows[0]["scan"], done.errors.append):
        for located in locate_ears(rows[0], list(by_side), settings, locate, threads):
            for side in located.wanted:
                for row in by_side[side]:
                    voxels, record = cut(located, side, row, settings.box)
                    done.records.append(_save_ear(located, voxels, record, outputs))
            if outputs.yolo_folder:
                done.pictures += _export(located, rows[0], Path(outputs.yolo_folder))
    return done


def _export(located: Located, record: Record, folder: Path) -> list[str]:
    from otoptic.ct.yolo_export import export_scan

    stem = output_stem(record["case"], f"{record['scan']}\0{located.series}")
    # Every ear in sight, wanted or not: one without a box would be taught as background.
    return export_scan(located.scan, list(located.ears.values()), folder, stem)


def _save_ear(located: Located, voxels: np.ndarray, record: Record, outputs: Outputs) -> Record:
    record = {name: value for name, value in record.items() if name not in ("image", "preview")}
    if outputs.folder is None:
        return record
    stem = Path(outputs.folder, output_stem(record["case"], record["scan"]))
    if outputs.preview:
        from otoptic.images import write_image

        # In a folder of their own, so that the regions' folder holds no other pictures.
        path = stem.parent / "previews" / f"{stem.name}.png"
        record["preview"] = str(write_image(path, _preview(located, voxels, record)))
    return write_region(f"{stem}{outputs.suffix}", voxels, record)


def _preview(located: Located, voxels: np.ndarray, record: Record) -> np.ndarray:
    from otoptic.report.preview import Plane, draw_preview

    center_mm, planes = np.array(record["landmarks"]["hsc"]), []
    for name, edges, down, across in (
        ("axial", "APRL", (0, 1, 0), (1, 0, 0)),
        ("coronal", "SIRL", (0, 0, -1), (1, 0, 0)),
        ("sagittal", "SIAP", (0, 0, -1), (0, 1, 0)),
    ):
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([down, across, np.cross(down, across)])
        affine[:3, :3] *= _PLANE_MM / _PLANE_PX
        affine[:3, 3] = center_mm - affine[:3, :2].sum(axis=1) * (_PLANE_PX - 1) / 2
        hu, _ = resample(located.scan, affine, (_PLANE_PX, _PLANE_PX, 1))
        planes.append(Plane(name, edges, hu[:, :, 0], affine))
    return draw_preview(planes, voxels, record)
