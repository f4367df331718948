"""The tables of a reader study."""

from collections.abc import Iterator
from dataclasses import replace

from otoptic.report.grids.cells import Column, Grid, Row, count, grid, number, words
from otoptic.report.grids.columns import NAME, PAIR, TEST, outcome_columns, with_stars
from otoptic.report.results import SetResult

_READERS, _CASES = count("Readers", "readers"), count("Cases", "cases")


def _metric(row: Row) -> str:
    return "AUC" if row["metric"] == "auc" else row["metric"].replace("_", " ")


def panel_grids(part: SetResult) -> Iterator[Grid]:
    """The readers' mean, and its tests."""
    columns = [
        NAME,
        _READERS,
        number("Mean AUC (95% CI)", "auc", ci="ci"),
        number("Sensitivity, %", "sensitivity", 1, 100),
        number("Specificity, %", "specificity", 1, 100),
    ]
    yield grid("Readers' mean", part["reader_means"], columns)
    means = number("Mean A", "mean_a"), number("Mean B", "mean_b")
    columns = [*PAIR, Column("Of", _metric, words=True), _READERS, *means, *outcome_columns()]
    tests = grid(
        "Obuchowski-Rockette test, readers and cases random", part["reader_tests"], columns
    )
    by_decisions = any(row["metric"] != "auc" for row in part["reader_tests"])
    yield with_stars(part, tests) if by_decisions else tests


def agreement_grids(part: SetResult) -> Iterator[Grid]:
    columns = [*PAIR, TEST, *outcome_columns(1, 100)]
    title = "Correctness of a model and the readers, % of cases"
    yield with_stars(part, grid(title, part["anova"], columns))
    value, of = number("Agreement (95% CI)", "value", 2, ci="ci"), words("Of", "of")
    panels = [row for row in part["agreement"] if "b" not in row]
    columns = [words("Name", "a"), of, replace(TEST, heading="Measure"), _READERS, _CASES, value]
    yield grid("Agreement between readers", panels, columns)
    pairs = [row for row in part["agreement"] if "b" in row]
    yield replace(
        grid("Agreement of each pair, Cohen's kappa", pairs, [*PAIR, _CASES, value]), minor=True
    )
    same = number("Agreement, %", "agreement", 1, 100)
    kappa = number("Cohen's kappa (95% CI)", "kappa", ci="ci")
    yield grid("Agreement between repeated reads", part["kappa"], [NAME, of, _CASES, same, kappa])
