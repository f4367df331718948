"""Figures that set models, folds or subgroups side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from otoptic.figures import COLOURS, new_figure
from otoptic.report.grids.cells import Row
from otoptic.report.grids.columns import METRICS, starred
from otoptic.report.plots.text import say_if_cut, short
from otoptic.report.results import SetResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CLASSES, MAX_SUBGROUPS = 12, 40
PER_CLASS = ("sensitivity", "specificity", "precision", "f1")
PER_SUBGROUP = ("auc", "sensitivity", "specificity")
_MARKERS = "osD^vP<>"


def _estimate(axes: "Axes", row: Row, metric: str, y: float, style: int) -> None:
    """A point with its interval."""
    colour = COLOURS[style % len(COLOURS)]
    bounds = row.get("ci" if metric == "auc" else f"{metric}_ci")
    if row.get(metric) is None:
        return
    if bounds:
        axes.plot(bounds, [y, y], color=colour, linewidth=1)
    axes.plot(row[metric], y, _MARKERS[style % len(_MARKERS)], color=colour, markersize=4)


def _rows_of_panels(
    figure: "Figure", metrics: Sequence[str], labels: Sequence[str]
) -> list["Axes"]:
    panels = list(figure.subplots(1, len(metrics), sharey=True))
    panels[0].set_yticks(range(len(labels)), labels)
    for axes, metric in zip(panels, metrics, strict=True):
        axes.set(xlim=(-0.03, 1.03), ylim=(len(labels) - 0.5, -0.5), xlabel=METRICS[metric])
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color="0.92")
    return panels


@contextmanager
def class_figure(part: SetResult) -> Iterator["Figure"]:
    """Each model's sensitivity, specificity, precision and F1 in each class."""
    models, classes = part.models[: len(COLOURS)], part.classes[:MAX_CLASSES]
    with new_figure(9.6, len(classes) * (0.13 * len(models) + 0.2) + 1.1) as figure:
        panels = _rows_of_panels(figure, PER_CLASS, [short(name, 24) for name in classes])
        for row in part["operating_points"]:
            if row["name"] in models and row["class"] in classes:
                offset = 0.8 * ((models.index(row["name"]) + 0.5) / len(models) - 0.5)
                for axes, metric in zip(panels, PER_CLASS, strict=True):
                    y = classes.index(row["class"]) + offset
                    _estimate(axes, row, metric, y, part.style_of(row["name"]))
        for axes in panels:
            axes.hlines(np.arange(1, len(classes)) - 0.5, 0, 1, color="0.8", linewidth=0.6)
        styles = [part.style_of(name) % len(COLOURS) for name in models]
        handles = [
            panels[0].plot([], [], _MARKERS[at], color=COLOURS[at], ms=4)[0] for at in styles
        ]
        labels = [short(starred(part, name), 40) for name in models]
        figure.legend(handles, labels, loc="outside lower center", ncols=4, fontsize=8)
        say_if_cut(figure, "models", len(part.models), len(COLOURS))
        say_if_cut(figure, "classes", len(part.classes), MAX_CLASSES)
        yield figure


def fold_accuracies(part: SetResult) -> list[Row]:
    rows = [row for row in part["folds"] if row["metric"] == "accuracy" and row["sd"] is not None]
    return [row for row in rows if row["class"] == part.headline]


@contextmanager
def fold_figure(part: SetResult) -> Iterator["Figure"]:
    """Each model's accuracy in each fold, with their mean and SD."""
    rows = fold_accuracies(part)
    with new_figure(6.4, 0.36 * len(rows) + 0.7) as figure:
        axes = figure.add_subplot()
        for y, row in enumerate(rows):
            colour = COLOURS[part.style_of(row["name"]) % len(COLOURS)]
            values = np.array(row["values"], np.float64)
            spread = y + np.linspace(-0.25, 0.25, len(values))
            axes.plot(values, spread, "o", color=colour, markersize=3.5, alpha=0.6)
            axes.errorbar(row["mean"], y, xerr=row["sd"], fmt="|", color="0.15", ms=12, lw=1)
        axes.set_yticks(range(len(rows)), [short(starred(part, r["name"]), 40) for r in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Accuracy")
        axes.set_xlim(right=min(axes.get_xlim()[1], 1.01))
        yield figure


def primary_subgroups(part: SetResult) -> list[Row]:
    return [
        r for r in part["subgroups"] if (r["name"], r["class"]) == (part.primary, part.headline)
    ]


@contextmanager
def subgroup_figure(part: SetResult) -> Iterator["Figure"]:
    """The primary model in each subgroup, beside its figure over all cases."""
    every = primary_subgroups(part)
    rows = every[:MAX_SUBGROUPS]
    overall = part.main_row("curves") | part.main_row("operating_points")
    labels = [
        f"{short(r['by'], 16)}: {short(r['subgroup'], 20)} (n = {r['cases']:,})" for r in rows
    ]
    with new_figure(9.6, 0.26 * len(rows) + 0.7) as figure:
        for axes, metric in zip(
            _rows_of_panels(figure, PER_SUBGROUP, labels), PER_SUBGROUP, strict=True
        ):
            if overall[metric] is not None:
                axes.axvline(overall[metric], linestyle=":", color="0.4", linewidth=0.8)
            for y, row in enumerate(rows):
                _estimate(axes, row, metric, y, style=0)
        say_if_cut(figure, "subgroups", len(every), MAX_SUBGROUPS)
        yield figure
