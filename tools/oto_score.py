"""oto-score: where the scope is in every frame, and how sharp the eardrum is."""

import os
from pathlib import Path
from typing import Annotated

import typer

from otoptic.figures import plot_format
from otoptic.otoscopy.options import ALPHA_RADIUS_PX, PAPER_BINS, Method, parse_bins

from ._options import Clips
from ._oto_options import End, Start, Whole
from ._shell import Command, emit, fail, track


def oto_score(
    inputs: Clips = None,
    method: Annotated[
        Method,
        typer.Option(help="focus: detail in the tissue. otoxnet: the index of Binol et al."),
    ] = Method.FOCUS,
    whole: Whole = False,
    start: Start = None,
    end: End = None,
    alpha_radius: Annotated[
        float, typer.Option(metavar="PX", help="For otoxnet: the radius of the alpha shape.")
    ] = ALPHA_RADIUS_PX,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the scores over time: .png, .svg or .pdf."),
    ] = None,
    bins: Annotated[
        str, typer.Option(metavar="LOW,...", help="The bins that the plot shows.")
    ] = ",".join(map(str, PAPER_BINS)),
) -> None:
    """Find the eardrum in a recording, and print each frame's part, sharpness and glare."""
    edges = parse_bins(bins)
    if plot:
        plot_format(plot)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores go to decoding and to clips
    from otoptic.otoscopy import score

    records = score(inputs or ["-"], method, alpha_radius, fail, whole=whole, start=start, end=end)
    if plot:
        from otoptic.otoscopy import plotted

        records = plotted(records, plot, edges, alpha_radius)
    for record in track(records, "frames"):
        emit(record)


main = Command(
    "oto-score",
    oto_score,
    (
        "oto-score clip.mp4 --plot scores.png > scores.jsonl",
        "oto-score clips/*.mp4 | oto-stitch --bins 0.8,0.5",
        "oto-score clip.mp4 --start 12 --end 1:05",
        "oto-score patients.csv --method otoxnet",
    ),
)
