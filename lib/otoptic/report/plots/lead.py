"""The figure that opens a report: the primary model's ROC curves, and its decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from otoptic.figures import new_figure
from otoptic.report.grids.cells import Row
from otoptic.report.plots.matrices import draw_confusion, matrix_title
from otoptic.report.plots.roc import INSIDE_ENTRIES, draw_panel
from otoptic.report.plots.roc_panels import lead_panel
from otoptic.report.plots.text import LETTER_IN, short
from otoptic.report.results import Result, SetResult, sets_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INSIDE_LETTERS = 34  # a longer legend would lie over the curves
MAX_CLASSES = 6  # a larger matrix needs a figure of its own


def lead_part(section: Result) -> SetResult:
    """The first set that the primary model scored."""
    return next(part for part in sets_of(section) if part.main_row("curves"))


def lead_matrix(part: SetResult) -> Row | None:
    if part.task == "multilabel":  # the names of its combinations would crowd out the curves
        return None
    rows = (row for row in part["confusion"] if row["name"] == part.primary)
    return next((row for row in rows if len(row["classes"]) <= MAX_CLASSES), None)


@contextmanager
def lead_figure(section: Result) -> Iterator["Figure"]:
    part = lead_part(section)
    panel, matrix = lead_panel(sets_of(section), part), lead_matrix(part)
    inside = len(panel.entries) <= INSIDE_ENTRIES and panel.longest_label <= INSIDE_LETTERS
    height_in = 4.0 if inside else 4.6 + 0.17 * min(len(panel.entries), 20)
    names_in = LETTER_IN * max(len(short(name)) for name in matrix["classes"]) if matrix else 0
    with new_figure(8.2 + names_in if matrix else 4.6, height_in) as figure:
        row = figure.subplots(1, 2 if matrix else 1, squeeze=False)[0]
        draw_panel(row[0], panel, "inside")
        if not inside:  # only the figure's own legend is sure to get room
            legend = row[0].get_legend()
            labels = [text.get_text() for text in legend.get_texts()]
            place: dict[str, Any] = {
                "loc": "outside lower left",
                "alignment": "left",
                "fontsize": 8,
            }
            figure.legend(
                legend.legend_handles, labels, title="AUC (95% CI)", title_fontsize=8, **place
            )
            legend.remove()
        if matrix:
            title = f"In the {short(part.name)} set" if part.name else ""
            draw_confusion(row[1], matrix, matrix_title(part, title, part.primary))
        yield figure
