"""The tables of subgroups."""

from collections.abc import Container, Iterator
from functools import partial

from otoptic.report.grids.cells import Cell, Column, Grid, Row, count, number, p_text, words
from otoptic.report.grids.columns import (
    CLASS,
    METRICS,
    NAME,
    metric_columns,
    overall_then_classes,
    pivot,
    with_stars,
)
from otoptic.report.results import SetResult


def _p_cell(metric: str, row: Row) -> Cell:
    found = row.get(metric, {})
    return Cell(p_text(found.get("p_holm", found.get("p"))), p_text(found.get("p")))


def subgroup_grids(part: SetResult, names: Container[str]) -> Iterator[Grid]:
    """The tables of the raters with these names."""
    rows = [row for row in part["subgroups"] if row["name"] in names]
    tested = [row for row in part["subgroup_tests"] if row["name"] in names]
    by = words("By", "by")
    columns = [NAME, by, words("Subgroup", "subgroup"), CLASS, count("Cases", "cases")]
    columns += [number("AUC", "auc", ci="ci")]
    columns += metric_columns(["accuracy", "sensitivity", "specificity", "precision", "f1"])
    found = list(overall_then_classes(part, "Subgroups (95% CI)", rows, columns))
    tests = [Column(heading, partial(_p_cell, name)) for name, heading in METRICS.items()]
    found += overall_then_classes(
        part,
        "Differences between subgroups, Holm p (raw p)",
        pivot(tested, ("name", "by", "class", "over")),
        [NAME, by, CLASS, words("Over", "over"), *tests],
        minor=False,
    )
    return (with_stars(part, each) for each in found)
