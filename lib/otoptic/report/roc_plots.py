"""ROC plots: curves with their AUC, the folds' mean and SD, and readers as points."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from otoptic.report.figures import COLOURS, new_figure
from otoptic.report.grids import Row, fixed, span
from otoptic.report.results import SetResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL_IN = 3.7
LEGEND_LINE_IN = 0.17
LETTER_IN = 0.062
LEGEND_INSIDE = (4, 40)  # at most this many entries of this many characters fit under the curves
MAX_NAMED_READERS = 4
MAX_LEGEND = 22
MAX_PANELS = 36
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_LEGEND_PLACES: dict[str, dict[str, Any]] = {
    "inside": {"loc": "lower right"},
    "beside": {"loc": "lower left", "bbox_to_anchor": (1.02, 0)},
    "below": {"loc": "upper left", "bbox_to_anchor": (-0.02, -0.15)},
}


@dataclass(frozen=True)
class Entry:
    """One line of a legend, and the shapes drawn in its style."""

    label: str
    shapes: Sequence[Row]
    style: int


@dataclass(frozen=True)
class Panel:
    title: str
    entries: Sequence[Entry]

    @property
    def longest_label(self) -> int:
        return max((len(entry.label) for entry in self.entries), default=0)

    @property
    def legend_inside(self) -> bool:
        return len(self.entries) <= LEGEND_INSIDE[0] and self.longest_label <= LEGEND_INSIDE[1]


def short(text: str, most: int = 32) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[-most // 2 + 1 :]}"


def _auc_text(part: SetResult, shape: Row) -> str:
    """The AUC of what is drawn: the folds' mean where the curve is their mean."""

    def row(table: str) -> Row:
        same = (
            r for r in part[table] if (r["name"], r["class"]) == (shape["name"], shape["class"])
        )
        return next(r for r in same if r.get("metric", "auc") == "auc")

    return _estimate_text(row("folds" if shape.get("draw_mean") else "curves"))


def _estimate_text(found: Row) -> str:
    interval = f" ({span(found['ci'], 2)})" if found["ci"] else ""
    return fixed(found.get("auc", found.get("mean")), 2) + interval


def _entries(part: SetResult, shapes: Sequence[Row]) -> list[Entry]:
    """Many readers share one entry for each modality; everyone else has their own."""
    raters = {row["name"]: row for row in part["curves"]}
    readers = [s for s in shapes if raters[s["name"]]["role"] == "reader"]
    pooled = readers if len(readers) > MAX_NAMED_READERS else []
    # Readers come last, so that a model has one colour whichever readers a set has.
    rows = sorted(part.result["curves"], key=lambda row: row["role"] == "reader")
    everyone = list(dict.fromkeys(row["name"] for row in rows))
    names = [name for name in everyone if name not in {shape["name"] for shape in pooled}]
    entries = [
        Entry(f"{short(s['name'])}: {_auc_text(part, s)}", [s], names.index(s["name"]))
        for s in shapes
        if s["name"] in names
    ]
    panels: dict[str, list[Row]] = {}
    for shape in pooled:
        panels.setdefault(raters[shape["name"]].get("modality") or "readers", []).append(shape)
    means = {row["name"]: f": {_estimate_text(row)}" for row in part["reader_means"] if part.binary}
    for name, group in panels.items():
        style = len(COLOURS) - 1 if len(panels) == 1 and entries else len(entries)
        label = f"{short(name)}, n = {len(group)}{means.get(name, '')}"
        entries.append(Entry(label, group, style))
    return entries


def _panels(part: SetResult) -> Iterator[Panel]:
    shapes, names = part["shapes"], {row["name"] for row in part["curves"]}
    context = [short(part.name)] if part.name else []
    if part.binary:
        yield Panel(", ".join(context), _entries(part, shapes))
    elif len(names) == 1:
        entries = [
            Entry(f"{short(s['class'])}: {_auc_text(part, s)}", [s], part.classes.index(s["class"]))
            for s in shapes
        ]
        yield Panel(", ".join([*map(short, names), *context]), entries)
    else:
        for name in part.classes:
            of_class = [shape for shape in shapes if shape["class"] == name]
            yield Panel(", ".join([short(name), *context]), _entries(part, of_class))


def _point(shape: Row) -> tuple[float, float]:
    """A yes/no reader's curve has one corner between (0, 0) and (1, 1), unless it never varies."""
    return (shape["fpr"][1], shape["tpr"][1]) if len(shape["fpr"]) > 2 else (math.nan, math.nan)


def _draw(axes: "Axes", shape: Row, entry: Entry) -> Any:
    colour, crowd = COLOURS[entry.style % len(COLOURS)], len(entry.shapes) > 1
    look: dict[str, Any]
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
        if shape["draw_mean"]:
            x, y = np.append(0, grid), np.append(0, mean)
    dashes = _DASHES[entry.style // len(COLOURS) % len(_DASHES)]
    look = (
        {"linewidth": 0.7, "alpha": 0.6, "zorder": 2} if crowd else {"linewidth": 1.5, "zorder": 3}
    )
    return axes.plot(x, y, dashes, color=colour, **look)[0]


def _draw_panel(axes: "Axes", panel: Panel, place: str) -> None:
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
    axes.legend(
        handles[:MAX_LEGEND],
        [entry.label for entry in panel.entries[:MAX_LEGEND]],
        title="AUC (95% CI)" + "; band: SD over folds" * folded,
        alignment="left",
        fontsize=8,
        title_fontsize=8,
        handlelength=1.6,
        **_LEGEND_PLACES[place],
    )


@contextmanager
def roc_figure(parts: Sequence[SetResult]) -> Iterator["Figure"]:
    """A panel for each set; with several classes and several raters, for each class too."""
    panels = [panel for part in parts for panel in _panels(part)][:MAX_PANELS]
    inside = all(panel.legend_inside for panel in panels)
    if len(panels) == 1 and not inside:
        side_in, legend_in = PANEL_IN + 0.6, LETTER_IN * max(panels[0].longest_label, 30) + 0.6
        with new_figure(side_in + legend_in, side_in) as figure:
            figure.set_layout_engine("none")  # it cannot fit a square beside a legend
            share = side_in / (side_in + legend_in)
            axes = figure.add_axes((0.14 * share, 0.115, 0.82 * share, 0.82))
            _draw_panel(axes, panels[0], "beside")
            yield figure
        return
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    lines = 0 if inside else min(MAX_LEGEND, max(len(panel.entries) for panel in panels)) + 1.5
    with new_figure(PANEL_IN * columns, (PANEL_IN + 0.1 + LEGEND_LINE_IN * lines) * rows) as figure:
        for position, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, position)
            _draw_panel(axes, panel, "inside" if inside else "below")
        yield figure
