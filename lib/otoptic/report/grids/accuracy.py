"""The tables of how well each model or reader did: AUCs, decisions and their differences."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from otoptic.report.grids.cells import (
    DASH,
    INFINITY,
    Cell,
    Column,
    Grid,
    Row,
    count,
    fixed,
    grid,
    number,
    span,
    words,
)
from otoptic.report.grids.columns import (
    AUC,
    CLASS,
    FLATTERED,
    METRICS,
    NAME,
    PAIR,
    TEST,
    metric_columns,
    outcome_columns,
    overall_then_classes,
    starred,
    with_stars,
)
from otoptic.report.results import Result, SetResult, section_title, sections_of, sets_of
from otoptic.stats.terms import ON_VALIDATION, PER_FOLD, THIS_DATA

INTERVALS = {
    "newcombe-delong": "Newcombe's score intervals, scaled to DeLong's variance",
    "delong": "DeLong's intervals",
    "bootstrap": "bootstrap percentile intervals",
}
_RULES = {"youden": "Youden", "topleft": "top left"}
_THRESHOLD_MARKS = {
    THIS_DATA: FLATTERED,
    ON_VALIDATION: "\u2020 Chosen on validation data.",
    PER_FOLD: "\u2020 Mean of thresholds chosen on each fold's validation data.",
}


def _interval_note(rows: list[Row]) -> str:
    methods = dict.fromkeys(row["ci_method"] for row in rows if row["ci"])
    if not methods:
        return ""
    warnings = dict.fromkeys(row["warning"] for row in rows if "warning" in row)
    text = f"With {'; or '.join(INTERVALS[name] for name in methods)}."
    return " ".join([text, *(f"Caution: {warning}." for warning in warnings)])


def area_grids(part: SetResult) -> Iterator[Grid]:
    rows = part["curves"]
    columns = [
        NAME,
        CLASS,
        AUC,
        number("Partial AUC", "partial_auc", 4, ci="partial_auc_ci"),
        number("Standardised", "partial_auc_standardised"),
        count("Positives", "positives"),
        count("Negatives", "negatives"),
        Column("Missing", lambda row: f"{row['missing']:,}" if row["missing"] else ""),
        words("Remark", "reason"),
    ]
    title, footnote = "Area under the ROC curve", _interval_note(rows)
    yield from overall_then_classes(part, title, rows, columns, footnote, minor=False)
    columns = [*PAIR, CLASS, TEST, *outcome_columns(), count("Cases", "cases")]
    yield from overall_then_classes(part, "Differences in AUC", part["comparisons"], columns)


def _threshold(row: Row) -> Cell:
    rule = _RULES.get(row["rule"]) or row["rule"].replace(":", " \u2265 ")
    mark = {THIS_DATA: " *", None: ""}.get(row["chosen_on"], " \u2020")
    if row["threshold"] is None:
        return Cell(rule + mark)
    return Cell(f"{row['threshold']:.4g}{mark}", rule)


def decision_grids(part: SetResult) -> Iterator[Grid]:
    rows = part["operating_points"]
    used = {row["chosen_on"] for row in rows}
    footnote = " ".join(text for where, text in _THRESHOLD_MARKS.items() if where in used)
    columns = [NAME, CLASS]
    if any(row["rule"] != "as given" for row in rows):
        columns.append(Column("Threshold", _threshold, words=True))
    columns += metric_columns(name for name in METRICS if name != "auc")
    title = "Decisions, % (95% CI)"
    yield from overall_then_classes(part, title, rows, columns, footnote, minor=False)


def declined_grids(part: SetResult) -> Iterator[Grid]:
    rows = [row for row in part["declined"] if row["declined"]]
    columns = [
        NAME,
        CLASS,
        count("Declined", "declined"),
        number("Share", "share", 1, 100, ci="share_ci"),
        count("Answered", "answered"),
        number("AUC", "auc", ci="ci"),
        *metric_columns(["accuracy", "sensitivity", "specificity"]),
    ]
    title = "Cases declined as unfamiliar, and the figures on the rest, % (95% CI)"
    footnote = "Every other table counts the declined cases too, by the answer that was withheld."
    for each in overall_then_classes(part, title, rows, columns, footnote):
        yield with_stars(part, each)


def _ratio_cell(key: str, row: Row) -> Cell:
    """JSON has no infinity, so an infinite ratio is null with an interval."""
    bounds = row[f"{key}_ci"]
    return Cell(fixed(row[key], 2) or (INFINITY if bounds else DASH), span(bounds, 2))


def likelihood_grid(part: SetResult) -> Grid:
    rows = [row for row in part["operating_points"] if "lr_positive" in row]
    columns = [
        Column("Positive result", partial(_ratio_cell, "lr_positive")),
        Column("Negative result", partial(_ratio_cell, "lr_negative")),
    ]
    return with_stars(part, grid("Likelihood ratios (95% CI)", rows, [*naming(part), *columns]))


def naming(part: SetResult) -> list[Column]:
    """The columns that say whose row it is, in a table that has no macro mean."""
    return [NAME] if part.binary else [NAME, CLASS]


def probability_grid(part: SetResult) -> Grid:
    """Calibration and average precision, of whichever raters have either."""
    calibration = {(row["name"], row["class"]): row for row in part["calibration"]}
    rows = [
        row | calibration.get((row["name"], row["class"]), {}) for row in part["precision_recall"]
    ]
    columns = [
        *naming(part),
        number("Brier score", "brier", ci="brier_ci"),
        number("Slope", "slope", 2, ci="slope_ci"),
        number("Intercept", "intercept", 2, ci="intercept_ci"),
        number("Average precision", "average_precision", ci="ci"),
        number("Prevalence", "prevalence"),
    ]
    if not calibration:
        return grid("Average precision (95% CI)", rows, columns)
    footnote = (
        "Well calibrated probabilities have a slope of 1 and an intercept of 0. Below those, they "
        "are too extreme and too high."
    )
    if any(row["slope"] is None for row in calibration.values()):
        footnote += " There is no slope where the classes' scores do not overlap."
    return grid("Calibration and average precision (95% CI)", rows, columns, footnote)


def correctness_grid(part: SetResult) -> Grid:
    columns = [*PAIR, TEST, *outcome_columns(1, 100), count("Cases", "cases")]
    found = grid("Correctness per case, % of cases", part["correctness"], columns)
    return replace(with_stars(part, found), minor=True)


def set_grids(section: Result) -> list[Grid]:
    areas = number("AUC in A", "auc_a"), number("AUC in B", "auc_b")
    columns = [NAME, CLASS, *PAIR, *areas, *outcome_columns()]
    title, rows = "Differences in AUC between sets", section.get("set_tests", [])
    found = overall_then_classes(
        sets_of(section)[0], title, rows, columns, "DeLong's unpaired test."
    )
    return [each for each in found if each.rows]


def summary_grid(result: Result) -> Grid:
    """Each section's primary model, for the top of a report with several sections."""
    rows = []
    for section in sections_of(result):
        for part in sets_of(section):
            curve, calls = part.main_row("curves"), part.main_row("operating_points")
            if curve and calls:
                names = {"section": section_title(section), "name": starred(part, curve["name"])}
                rows.append(curve | calls | names)
    columns = [
        words("Section", "section"),
        words("Set", "set"),
        NAME,
        number("AUC", "auc", ci="ci"),
    ]
    columns += metric_columns(["accuracy", "sensitivity", "specificity"])
    footnote = "Macro means where there are several classes; proportions in %."
    if any(row["chosen_on"] == THIS_DATA for row in rows):
        footnote += f" {FLATTERED}"
    return grid("The main model of each section (95% CI)", rows, columns, footnote)


def _matrix_grid(part: SetResult, row: Row) -> Grid:
    lines = [
        [Cell(name), *(Cell(f"{each:,}") for each in line)]
        for name, line in zip(row["classes"], row["matrix"], strict=True)
    ]
    columns = [words("", ""), *(count(name, "") for name in row["classes"])]
    title = f"Confusion matrix of {starred(part, row['name'])}: rows true, columns predicted"
    return Grid(title, columns, lines, FLATTERED if row["name"] in part.flattered else "")


def count_grid(part: SetResult) -> Grid:
    cells = [count(name.upper(), name) for name in ("tp", "fp", "fn", "tn")]
    rows = [row for row in part["operating_points"] if "tp" in row]
    each = {"binary": "", "multiclass": ", per class", "multilabel": ", per label"}[part.task]
    return with_stars(part, grid(f"Confusion matrix{each}", rows, [*naming(part), *cells]))


def matrix_grids(part: SetResult) -> list[Grid]:
    return [] if part.binary else [_matrix_grid(part, row) for row in part["confusion"]]
