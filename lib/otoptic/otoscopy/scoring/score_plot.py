"""The plot of a clip's scores over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from otoptic.errors import Source
from otoptic.figures import COLOURS, new_figure, save_figure
from otoptic.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 6


@dataclass(frozen=True, eq=False)
class Thumbnail:
    caption: str
    record: Record
    rgb: np.ndarray


@dataclass(frozen=True)
class ScoredClip:
    records: Sequence[Record]
    thumbnails: Sequence[Thumbnail]


def plot_scores(
    clips: Sequence[ScoredClip], bins: Sequence[tuple[float, float]], path: Source
) -> Path:
    """One panel for each clip: its sharpness with the bins and rejected frames, and thumbnails."""
    with new_figure(10, 4.3 * len(clips)) as figure:
        for clip, panel in zip(
            clips, figure.subfigures(len(clips), squeeze=False).flat, strict=True
        ):
            grid = panel.add_gridspec(2, _COLUMNS, height_ratios=(1.5, 1))
            _draw_curve(panel.add_subplot(grid[0, :]), clip, bins)
            for column, thumbnail in enumerate(clip.thumbnails):
                axes = panel.add_subplot(grid[1, column])
                axes.imshow(thumbnail.rgb)
                axes.set_title(f"{_letter(column)}  {thumbnail.caption}", fontsize=8)
                axes.set_axis_off()
            if "density" in clip.records[0]:
                panel.supxlabel("green: sharp points    blue: their alpha shape", fontsize=8)
        return save_figure(figure, path, dpi=150)


def _letter(column: int) -> str:
    return chr(ord("A") + column)


def _draw_curve(axes: "Axes", clip: ScoredClip, bins: Sequence[tuple[float, float]]) -> None:
    is_timed = all(isinstance(record["time"], int | float) for record in clip.records)
    along = "time" if is_timed else "frame"
    x, y, usable = (np.array([r[k] for r in clip.records]) for k in (along, "sharpness", "usable"))
    for number, (low, high) in enumerate(bins):
        count = (usable & (y >= low) & ((y < high) | (high == 1))).sum()
        label = f"bin {low:g} to {high:g}: {count}"
        colour = COLOURS[2:][2 * number % 5]
        axes.axhspan(low, high, color=colour, alpha=0.15, linewidth=0, label=label)
    axes.plot(x, y, color=COLOURS[-1], linewidth=0.6)
    axes.plot(x[usable], y[usable], ".", color=COLOURS[0], ms=4, label=f"usable: {usable.sum()}")
    label = f"rejected: {(~usable).sum()}"
    axes.plot(x[~usable], y[~usable], "x", color=COLOURS[1], ms=4, label=label)
    for column, thumbnail in enumerate(clip.thumbnails):
        at = thumbnail.record[along], thumbnail.record["sharpness"]
        axes.annotate(_letter(column), at, (0, 4), textcoords="offset points", ha="center")
    axes.set(xlabel="time (s)" if is_timed else "frame", ylabel="sharpness", ylim=(-0.04, 1.1))
    axes.set_title(clip.records[0]["case"][-90:], loc="left")
    axes.legend(title="frames", alignment="left", loc="upper left", bbox_to_anchor=(1, 1))
