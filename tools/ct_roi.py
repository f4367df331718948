"""ct-roi: from a CT export to regions around the middle ears."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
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
            help="DICOM folder or zip; NIfTI, NRRD or MetaImage; or a table with a scan column.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write a file per ear; print records."),
    ] = None,
    side: Annotated[Literal["left", "right"] | None, typer.Option(help="Only this ear.")] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="With -o: picture each ear, or its likeliest place.")
    ] = False,
    file_format: Annotated[
        Literal["npy", "nifti", "nii"],
        typer.Option("--format", help="nifti is .nii.gz; it and nii line up with the scan."),
    ] = "npy",
    size: Annotated[
        str | None,
        typer.Option(
            metavar="N,N,N",
            help="Voxels: front to back, right to left, upwards (default: 150,150,32).",
        ),
    ] = None,
    spacing: Annotated[
        str,
        typer.Option(
            metavar="MM", help="Voxel size: three numbers, one for all, or native for the scan's."
        ),
    ] = "0.43,0.43,0.7",
    align: Annotated[
        bool | None,
        typer.Option(
            "--align/--no-align",
            help="Cut in the plane of the horizontal canal. By default, with --specimen.",
        ),
    ] = None,
    center_on: Annotated[
        Literal["hsc", "both"],
        typer.Option(help="The horizontal canal, or midway between it and the auditory canal."),
    ] = "hsc",
    mirror: Annotated[
        bool, typer.Option("--mirror", help="Flip left ears to look like right ones.")
    ] = False,
    specimen: Annotated[
        bool, typer.Option("--specimen", help="A temporal bone of either side, any way up.")
    ] = False,
    grey_values: Annotated[
        str | None,
        typer.Option(
            metavar="AIR,SOFT", help="What air and soft tissue read (default: measure them)."
        ),
    ] = None,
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
    box = ct.Box(
        size=_numbers("--size", size, int, repeat=True) if size else (),
        mirror=mirror,
        align=align,
        center_on=center_on,
        native=spacing == "native",
    )
    if not box.native:
        box = replace(box, spacing_mm=_numbers("--spacing", spacing, float, repeat=True))
    settings = ct.Settings(
        side=side,
        series=series,
        box=box,
        center_mm=_numbers("--center", center, float) if center else None,
        landmarks=landmarks,
        weights=weights,
        specimen=specimen,
        grey_values=_numbers("--grey-values", grey_values, float, 2) if grey_values else None,
    )
    if not (output or export_yolo):
        _to_stdout(scans or ["-"], settings, _SUFFIXES[file_format])
        return
    outputs = ct.Outputs(output, _SUFFIXES[file_format], preview, export_yolo)
    records = ct.save_regions(scans or ["-"], outputs, settings, fail, fork=True)
    for record in track(records, "ears"):
        emit(record)


def _numbers(
    option: str, text: str, kind: Callable[[str], Number], count: int = 3, repeat: bool = False
) -> tuple[Number, ...]:
    try:
        numbers = tuple(map(kind, re.split("[,x]", text)))
    except ValueError:
        numbers = ()
    if repeat and len(numbers) == 1:
        numbers *= count
    if len(numbers) != count or not all(abs(number) < 1e10 for number in numbers):
        raise UsageError(f"{option} takes {count} numbers with commas between; got '{text}'")
    return numbers


def _to_stdout(scans: list[str], settings: "Settings", suffix: str) -> None:
    import numpy as np

    from otoptic import ct, regions

    if sys.stdout.isatty():
        raise UsageError("a region is binary: add `> roi.npy`, or write files with -o DIR")
    record, *more = islice(gather(scans, "scan"), 2)
    if more:
        raise UsageError("several scans need -o DIR")
    one_only = UsageError("a NIfTI file holds one ear: add --side, or -o DIR")
    if suffix != ".npy" and len(settings.sides(record)) > 1 and not settings.specimen:
        raise one_only
    ears = ct.cut_regions(record, settings, fail)
    if suffix != ".npy" and len(ears) > 1:
        raise one_only
    if len({ear.shape for ear, _ in ears}) > 1:
        raise UsageError("the ears' series differ in spacing: add --size, --side, or -o DIR")
    if settings.specimen and len(ears) == 1:
        log.info("%s: a %s ear", record["case"], ears[0][1]["side"] or "hand-placed")
    voxels = np.stack([ear for ear, _ in ears]) if len(ears) > 1 else ears[0][0]
    write(regions.region_bytes(suffix, voxels, *(cut for _, cut in ears)))


main = Command(
    "ct-roi",
    ct_roi,
    examples=(
        "ct-roi scan/ > roi.npy",
        "ct-roi scans/* -o ears --preview",
        "ct-roi labels.csv -o ears --align --mirror > ears.jsonl",
        "ct-roi bone.nrrd --specimen --spacing native -o ears --format nifti",
        "ct-roi export.zip --list",
        "ct-roi export.zip --series 3 --side left --format nifti > left.nii.gz",
    ),
)
