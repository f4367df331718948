"""ct-roi: from a CT export to regions around the middle ears."""

import os
import re
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from otoptic.errors import UsageError, reporting
from otoptic.tables.inputs import gather

from ._shell import Command, emit, fail, log, track, write

if TYPE_CHECKING:
    from otoptic.ct import Settings

Number = TypeVar("Number", int, float)

_SUFFIXES = {"npy": ".npy", "nifti": ".nii.gz", "nii": ".nii"}


def ct_roi(
    scans: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SCAN...",
            help="DICOM folder, DICOMDIR or zip; NIfTI; NRRD; or a table with a scan column.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write a file per ear; print records."),
    ] = None,
    side: Annotated[Literal["left", "right"] | None, typer.Option(help="Only this ear.")] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="With -o: also a picture of each ear.")
    ] = False,
    file_format: Annotated[
        Literal["npy", "nifti", "nii"],
        typer.Option("--format", help="nifti is .nii.gz; it and nii line up with the scan."),
    ] = "npy",
    size: Annotated[
        str, typer.Option(metavar="N,N,N", help="Voxels: front to back, right to left, upwards.")
    ] = "150,150,32",
    spacing: Annotated[
        str, typer.Option(metavar="MM", help="Voxel size: three numbers, or one for all.")
    ] = "0.43,0.43,0.7",
    mirror: Annotated[
        bool, typer.Option("--mirror", help="Flip left ears to look like right ones.")
    ] = False,
    list_only: Annotated[
        bool, typer.Option("--list", help="Print a record for each series, and stop.")
    ] = False,
    series: Annotated[
        str | None, typer.Option(metavar="N", help="Use this series of those in --list.")
    ] = None,
    center: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="Cut around this point, in LPS mm.")
    ] = None,
    landmarks: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Your own points: scan, side, landmark, x, y, z."),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Locate with an ultralytics YOLO model.")
    ] = None,
    export_yolo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a YOLO training set.")
    ] = None,
) -> None:
    """Find both middle ears in a CT scan and cut a region around each.

    Without -o, stdout gets one int16 array of Hounsfield units: the right ear, then the left.
    """
    if not weights:  # the cores go to slices and scans; matrix threads would only compete
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from otoptic import ct
    from otoptic.ct.extract import scan_of

    if list_only:
        for record in gather(scans or ["-"], "scan", fail):
            with reporting(record["case"], fail):
                for found in ct.list_series(scan_of(record), fail):
                    emit(record | found)
        return
    if preview and not output:
        raise UsageError("--preview needs -o DIR")
    box = ct.Box(_three("--size", size, int), _three("--spacing", spacing, float), mirror)
    center_mm = _three("--center", center, float, repeat=False) if center else None
    settings = ct.Settings(side, series, box, center_mm, landmarks, weights)
    if not (output or export_yolo):
        _to_stdout(scans or ["-"], settings, _SUFFIXES[file_format])
        return
    outputs = ct.Outputs(output, _SUFFIXES[file_format], preview, export_yolo)
    records = ct.save_regions(scans or ["-"], outputs, settings, fail, fork=True)
    for record in track(records, "ears"):
        emit(record)


def _three(
    option: str, text: str, kind: Callable[[str], Number], repeat: bool = True
) -> tuple[Number, ...]:
    try:
        numbers = tuple(map(kind, re.split("[,x]", text)))
    except ValueError:
        numbers = ()
    if repeat and len(numbers) == 1:
        numbers *= 3
    if len(numbers) != 3 or not all(abs(number) < 1e6 for number in numbers):
        raise UsageError(f"{option} takes three numbers with commas between; got '{text}'")
    return numbers


def _to_stdout(scans: list[str], settings: "Settings", suffix: str) -> None:
    import numpy as np

    from otoptic import ct, regions

    if sys.stdout.isatty():
        raise UsageError("a region is binary: add `> roi.npy`, or write files with -o DIR")
    record, *more = islice(gather(scans, "scan"), 2)
    if more:
        raise UsageError("several scans need -o DIR")
    if suffix != ".npy" and len(settings.sides(record)) > 1:
        raise UsageError("a NIfTI file holds one ear: add --side, or -o DIR")
    ears = ct.cut_regions(record, settings, fail)
    if suffix == ".npy" and settings.box != ct.Box(settings.box.size):
        log.warning("a bare array does not record its spacing or mirroring; -o DIR does")
    voxels = np.stack([ear for ear, _ in ears]) if len(ears) > 1 else ears[0][0]
    write(regions.region_bytes(suffix, voxels, ears[0][1]))


main = Command(
    "ct-roi",
    ct_roi,
    examples=(
        "ct-roi scan/ > roi.npy",
        "ct-roi scans/* -o ears --preview",
        "ct-roi labels.csv -o ears --mirror > ears.jsonl",
        "ct-roi export.zip --list",
        "ct-roi export.zip --series 3 --side left --format nifti > left.nii.gz",
    ),
)
