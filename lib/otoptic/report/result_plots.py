"""A result's plots as files."""

from pathlib import Path

from otoptic.errors import InputError, Source
from otoptic.figures import save_figure
from otoptic.report.matrix_plots import confusion_figure, matrices
from otoptic.report.results import Result, SetResult, sections_of, sets_of
from otoptic.report.roc_plots import roc_figure

JOURNAL_DPI = 300


def _parts(result: Result) -> list[SetResult]:
    return [part for section in sections_of(result) for part in sets_of(section)]


def plot_roc(result: Result, path: Source) -> Path:
    """Write the ROC curves as PNG, SVG or PDF."""
    with roc_figure(_parts(result)) as figure:
        return save_figure(figure, path, JOURNAL_DPI)


def plot_confusion(result: Result, path: Source) -> Path:
    """Write the confusion matrices as PNG, SVG or PDF."""
    if not (titled := matrices(_parts(result))):
        raise InputError("there are too many combinations of labels to draw their matrix", path)
    with confusion_figure(titled) as figure:
        return save_figure(figure, path, JOURNAL_DPI)
