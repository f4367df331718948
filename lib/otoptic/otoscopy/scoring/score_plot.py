"""The plot of a recording: where the scope is over time, and how sharp the eardrum is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from otoptic.errors import Source
from otoptic.figures import COLOURS, new_figure, save_figure
from otoptic.otoscopy.clips.spans import is_timed
from otoptic.otoscopy.options import Part
from otoptic.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FILMSTRIP_FRAMES = 12

_COLUMNS = 6
_PART_COLOURS = {Part.OUTSIDE: "#CCCCCC", Part.CANAL: COLOURS[4], Part.DRUM: COLOURS[5]}
_LABELLED_SHARE = 0.06  # of the plot's width: a shorter part has no room for its name


@dataclass(frozen=True, eq=False)
class Thumbnail:
    caption: str
    record: Record
    rgb: np.ndarray


@dataclass(frozen=True)
class ScoredClip:
    title: str
    records: Sequence[Record]
    filmstrip: Sequence[Thumbnail]  # from the middles of equal stretches of the clip
    thumbnails: Sequence[Thumbnail]

    @property
    def along(self) -> str:
        """The field that the horizontal axis shows."""
        return "time" if all(map(is_timed, self.records)) else "frame"

    @property
    def edges(self) -> np.ndarray:
        """Where on that axis each frame starts, and where the last one ends."""
        starts = np.array([record[self.along] for record in self.records], float)
        step = (starts[-1] - starts[0]) / max(1, len(starts) - 1)
        return np.append(starts, starts[-1] + (step or 1))


def plot_scores(
    clips: Sequence[ScoredClip], bins: Sequence[tuple[float, float]], path: Source
) -> Path:
    """A panel for each clip: a filmstrip, the parts, the sharpness, and the frames of note."""
    with new_figure(10, 5 * len(clips)) as figure:
        panels = figure.subfigures(len(clips), squeeze=False).flat
        for clip, panel in zip(clips, panels, strict=True):
            above, below = panel.subfigures(2, height_ratios=(2.1, 1))
            strip, parts, curve = above.subplots(3, sharex=True, height_ratios=(0.9, 0.25, 2))
            strip.set_title(clip.title[-90:], loc="left")
            _draw_filmstrip(strip, clip)
            _draw_parts(parts, clip)
            _draw_curve(curve, clip, bins)
            for column, thumbnail in enumerate(clip.thumbnails):
                axes = below.add_subplot(1, _COLUMNS, column + 1)
                axes.imshow(thumbnail.rgb)
                axes.set_title(f"{_letter(column)}  {thumbnail.caption}", fontsize=8)
                axes.set_axis_off()
            if "density" in clip.records[0]:
                below.supxlabel("green: sharp points    blue: their alpha shape", fontsize=8)
        return save_figure(figure, path, dpi=150)


def _letter(column: int) -> str:
    return chr(ord("A") + column)


def _draw_filmstrip(axes: "Axes", clip: ScoredClip) -> None:
    for place, thumbnail in enumerate(clip.filmstrip):
        width = 1 / len(clip.filmstrip)
        cell = axes.inset_axes((place * width, 0, 0.97 * width, 1))
        cell.imshow(thumbnail.rgb)
        cell.set_axis_off()
    axes.set_axis_off()


def _draw_parts(axes: "Axes", clip: ScoredClip) -> None:
    axes.set_axis_off()
    edges, first = clip.edges, 0
    is_one_visit = all((record.get("visit") or 1) == 1 for record in clip.records)
    for (part, visit), run in groupby(clip.records, lambda r: (r.get("part"), r.get("visit"))):
        count = len(list(run))
        start, end = edges[first], edges[first + count]
        first += count
        if part in _PART_COLOURS:
            axes.axvspan(start, end, color=_PART_COLOURS[part], linewidth=0)
        if part and end - start > _LABELLED_SHARE * np.ptp(edges):
            name = part if is_one_visit or not visit else f"{part} {visit}"
            axes.text((start + end) / 2, 0.45, name, ha="center", va="center", fontsize=8)


def _draw_curve(axes: "Axes", clip: ScoredClip, bins: Sequence[tuple[float, float]]) -> None:
    x = clip.edges[:-1]
    y = np.array([record["sharpness"] for record in clip.records], float)  # NaN if unusable
    usable = ~np.isnan(y)
    rejected = ~usable & [record.get("part") in (None, Part.DRUM) for record in clip.records]
    for number, (low, high) in enumerate(bins):
        count = ((y >= low) & ((y < high) | (high == 1))).sum()
        label = f"bin {low:g} to {high:g}: {count}"
        colour = COLOURS[2:][number % 2]
        axes.axhspan(low, high, color=colour, alpha=0.15, linewidth=0, label=label)
    axes.plot(x, y, color=COLOURS[-1], linewidth=0.6)
    axes.plot(x, y, ".", color=COLOURS[0], ms=4, label=f"usable: {usable.sum()}")
    label = f"glare or blank: {rejected.sum()}"
    axes.plot(x[rejected], 0 * x[rejected], "x", color=COLOURS[1], ms=4, label=label)
    for column, thumbnail in enumerate(clip.thumbnails):
        at = thumbnail.record[clip.along], thumbnail.record["sharpness"] or 0
        axes.annotate(_letter(column), at, (0, 4), textcoords="offset points", ha="center")
    axes.set(xlim=clip.edges[[0, -1]], ylim=(-0.04, 1.12), ylabel="sharpness")
    axes.set_xlabel("time (s)" if clip.along == "time" else "frame")
    axes.legend(title="frames", alignment="left", loc="upper left", bbox_to_anchor=(1, 1))
