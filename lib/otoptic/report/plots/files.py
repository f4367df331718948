"""A result's plots as files."""

from pathlib import Path

from otoptic.errors import InputError, Source
from otoptic.figures import save_figure
from otoptic.report.plots.matrices import confusion_figure, matrices
from otoptic.report.plots.roc import roc_figure
from otoptic.report.results import Result, SetResult, sections_of, sets_of

JOURNAL_DPI = 300


def _parts(result: Result) -> list[SetResult]:
    return [part for section in sections_of(result) for part in sets_of(section)]


def plot_roc(result: Result, path: Source) -> Path:
    """Write a result's ROC curves, and return the file's absolute path.

    Args:
        result: What `otoptic.stats.compare` returned.
        path: A name that ends in .png, .svg or .pdf.

    Example:
        >>> plot_roc(compare("scores.csv"), "roc.pdf")
    """
    with roc_figure(_parts(result)) as figure:
        return save_figure(figure, path, JOURNAL_DPI)


def plot_confusion(result: Result, path: Source) -> Path:
    """Write a result's confusion matrices, and return the file's absolute path.

    Args:
        result: What `otoptic.stats.compare` returned.
        path: A name that ends in .png, .svg or .pdf.

    Example:
        >>> plot_confusion(compare("scores.csv"), "confusion.pdf")
    """
    if not (titled := matrices(_parts(result))):
        raise InputError("there are too many combinations of labels to draw their matrix", path)
    with confusion_figure(titled) as figure:
        return save_figure(figure, path, JOURNAL_DPI)
