"""The HTML report: one page that needs no other file, no script and no network."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from otoptic import __version__
from otoptic.errors import OnError, Source, raise_error
from otoptic.figures import figure_bytes
from otoptic.files import write_bytes
from otoptic.report import cohort_grids, result_grids
from otoptic.report.examples import data_uri, embedded
from otoptic.report.matrix_plots import (
    confusion_figure,
    correlation_figure,
    label_matrices,
    matrices,
)
from otoptic.report.methods import methods
from otoptic.report.results import Result, SetResult, section_title, sections_of, sets_of
from otoptic.report.roc_plots import roc_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PIXELS_PER_INCH = 112
OPEN_ROWS = 30  # a longer table starts folded


def _picture(drawing: AbstractContextManager["Figure"], caption: str) -> dict[str, Any]:
    with drawing as figure:
        return {
            "uri": data_uri(figure_bytes(figure, "svg"), "image/svg+xml"),
            "width": round(figure.get_figwidth() * PIXELS_PER_INCH),
            "caption": caption,
        }


def _set(part: SetResult) -> dict[str, Any]:
    """The set's tables and pictures, in the order of the page."""
    blocks: list[Any] = [*cohort_grids.combination_grids(part)]
    if part["correlations"]:
        caption = "Pearson's r between the true labels, their combinations and the covariates."
        blocks.append(_picture(correlation_figure(part), caption))
    remarks = {
        "draw_mean": " A curve with a band is the mean of the folds' curves, as is its AUC.",
        "point": " A point is a yes/no reader.",
    }
    used = [text for key, text in remarks.items() if any(s.get(key) for s in part["shapes"])]
    blocks.append(_picture(roc_figure([part]), "".join(["ROC curves.", *used])))
    blocks += result_grids.statistics_grids(part)
    if titled := matrices([part]):
        caption = "Confusion matrices, shaded by the share of each true class."
        blocks.append(_picture(confusion_figure(titled), caption))
    if titled := label_matrices(part):
        blocks.append(_picture(confusion_figure(titled), "Confusion matrices of each label."))
    return {"name": part.name, "summary": part.summary, "blocks": blocks}


def _galleries(result: Result, on_error: OnError) -> list[dict[str, Any]]:
    return [each | {"pictures": embedded(each, on_error)} for each in result.get("pictures", ())]


def _section(section: Result, on_error: OnError) -> dict[str, Any]:
    return {
        "title": section_title(section),
        "remarks": section.get("remarks", ()),
        "described": cohort_grids.study_grids(section),
        "sets": [_set(part) for part in sets_of(section)],
        "galleries": _galleries(section, on_error),
        "notes": section["notes"],
        "methods": methods(section),
    }


def to_html(result: Result, on_error: OnError = raise_error) -> str:
    """The page. A picture that cannot be read goes to `on_error` and is left out."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    merged = "sections" in result
    return environment.get_template("page.html").render(
        title=result.get("title") or "Diagnostic accuracy",
        merged=merged,
        summary=result_grids.summary_grid(result) if merged else None,
        remarks=result.get("remarks", ()) if merged else (),
        galleries=_galleries(result, on_error) if merged else (),
        sections=[_section(section, on_error) for section in sections_of(result)],
        open_rows=OPEN_ROWS,
        version=__version__,
    )


def write_report(result: Result, path: Source, on_error: OnError = raise_error) -> Path:
    """Write the HTML report of a result, whole."""
    return write_bytes(path, to_html(result, on_error).encode(errors="replace"))
