"""The figures and tables of a report, in the order in which they are read."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from otoptic.report.flow import flow_of
from otoptic.report.grids import accuracy, cohort, readers
from otoptic.report.grids.cells import Grid
from otoptic.report.grids.columns import FLATTERED
from otoptic.report.grids.folds import fold_grids
from otoptic.report.grids.subgroups import subgroup_grids
from otoptic.report.plots import matrices, metrics, probabilities
from otoptic.report.plots.flow import flow_figure
from otoptic.report.plots.lead import lead_figure, lead_matrix, lead_part
from otoptic.report.plots.roc import roc_figure
from otoptic.report.results import Result, SetResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    title: str
    legend: str
    draw: Callable[[], AbstractContextManager["Figure"]]


Exhibit = Plot | Grid


def _about_primary(part: SetResult, legend: str) -> str:
    if part.primary in part.flattered:
        return f"{legend} Its threshold was chosen on these cases, which flatters its decisions."
    return legend


def _about_models(part: SetResult, legend: str) -> str:
    return f"{legend} {FLATTERED}" if part.flattered & set(part.models) else legend


def lead(section: Result) -> Plot:
    part = lead_part(section)
    legend = "Its ROC curves, with AUCs and 95% intervals. A ring marks its decisions."
    if section["folds"]:
        legend += " It may lie off the curve, as each fold decides for itself."
    if lead_matrix(part):
        legend += (
            " Beside them, those decisions against the truth, as counts and shares of each row."
        )
    legend = _about_primary(part, legend)
    return Plot(f"Performance of {part.primary}", legend, partial(lead_figure, section))


def cases(section: Result) -> Iterator[Exhibit]:
    yield Plot("Flow of cases", "", partial(flow_figure, flow_of(section)))
    yield cohort.left_out_grid(section)
    yield cohort.characteristics_grid(section)


def design(section: Result) -> Iterator[Grid]:
    return (replace(each, minor=True) for each in cohort.design_grids(section))


def _roc(part: SetResult) -> Plot:
    legend = ["Each AUC and its 95% interval are those of the table."]
    if any("fold_mean" in shape for shape in part["shapes"]):
        legend.append("A band is the mean of the folds' curves, plus and minus their SD.")
    if any(shape["point"] for shape in part["shapes"]):
        legend.append("A point is a reader who answered yes or no.")
    return Plot("ROC curves", " ".join(legend), partial(roc_figure, [part]))


def _matrices(part: SetResult, in_lead: bool) -> Iterator[Plot]:
    legend = "Counts, shaded by their share of the true class."
    titled = matrices.matrices([part])
    if part.task == "multilabel":  # these are large, and the table of counts has every model
        titled = [each for each in titled if each[1]["name"] == part.primary]
    if titled and not (in_lead and len(titled) == 1 and lead_matrix(part)):
        yield Plot("Confusion matrices", legend, partial(matrices.confusion_figure, titled))
    if titled := matrices.label_matrices(part):
        title = "Confusion matrices of each label"
        yield Plot(title, legend, partial(matrices.confusion_figure, titled))


def _decisions(part: SetResult, in_lead: bool) -> Iterator[Exhibit]:
    several = len(part.models) > 1
    for each in accuracy.decision_grids(part):
        yield replace(each, minor=several and "Class" in each.headings)
    yield from accuracy.declined_grids(part)
    if several and not part.binary:
        legend = _about_models(part, "Each model's decisions, with 95% intervals.")
        yield Plot("Performance in each class", legend, partial(metrics.class_figure, part))
    yield from _matrices(part, in_lead)
    yield replace(accuracy.count_grid(part), minor=True)
    yield replace(accuracy.likelihood_grid(part), minor=several and not part.binary)
    yield accuracy.correctness_grid(part)
    if part.show_folds and len(metrics.fold_accuracies(part)) > 1:
        legend = _about_models(part, "A dot for each fold, with their mean and SD.")
        yield Plot("Accuracy in each fold", legend, partial(metrics.fold_figure, part))
    yield from fold_grids(part)


def _probabilities(part: SetResult) -> Iterator[Exhibit]:
    yield replace(accuracy.probability_grid(part), minor=len(part.models) > 1 and not part.binary)
    if not probabilities.drawn(part):
        return
    title, legend = "Precision and recall", "A dotted line is the prevalence."
    if part["calibration"]:
        title = "Calibration, net benefit and precision"
        legend = (
            f"Left: cases in groups of equal size, with 95% intervals for {part.primary}. Middle: "
            "the dashed line treats every case, and the line at 0 none. Right: a dotted line is "
            "the prevalence. All three depend on the prevalence in this set."
        )
    title += "" if part.binary else f" of {part.primary}"
    yield Plot(title, legend, partial(probabilities.probability_figure, part))


def results(part: SetResult, in_lead: bool) -> Iterator[Exhibit]:
    """`in_lead` says that the opening figure shows this set, so that nothing is drawn twice."""
    yield from cohort.combination_grids(part)
    if part["correlations"]:
        legend = "Pearson's r between the true labels, their combinations and the covariates."
        yield Plot("Correlations", legend, partial(matrices.correlation_figure, part))
    for each in accuracy.area_grids(part):
        yield replace(each, minor=each.minor or (len(part.models) > 1 and "Class" in each.headings))
    if not in_lead or len({row["name"] for row in part["curves"]}) > 1:
        yield _roc(part)
    yield from _decisions(part, in_lead)
    yield from _probabilities(part)
    yield from readers.panel_grids(part)
    yield from readers.agreement_grids(part)
    if metrics.primary_subgroups(part):
        legend = "With 95% intervals. The dotted line is the figure over all cases."
        legend = _about_primary(part, legend)
        yield Plot(f"Subgroups of {part.primary}", legend, partial(metrics.subgroup_figure, part))
    yield from subgroup_grids(part, [part.primary])
    for each in subgroup_grids(part, set(part.everyone) - {part.primary}):
        yield replace(each, title=f"{each.title}: all but {part.primary}", minor=True)
