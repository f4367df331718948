"""oto-frames: frames of otoscope videos as picture files."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Clips, OutputFolder
from ._oto_options import End, Start, Whole
from ._shell import Command, emit, fail, track


def oto_frames(
    inputs: Clips = None,
    every: Annotated[int | None, typer.Option(metavar="N", help="Keep every Nth frame.")] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="F", help="Keep at most F frames a second.")
    ] = None,
    best: Annotated[
        int | None,
        typer.Option(metavar="N", help="Keep the N sharpest frames of each eardrum."),
    ] = None,
    whole: Whole = False,
    start: Start = None,
    end: End = None,
    output: OutputFolder = Path("frames"),
) -> None:
    """Write frames as PNG files, a folder to a clip, and print a record for each."""
    from otoptic.otoscopy import extract_frames

    records = extract_frames(
        inputs or ["-"], output, every, fps, best, fail, whole=whole, start=start, end=end
    )
    for record in track(records, "frames"):
        emit(record)


main = Command(
    "oto-frames",
    oto_frames,
    (
        "oto-frames clip.mp4 --fps 2 -o frames",
        "oto-score clip.mp4 | oto-frames --best 1",
        "oto-score clip.mp4 | jq -c 'select(.sharpness > 0.9)' | oto-frames",
    ),
)
