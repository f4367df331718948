"""Learning curves: each fold's losses and validation AUC, and the epoch that was kept."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from otoptic.errors import Source
from otoptic.figures import new_figure, save_figure
from otoptic.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANELS = {
    "loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auc": "Validation AUC",
}
_MOST_FOLDS_IN_LEGEND = 10
_MOST_PENALTY_TICKS = 5


def draw_learning_curves(history: Sequence[Record], title: str, path: Source) -> Path:
    """Draw the rows of a run's `history.csv`. A run of one fitted head is drawn by its penalty."""
    by_penalty = all(row["penalty"] is not None for row in history)
    folds = {fold: list(rows) for fold, rows in groupby(history, lambda row: row["fold"])}
    if not by_penalty:
        folds = {fold: _from_fitted_head(rows) for fold, rows in folds.items()}
    fields = [field for field in _PANELS if any(row[field] is not None for row in history)]
    with new_figure(1.2 + 3 * len(fields), 3.2) as figure:
        panels = figure.subplots(1, len(fields), squeeze=False)[0]
        for axes, field in zip(panels, fields, strict=True):
            for index, (fold, rows) in enumerate(folds.items()):
                style = {"label": f"fold {fold}", "linestyle": "--" if index // 8 % 2 else "-"}
                _draw_fold(axes, rows, field, by_penalty, style)
            axes.set_ylabel(_PANELS[field])
            if by_penalty:
                _label_penalties(axes, sorted({row["penalty"] for row in history}))
            else:
                _label_epochs(axes, list(folds.values()))
        if len(folds) <= _MOST_FOLDS_IN_LEGEND:
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        figure.suptitle(f"{title}: dots mark the weights kept")
        return save_figure(figure, path, dpi=150)


def _from_fitted_head(rows: list[Record]) -> list[Record]:
    """Of the lbfgs fits before the epochs, only the one that they started from."""
    heads = [row for row in rows if row["penalty"] is not None]
    start = sorted(heads, key=lambda row: (-row["kept"], row["validation_loss"] or 0))[:1]
    # Its training loss, without dropout or smoothing, does not compare with the epochs'.
    return [row | {"loss": None} for row in start] + rows[len(heads) :]


def _places(rows: list[Record]) -> range:
    first = 1 if rows[0]["penalty"] is None else 0
    return range(first, first + len(rows))


def _draw_fold(axes: "Axes", rows: list[Record], field: str, by_penalty: bool, style: dict) -> None:
    places = [row["penalty"] for row in rows] if by_penalty else list(_places(rows))
    values = [float("nan") if row[field] is None else row[field] for row in rows]
    kept = [index for index, row in enumerate(rows) if row["kept"]]
    axes.plot(places, values, linewidth=1, marker="o", markersize=5, markevery=kept, **style)


def _label_penalties(axes: "Axes", penalties: list[float]) -> None:
    axes.set(xscale="log", xlabel="L2 penalty")
    if len(penalties) <= _MOST_PENALTY_TICKS:
        axes.set_xticks(penalties, [f"{penalty:g}" for penalty in penalties])
    axes.minorticks_off()


def _label_epochs(axes: "Axes", folds: list[list[Record]]) -> None:
    """Phases are named on the plot when they start at the same epoch in every fold."""
    axes.set_xlabel("Epoch")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    starts = [
        {
            (place, row["phase"])
            for place, row in zip(_places(rows), rows, strict=True)
            if row["epoch"] == 1 and row["phase"] != rows[0]["phase"]
        }
        for rows in folds
    ]
    for place, phase in set.intersection(*starts):
        axes.axvline(place - 0.5, color="0.75", linewidth=0.8, zorder=0)
        axes.text(place - 0.5, 1, f" {phase}", color="0.4", transform=axes.get_xaxis_transform())
