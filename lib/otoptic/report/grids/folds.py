"""The tables of how a model's figures vary between the folds of its run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from otoptic.report.grids.cells import Cell, Column, Grid, Row, fixed, p_text
from otoptic.report.grids.columns import (
    CLASS,
    METRICS,
    NAME,
    PAIR,
    overall_then_classes,
    pivot,
    scale_of,
    with_stars,
)
from otoptic.report.results import SetResult


def _spread_cell(metric: str, row: Row) -> str:
    """No interval: a figure has one, and that is over cases."""
    if metric not in row:
        return ""
    found, scale = row[metric], scale_of(metric)
    sd = "" if found["sd"] is None else f" ± {fixed(found['sd'], *scale)}"
    return fixed(found["mean"], *scale) + sd


def _test_cell(metric: str, row: Row) -> Cell:
    if metric not in row:
        return Cell()
    p = p_text(row[metric].get("p_holm", row[metric]["p"]))
    return Cell(fixed(row[metric]["difference"], *scale_of(metric)), p and f"p {p}")


def _spreads(part: SetResult) -> Iterator[Grid]:
    columns = [NAME, CLASS, Column("Folds", lambda row: str(len(row["values"])))]
    columns += [Column(heading, partial(_spread_cell, name)) for name, heading in METRICS.items()]
    footnote = "This shows how stable the figures are. Quote the estimates over all cases."
    if part.cohort["scored_by_several_folds"]:
        footnote += " The folds' models scored the same cases, so only their training differs."
    rows = pivot(part["folds"], ("name", "class"))
    return overall_then_classes(part, "Variation between folds, mean ± SD", rows, columns, footnote)


def _tests(part: SetResult) -> Iterator[Grid]:
    columns = [Column(heading, partial(_test_cell, name)) for name, heading in METRICS.items()]
    refused = Column("Not tested", lambda row: "" if "metric" in row else row["reason"], words=True)
    adjusted = any("p_holm" in row for row in part["fold_tests"])
    return overall_then_classes(
        part,
        "Paired t-test over folds, A \u2212 B",
        pivot(part["fold_tests"], ("a", "b", "class")),
        [*PAIR, CLASS, *columns, refused],
        "Each p is Holm-adjusted over the pairs." if adjusted else "",
    )


def fold_grids(part: SetResult) -> list[Grid]:
    """Details, unless the analysis was asked to show them."""
    found = [with_stars(part, each) for each in (*_spreads(part), *_tests(part))]
    return found if part.show_folds else [replace(each, minor=True) for each in found]
