"""Plots, montages and the HTML report.

The functions named here take a result of `otoptic.stats.compare`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoptic.report.examples import choose_pictures
    from otoptic.report.formats import to_csv_text, to_markdown, to_text
    from otoptic.report.page import write_report
    from otoptic.report.result_plots import plot_confusion, plot_roc
    from otoptic.report.results import merge_results
    from otoptic.report.saved_results import read_result

__all__ = [
    "choose_pictures",
    "merge_results",
    "plot_confusion",
    "plot_roc",
    "read_result",
    "to_csv_text",
    "to_markdown",
    "to_text",
    "write_report",
]

_HOMES = {
    "choose_pictures": "examples",
    "merge_results": "results",
    "plot_confusion": "result_plots",
    "plot_roc": "result_plots",
    "read_result": "saved_results",
    "to_csv_text": "formats",
    "to_markdown": "formats",
    "to_text": "formats",
    "write_report": "page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
