"""ROC plots: curves with their AUC, the folds' spread, and readers as points."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from otoptic.figures import COLOURS, new_figure
from otoptic.report.grids.cells import Row
from otoptic.report.plots.roc_panels import Entry, Panel, panels_of
from otoptic.report.plots.text import LETTER_IN, say_if_cut
from otoptic.report.results import SetResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

PANEL_IN = 3.7
LEGEND_LINE_IN = 0.17
INSIDE_ENTRIES, INSIDE_LETTERS = 4, 42  # the largest legend that fits under the curves
MAX_LEGEND = 20  # as many lines as fit beside a panel
MAX_PANELS = 36
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_LEGEND_PLACES: dict[str, dict[str, Any]] = {
    "inside": {"loc": "lower right"},
    "beside": {"loc": "lower left", "bbox_to_anchor": (1.02, 0)},
    "below": {"loc": "upper left", "bbox_to_anchor": (-0.02, -0.15)},
}


def _point(shape: Row) -> tuple[float, float]:
    """A yes/no reader's curve has one corner between (0, 0) and (1, 1), unless it never varies."""
    return (shape["fpr"][1], shape["tpr"][1]) if len(shape["fpr"]) > 2 else (math.nan, math.nan)


def _draw(axes: "Axes", shape: Row, entry: Entry) -> Any:
    colour, crowd = COLOURS[entry.style % len(COLOURS)], len(entry.shapes) > 1
    look: dict[str, Any]
    if "ring" in shape:
        look = {"markerfacecolor": "none", "markeredgewidth": 1.4, "markersize": 8, "zorder": 5}
        (ring,) = axes.plot(*shape["ring"], "o", color=colour, clip_on=False, **look)
        if "fpr" not in shape:
            return ring
    if shape["point"]:
        marker = _MARKERS[entry.style % len(_MARKERS)] if not crowd else "o"
        look = {"markeredgecolor": "white", "markeredgewidth": 0.5, "markersize": 6}
        colour = "0.25" if colour == COLOURS[-1] else colour  # grey would sink into the bands
        return axes.plot(*_point(shape), marker, color=colour, clip_on=False, zorder=4, **look)[0]
    x, y = np.array(shape["fpr"]), np.array(shape["tpr"])
    if "fold_mean" in shape:
        mean, sd = np.array(shape["fold_mean"]), np.array(shape["fold_sd"])
        grid = np.linspace(0, 1, len(mean))
        low, high = np.clip([mean - sd, mean + sd], 0, 1)
        axes.fill_between(grid, low, high, color=colour, alpha=0.12, linewidth=0)
    dashes = _DASHES[entry.style // len(COLOURS) % len(_DASHES)]
    on_top = 3 + 1 / (entry.style + 2)  # the models come first, and readers must not hide them
    look = (
        {"linewidth": 0.7, "alpha": 0.6, "zorder": 2}
        if crowd
        else {"linewidth": 1.5, "zorder": on_top}
    )
    return axes.plot(x, y, dashes, color=colour, **look)[0]


def draw_panel(axes: "Axes", panel: Panel, place: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.7", linewidth=0.8)
    lines = [[_draw(axes, shape, entry) for shape in entry.shapes] for entry in panel.entries]
    handles = [each[0] for each in lines]
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal", anchor="N")
    axes.set(xlabel="1 \u2212 specificity", ylabel="Sensitivity")
    axes.set_title(panel.title, fontsize=10)
    if not handles:
        axes.text(0.5, 0.7, "too few cases for a curve", ha="center", color="0.4")
        return
    folded = any("fold_mean" in shape for entry in panel.entries for shape in entry.shapes)
    labels = [entry.label for entry in panel.entries]
    if len(labels) > MAX_LEGEND:
        unnamed = len(labels) - MAX_LEGEND + 1
        handles[-unnamed:] = axes.plot([], [], " ")
        labels[-unnamed:] = [f"and {unnamed} more curves"]
        log.warning(
            "a legend names %d of its %d curves; the tables have all", MAX_LEGEND - 1, len(lines)
        )
    axes.legend(
        handles,
        labels,
        title="AUC (95% CI); band: SD over folds" if folded else "AUC (95% CI)",
        alignment="left",
        fontsize=8,
        title_fontsize=8,
        handlelength=1.6,
        **_LEGEND_PLACES[place],
    )


@contextmanager
def roc_figure(parts: Sequence[SetResult]) -> Iterator["Figure"]:
    """A panel for each set; with several classes and several raters, for each class too."""
    every = [panel for part in parts for panel in panels_of(part)]
    panels = every[:MAX_PANELS]
    inside = all(
        len(p.entries) <= INSIDE_ENTRIES and p.longest_label <= INSIDE_LETTERS for p in panels
    )
    if len(panels) == 1 and not inside:
        side_in, legend_in = PANEL_IN + 0.6, LETTER_IN * max(panels[0].longest_label, 30) + 0.6
        with new_figure(side_in + legend_in, side_in) as figure:
            figure.set_layout_engine("none")  # it cannot fit a square beside a legend
            share = side_in / (side_in + legend_in)
            axes = figure.add_axes((0.14 * share, 0.115, 0.82 * share, 0.82))
            draw_panel(axes, panels[0], "beside")
            yield figure
        return
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    lines = 0 if inside else min(MAX_LEGEND, max(len(panel.entries) for panel in panels)) + 1.5
    with new_figure(PANEL_IN * columns, (PANEL_IN + 0.1 + LEGEND_LINE_IN * lines) * rows) as figure:
        for position, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, position)
            draw_panel(axes, panel, "inside" if inside else "below")
        say_if_cut(figure, "panels", len(every), MAX_PANELS)
        yield figure
