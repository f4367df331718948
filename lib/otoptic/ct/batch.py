"""Many scans to files: regions, previews and a YOLO training set."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from otoptic.ct.crop import plane_through
from otoptic.ct.extract import Locate, Located, Settings, cut, locate_ears, scan_of
from otoptic.ct.preview import PLANES, Plane, draw_preview
from otoptic.ct.yolo import training_set
from otoptic.errors import InputError, OnError, Source, raise_error, reporting, some
from otoptic.files import output_stem
from otoptic.images import write_image
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.regions import write_region
from otoptic.tables.inputs import gather


@dataclass(frozen=True)
class Outputs:
    folder: Source | None = None  # for the regions
    suffix: str = ".npy"  # or .nii, or .nii.gz
    preview: bool = False
    yolo_folder: Source | None = None


@dataclass
class _Done:
    """All that one scan gives, not yet written."""

    ears: list[tuple[np.ndarray, Record, np.ndarray | None]] = field(default_factory=list)
    training: list[training_set.TrainingSlice] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)


def save_regions(
    inputs: Sequence[Source | Record],
    outputs: Outputs,
    settings: Settings | None = None,
    on_error: OnError = raise_error,
    fork: bool = False,
) -> Iterator[Record]:
    """Write the ears of scans, manifests or records, and yield each one's record, in order.

    `fork` runs a batch in processes where Linux allows, which is faster than threads. It is not
    safe in a program that has already run TensorFlow, PyTorch or OpenCV.
    """
    settings = settings or Settings()
    # A manifest has a row for each ear, and the scan should be read only once.
    by_scan = groupby(gather(inputs, "scan", on_error), lambda r: (r.get("scan"), r.get("series")))
    index: dict[str, list[str]] = defaultdict(list)
    written: dict[tuple[str, str], Record] = {}
    for done in _process((list(rows) for _, rows in by_scan), settings, outputs, fork):
        for piece in done.training:
            index[piece.patient].append(piece.write(Path(outputs.yolo_folder or "")))
        for voxels, record, preview in done.ears:
            earlier = written.setdefault((record["case"], record["scan"]), dict(record))
            if error := _conflict(earlier, record):
                on_error(error)
            else:
                yield _write_ear(voxels, record, preview, outputs)
        for error in done.errors:
            on_error(error)
    if outputs.yolo_folder and index:
        training_set.write_index(Path(outputs.yolo_folder), index)


def _conflict(earlier: Record, record: Record) -> InputError | None:
    """Two rows for one ear would write one file, and the later row's labels would win."""
    if differing := [name for name in earlier | record if earlier.get(name) != record.get(name)]:
        hint = "a table with a row for each ear needs a column 'side'"
        return InputError(f"listed twice, with different {some(differing)}; {hint}", record["case"])
    return None


def _process(
    jobs: Iterable[list[Record]], settings: Settings, outputs: Outputs, fork: bool
) -> Iterator[_Done]:
    work = partial(_process_scan, settings=settings, outputs=outputs, locate=settings.locator())
    first = list(islice(jobs, 2))
    if len(first) < 2:  # the cores go to one scan's slices, or else to the scans
        return map(work, first)
    if fork and sys.platform == "linux" and not settings.weights:
        from otoptic.ct.workers import forked_map

        return forked_map(partial(work, threads=1), chain(first, jobs))
    return ordered_map(partial(work, threads=1), chain(first, jobs))


def _process_scan(
    rows: list[Record],
    settings: Settings,
    outputs: Outputs,
    locate: Locate,
    threads: int | None = None,
) -> _Done:
    done, by_side = _Done(), defaultdict(list)
    for row in rows:
        with reporting(row["case"], done.errors.append):
            scan = scan_of(row)
            for side in settings.sides(row):
                by_side[side].append(row)
    if not by_side:
        return done
    with reporting(scan, done.errors.append):
        found = locate_ears(rows[0], list(by_side), settings, locate, done.errors.append, threads)
        for located in found:
            for side in located.wanted:
                for row in by_side[side]:
                    voxels, record = cut(located, side, row, settings.box)
                    preview = _preview(located, voxels, record) if outputs.preview else None
                    done.ears.append((voxels, record, preview))
            if outputs.yolo_folder:
                done.training += training_set.training_slices(
                    located.scan, located.ears.values(), located.series, rows[0]
                )
    return done


def _preview(located: Located, voxels: np.ndarray, record: Record) -> np.ndarray:
    center_mm = np.array(record["landmarks"]["hsc"])
    planes = [
        Plane(name, edges, *plane_through(located.scan, center_mm, down, across))
        for name, edges, down, across in PLANES
    ]
    return draw_preview(planes, voxels, record)


def _write_ear(
    voxels: np.ndarray, record: Record, preview: np.ndarray | None, outputs: Outputs
) -> Record:
    if outputs.folder is None:
        return record
    stem = output_stem(record["case"], record["scan"])
    if preview is not None:
        # In a folder of their own, so that the regions' folder holds no other pictures.
        path = Path(outputs.folder, "previews", f"{stem}.png")
        record["preview"] = str(write_image(path, preview))
    return write_region(Path(outputs.folder, stem + outputs.suffix), voxels, record)
