from .check_page import write_check
from .description import describe
from .examples import choose_pictures
from .formats import to_csv_text, to_markdown, to_text
from .gallery import write_gallery
from .page import write_report
from .plots.files import plot_confusion, plot_roc
from .results import merge_results
from .saved_results import read_result

__all__ = [
    "choose_pictures",
    "describe",
    "merge_results",
    "plot_confusion",
    "plot_roc",
    "read_result",
    "to_csv_text",
    "to_markdown",
    "to_text",
    "write_check",
    "write_gallery",
    "write_report",
]
