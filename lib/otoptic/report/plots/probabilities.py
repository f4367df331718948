"""Calibration plots, decision curves and precision-recall curves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from otoptic.figures import COLOURS, new_figure
from otoptic.report.grids.cells import Row
from otoptic.report.plots.text import short
from otoptic.report.results import SetResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL_IN = 3.2
_GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8}
_UNIT = (-0.02, 1.02)

Lines = list[tuple[Row, str]]
"""Each row to draw, with its colour."""


def drawn(part: SetResult) -> dict[str, str]:
    """The colour of each line: a binary task's models, or else the primary model's classes."""
    rows = part["precision_recall"]
    if part.binary:
        names = [row["name"] for row in rows]
        names.sort(key=lambda name: name != part.primary)
        return {name: COLOURS[part.style_of(name) % len(COLOURS)] for name in names[: len(COLOURS)]}
    present = {row["class"] for row in rows if row["name"] == part.primary}
    return {
        name: colour for name, colour in zip(part.classes, COLOURS, strict=False) if name in present
    }


def _lines(part: SetResult, table: str) -> Lines:
    colours, key = drawn(part), "name" if part.binary else "class"
    rows = [row for row in part[table] if part.binary or row["name"] == part.primary]
    return [(row, colours[row[key]]) for row in rows if row[key] in colours]


def _calibration(axes: "Axes", lines: Lines, primary: str) -> None:
    axes.plot([0, 1], [0, 1], ":", **_GUIDE)
    for row, colour in lines:
        x, y = ([group[key] for group in row["groups"]] for key in ("predicted", "observed"))
        is_primary = row["name"] == primary
        axes.plot(x, y, "o-", color=colour, markersize=3, linewidth=1.1, zorder=2 + is_primary)
        if is_primary:
            low, high = np.transpose([group["ci"] for group in row["groups"]])
            axes.vlines(x, low, high, color=colour, linewidth=0.8, alpha=0.5)
    axes.set(xlim=_UNIT, ylim=_UNIT, title="Calibration")
    axes.set(xlabel="Predicted probability", ylabel="Observed share")


def _decision_curves(axes: "Axes", lines: Lines, binary: bool) -> None:
    axes.axhline(0, **_GUIDE)
    for number, (row, colour) in enumerate(lines):
        risks, prevalence = np.array(row["risks"]), row["prevalence"]
        axes.plot(risks, row["net_benefit"], color=colour, linewidth=1.2)
        if number == 0 or not binary:
            treat_all = prevalence - (1 - prevalence) * risks / (1 - risks)
            axes.plot(risks, treat_all, "--", color="0.55" if binary else colour, linewidth=0.8)
    top = max(row["prevalence"] for row, _ in lines)
    axes.set(xlim=_UNIT, ylim=(-0.2 * top, 1.05 * top), title="Decision curve")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit")


def _precision_recall(axes: "Axes", lines: Lines, binary: bool) -> None:
    for number, (row, colour) in enumerate(lines):
        recall, precision = [0, *row["recall"]], [row["precision"][0], *row["precision"]]
        axes.step(recall, precision, where="pre", color=colour, linewidth=1.2)
        if number == 0 or not binary:
            axes.axhline(row["prevalence"], ls=":", color="0.55" if binary else colour, lw=0.8)
    axes.set(xlim=_UNIT, ylim=_UNIT, title="Precision and recall")
    axes.set(xlabel="Recall (sensitivity)", ylabel="Precision")


@contextmanager
def probability_figure(part: SetResult) -> Iterator["Figure"]:
    """Three panels; for scores that are not probabilities, only the last."""
    calibration = _lines(part, "calibration")
    panels = 3 if calibration else 1
    with new_figure(max(PANEL_IN * panels, 4.2), PANEL_IN + 0.55) as figure:
        row = figure.subplots(1, panels, squeeze=False, subplot_kw={"box_aspect": 1})[0]
        if calibration:
            _calibration(row[0], calibration, part.primary)
            _decision_curves(row[1], _lines(part, "decision_curves"), part.binary)
        _precision_recall(row[-1], _lines(part, "precision_recall"), part.binary)
        colours = drawn(part)
        handles = [row[-1].plot([], [], color=colour)[0] for colour in colours.values()]
        labels = [short(name) for name in colours]
        figure.legend(handles, labels, loc="outside lower center", ncols=panels + 1, fontsize=8)
        yield figure
