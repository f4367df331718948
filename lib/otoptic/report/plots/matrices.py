"""Confusion matrices and the labels' correlations, as heatmaps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from otoptic.figures import new_figure
from otoptic.report.grids.cells import Row, fixed
from otoptic.report.plots.text import LETTER_IN, say_if_cut, short
from otoptic.report.results import SetResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CELL_IN = 0.42
ROW_WIDTH_IN = 11.5
MAX_MATRICES = 24
MAX_WRITTEN_SIDE = 20  # a larger matrix is shown in colour only


def _heatmap(
    axes: "Axes", shade: np.ndarray, rows: Sequence[str], columns: Sequence[str], signed: bool
) -> None:
    colours = "RdBu_r" if signed else "Blues"
    axes.pcolormesh(shade, cmap=colours, vmin=-1 if signed else 0, vmax=1)
    axes.set(xlim=(0, len(columns)), ylim=(len(rows), 0), aspect="auto" if signed else "equal")
    slanted = max(map(len, columns)) > (9 if len(columns) == 2 else 5)
    axes.set_xticks(np.arange(len(columns)) + 0.5, map(short, columns), fontsize=8)
    for label in axes.get_xticklabels() if slanted else ():
        label.set(rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(rows)) + 0.5, map(short, rows), fontsize=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _write(axes: "Axes", row: int, column: int, text: str, shade: float) -> None:
    colour = "white" if abs(shade) > 0.6 else "black"
    label = axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8)
    label.set_in_layout(False)


def matrix_title(part: SetResult, title: str, name: str) -> str:
    """With any caveat about its rater's threshold, since a figure travels without its page."""
    return f"{title}\nthreshold chosen on these cases".strip() if name in part.flattered else title


def draw_confusion(axes: "Axes", found: Row, title: str) -> None:
    counts = np.array(found["matrix"])
    share = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    _heatmap(axes, share, found["classes"], found["classes"], signed=False)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.set_title(title, fontsize=9)
    for (row, column), count in np.ndenumerate(counts) if len(counts) <= MAX_WRITTEN_SIDE else ():
        if len(counts) <= 4:
            _write(axes, row, column, f"{count:,}\n{share[row, column]:.0%}", share[row, column])
        elif count:
            _write(axes, row, column, f"{count:,}", share[row, column])


def matrices(parts: Sequence[SetResult]) -> list[tuple[str, Row]]:
    """The titled matrices to draw: not the readers', if a set also has models."""
    found = []
    for part in parts:
        models = {row["name"] for row in part["curves"] if row["role"] != "reader"}
        context = f", {short(part.name)}" if part.name and len(parts) > 1 else ""
        rows = [row for row in part["confusion"] if row["name"] in models or not models]
        found += [(matrix_title(part, short(r["name"]) + context, r["name"]), r) for r in rows]
    return found


def label_matrices(part: SetResult) -> list[tuple[str, Row]]:
    """The primary model's matrix for each label of a multi-label task."""
    return [
        (
            matrix_title(part, f"{short(row['name'], 20)}: {short(row['class'], 20)}", row["name"]),
            {"classes": ["no", "yes"], "matrix": [[row["tn"], row["fp"]], [row["fn"], row["tp"]]]},
        )
        for row in part["operating_points"]
        if part.task == "multilabel" and "tp" in row and row["name"] == part.primary
    ]


@contextmanager
def confusion_figure(every: Sequence[tuple[str, Row]]) -> Iterator["Figure"]:
    """Counts, shaded by their share of the true class."""
    titled = every[:MAX_MATRICES]
    classes = max((row["classes"] for _, row in titled), key=len)
    margin_in = LETTER_IN * max(len(short(name)) for name in classes)
    side_in = max(1.5, min(len(classes) * CELL_IN * (1.2 if len(classes) <= 4 else 0.85), 8))
    width_in, height_in = side_in + margin_in + 0.6, side_in + 0.65 * margin_in + 0.7
    rows = math.ceil(len(titled) / max(1, int(ROW_WIDTH_IN / width_in)))
    columns = math.ceil(len(titled) / rows)
    with new_figure(width_in * columns, height_in * rows) as figure:
        for position, (title, found) in enumerate(titled, 1):
            draw_confusion(figure.add_subplot(rows, columns, position), found, title)
        say_if_cut(figure, "matrices", len(every), MAX_MATRICES)
        yield figure


@contextmanager
def correlation_figure(part: SetResult) -> Iterator["Figure"]:
    found = {(row["a"], row["b"]): row["r"] for row in part["correlations"]}
    rows = list(dict.fromkeys(a for a, _ in found))
    columns = list(dict.fromkeys([*part.classes, *(b for _, b in found)]))
    r = np.array([[found.get((a, b)) for b in columns] for a in rows], np.float64)
    margin_in = LETTER_IN * max(len(short(name)) for name in rows) + 0.4
    with new_figure(0.6 * len(columns) + margin_in, 0.28 * len(rows) + 0.9) as figure:
        axes = figure.add_subplot()
        _heatmap(axes, r, rows, columns, signed=True)
        for row, column in np.argwhere(np.isfinite(r)):
            _write(axes, row, column, fixed(r[row, column], 2), r[row, column])
        yield figure
