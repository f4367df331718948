"""Many scans to files: regions, previews and a YOLO training set."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from otoptic.ct.choosing import Choice
from otoptic.ct.ears import Ear
from otoptic.ct.extract import cut, ear_case, scan_of
from otoptic.ct.finding import Finding, as_options, choices_of, find
from otoptic.ct.locating.locator import ears_if_any
from otoptic.ct.preview import draw_candidate, draw_preview
from otoptic.ct.settings import Locate, Settings
from otoptic.ct.yolo import training_set
from otoptic.errors import InputError, OnError, Source, raise_error, reporting, some
from otoptic.files import output_stem
from otoptic.images import write_image
from otoptic.parallel import ordered_map
from otoptic.records import Record
from otoptic.regions import SIDES, write_region
from otoptic.tables.inputs import Inputs, gather

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """What `save_regions` writes.

    Args:
        folder: For the regions, each with its record beside it.
        suffix: `.npy`, `.nii` or `.nii.gz`.
        preview: Also a picture of each ear, and of the likeliest place for one that is not found.
        yolo_folder: For a YOLO training set.

    Example:
        save_regions("labels.csv", Outputs("ears", preview=True))
    """

    folder: Source | None = None
    suffix: str = ".npy"
    preview: bool = False
    yolo_folder: Source | None = None


@dataclass
class _Done:
    """All that one scan gives, not yet written."""

    ears: list[tuple[np.ndarray, Record, np.ndarray | None]] = field(default_factory=list)
    training: list[training_set.TrainingSlice] = field(default_factory=list)
    candidates: dict[Path, np.ndarray] = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)


def save_regions(
    inputs: Inputs,
    outputs: Outputs,
    settings: Settings | None = None,
    on_error: OnError = raise_error,
    fork: bool = False,
) -> Iterator[Record]:
    """Write the ears of many scans, and yield each one's record, in order.

    Args:
        inputs: One or many scans, records, or tables or frames with a column `scan`.
        outputs: Where and what to write.
        settings: Which ears, and how.
        on_error: Gets each scan or ear that fails. If it returns, the batch goes on.
        fork: Run a batch in processes where Linux allows, which is faster than threads. It is not
            safe in a program that has already run TensorFlow, PyTorch or OpenCV.

    Example:
        records = list(save_regions(["labels.csv"], Outputs("ears"), on_error=print))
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
        for path, picture in done.candidates.items():
            write_image(path, picture)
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
        finding = find(rows[0], list(by_side), settings, locate, done.errors.append, threads)
        for side, located in finding.ears.items():
            for row in by_side[side]:
                with reporting(scan, done.errors.append):
                    voxels, record = cut(located, row, settings)
                    preview = None
                    if outputs.preview:
                        preview = draw_preview(located.choice.scan, located.ear, voxels, record)
                    done.ears.append((voxels, record, preview))
        if outputs.yolo_folder:
            for choice in choices_of(finding.ears):
                ears = _in_sight(choice, settings, scan)
                done.training += training_set.training_slices(
                    choice.scan, ears, choice.offer.series, rows[0]
                )
        if finding.failure:
            done.candidates = _candidates(finding, rows[0], outputs)
            shown = (
                f"; the likeliest place is in {some(done.candidates)}" if done.candidates else ""
            )
            raise InputError(finding.failure + shown)
    return done


def _in_sight(choice: Choice, settings: Settings, source: Source) -> list[Ear]:
    """A scan's ears, and any that its landmarks leave out, which would be taught as background."""
    ears = dict(choice.ears)
    if settings.landmarks and len(ears) < len(SIDES):
        for side, ear in ears_if_any(choice.scan, settings.specimen).items():
            if side not in ears:
                log.info(
                    "%s: the %s ear has no row, so the built-in locator boxes it", source, side
                )
                ears[side] = ear
    return list(ears.values())


def _candidates(finding: Finding, row: Record, outputs: Outputs) -> dict[Path, np.ndarray]:
    """A picture of the likeliest place for each missing ear, by its path."""
    pictures = {}
    for located in finding.candidates if outputs.preview and outputs.folder else []:
        case = ear_case(row["case"], located.choice.offer.visit, located.ear.side)
        path = _preview_path(outputs, f"{output_stem(case, row['scan'])}-not-found")
        options = as_options(located.ear)
        if located.choice.offer.summary:
            options += f" --series {located.choice.offer.series}"
        pictures[path] = draw_candidate(located.choice.scan, located.ear, case, options)
    return pictures


def _preview_path(outputs: Outputs, stem: str) -> Path:
    """In a folder of their own, so that the regions' folder holds no other pictures."""
    return Path(outputs.folder or "", "previews", f"{stem}.png")


def _write_ear(
    voxels: np.ndarray, record: Record, preview: np.ndarray | None, outputs: Outputs
) -> Record:
    if outputs.folder is None:
        return record
    stem = output_stem(record["case"], record["scan"])
    if preview is not None:
        record["preview"] = str(write_image(_preview_path(outputs, stem), preview))
    return write_region(Path(outputs.folder, stem + outputs.suffix), voxels, record)
