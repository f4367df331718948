"""oto-stitch: composite pictures of the eardrum."""

import os
from pathlib import Path
from typing import Annotated

import typer

from otoptic.otoscopy.options import parse_bins

from ._options import Clips, OutputFolder
from ._oto_options import End, Start, Whole
from ._shell import Command, emit, fail, track


def oto_stitch(
    inputs: Clips = None,
    bins: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,...",
            help="Lower edges of sharpness, a composite to each. Default: 0.8,0.5 for records "
            "from oto-score, and one composite of all the frames for anything else.",
        ),
    ] = None,
    transforms: Annotated[
        bool,
        typer.Option("--transforms", help="Add each frame's map into the composite."),
    ] = False,
    whole: Whole = False,
    start: Start = None,
    end: End = None,
    output: OutputFolder = Path("composites"),
) -> None:
    """Blend each clip's frames into composites that show more than any one frame does."""
    edges = None if bins is None else parse_bins(bins)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores go to frames and clips
    from otoptic.otoscopy import stitch

    records = stitch(
        inputs or ["-"], output, edges, transforms, fail, whole=whole, start=start, end=end
    )
    for record in track(records, "composites"):
        emit(record)


main = Command(
    "oto-stitch",
    oto_stitch,
    (
        "oto-score clip.mp4 | oto-stitch --bins 0.8,0.5",
        "oto-score patients.csv | oto-stitch -o composites > composites.jsonl",
        "oto-stitch clip.mp4",
    ),
)
