"""The tables of one set of a result, in the order in which they are read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from otoptic.report.grids import (
    Cell,
    Column,
    Grid,
    Row,
    count,
    fixed,
    grid,
    number,
    p_text,
    span,
    words,
)
from otoptic.report.results import Result, SetResult, section_title, sections_of, sets_of

METRICS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "f1": "F1",
    "exact_match": "Exact match",
    "mae": "MAE",
}
METHODS = {"delong": "DeLong", "mcnemar": "McNemar", "anova": "ANOVA"}
RULES = {"youden": "Youden", "topleft": "top left"}
FLATTERED = "* Threshold chosen on the data it is scored on, which flatters the decisions."

NAME, CLASS = words("Name", "name"), words("Class", "class")
PAIR = (words("A", "a"), words("B", "b"))


def _scale(metric: str) -> tuple[int, float]:
    """Digits and factor: proportions are shown as percentages."""
    return (3, 1) if metric in ("auc", "mae") else (1, 100)


def _method(row: Row) -> str:
    first, space, rest = row["method"].partition(" ")
    return METHODS.get(first, first) + space + rest + " exact" * (row["method"] == "mcnemar")


def _df(row: Row) -> str:
    df = row.get("df")
    return ", ".join(
        f"{round(each, 2):,g}" for each in (df if isinstance(df, list) else [df]) if each
    )


def _test_columns(digits: int = 3, scale: float = 1) -> list[Column]:
    def difference(row: Row) -> Cell:
        return Cell(fixed(row["difference"], digits, scale), span(row["ci"], digits, scale))

    return [
        Column("A \u2212 B (95% CI)", difference),
        Column("Statistic", lambda row: fixed(row["statistic"], 2)),
        Column("df", _df),
        Column("p", lambda row: p_text(row["p"])),
        Column("Holm p", lambda row: p_text(row.get("p_holm"))),
        words("Not tested", "reason"),
    ]


def _overall_then_classes(
    part: SetResult,
    title: str,
    rows: Sequence[Row],
    columns: Sequence[Column],
    footnote: str = "",
    minor: bool = True,
) -> Iterator[Grid]:
    """One table for a binary task; otherwise the macro means, and then the classes."""
    overall = [row for row in rows if row["class"] == part.headline]
    suffix = "" if part.binary else ", macro mean"
    yield grid(title + suffix, overall, [c for c in columns if c is not CLASS], footnote)
    each = "label" if part.task == "multilabel" else "class"
    classes = [row for row in rows if row["class"] != part.headline]
    yield replace(grid(f"{title}, per {each}", classes, columns, footnote), minor=minor)


def _pivot(rows: Iterable[Row], keys: Sequence[str]) -> list[Row]:
    """One row for those that agree on `keys`, holding each of them under its metric."""
    found: dict[tuple, Row] = {}
    for row in rows:
        found.setdefault(tuple(row[key] for key in keys), dict(row))[row.get("metric", "")] = row
    return list(found.values())


def _curves(part: SetResult) -> Iterator[Grid]:
    columns = [
        NAME,
        CLASS,
        number("AUC (95% CI)", "auc", ci="ci"),
        number("Partial AUC", "partial_auc", 4, ci="partial_auc_ci"),
        number("Standardised", "partial_auc_standardised"),
        count("Positives", "positives"),
        count("Negatives", "negatives"),
        Column("Missing", lambda row: f"{row['missing']:,}" if row["missing"] else ""),
        words("Remark", "reason"),
    ]
    yield from _overall_then_classes(
        part, "Area under the ROC curve", part["curves"], columns, minor=False
    )
    columns = [
        *PAIR,
        CLASS,
        Column("Test", _method, words=True),
        *_test_columns(),
        count("Cases", "cases"),
    ]
    yield from _overall_then_classes(part, "Differences in AUC", part["comparisons"], columns)


def _threshold(row: Row) -> Cell:
    rule = RULES.get(row["rule"]) or str(row["rule"])
    if row["threshold"] is None:
        return Cell(rule + " *" * (row["chosen_on"] == "this data"))
    mark = {"this data": " *", None: ""}.get(row["chosen_on"], " \u2020")
    return Cell(f"{row['threshold']:.4g}{mark}", rule)


def _metric_columns(names: Iterable[str]) -> list[Column]:
    return [number(METRICS[name], name, *_scale(name), ci=f"{name}_ci") for name in names]


def _operating_points(part: SetResult) -> Iterator[Grid]:
    rows = part["operating_points"]
    remarks = {
        "this data": FLATTERED,
        "validation": "\u2020 Chosen on validation data.",
        "validation, per fold": "\u2020 Mean of thresholds chosen on each fold's validation data.",
    }
    used = {row["chosen_on"] for row in rows}
    footnote = " ".join(text for where, text in remarks.items() if where in used)
    columns = [
        NAME,
        CLASS,
        Column("Threshold", _threshold, words=True),
        *_metric_columns(list(METRICS)[1:]),
    ]
    if all(row["rule"] == "as given" for row in rows):
        del columns[2]
    yield from _overall_then_classes(
        part, "Decisions, % (95% CI)", rows, columns, footnote, minor=False
    )


def _fold_cell(metric: str, row: Row) -> Cell:
    if metric not in row:
        return Cell()
    found, scale = row[metric], _scale(metric)
    sd = "" if found["sd"] is None else f" ± {fixed(found['sd'], *scale)}"
    return Cell(fixed(found["mean"], *scale) + sd, span(found["ci"], *scale))


def _fold_test_cell(metric: str, row: Row) -> Cell:
    if metric not in row:
        return Cell()
    p = p_text(row[metric].get("p_holm", row[metric]["p"]))
    return Cell(fixed(row[metric]["difference"], *_scale(metric)), p and f"p {p}")


def _folds(part: SetResult) -> Iterator[Grid]:
    rows = _pivot(part["folds"], ("name", "class"))
    columns = [Column(heading, partial(_fold_cell, name)) for name, heading in METRICS.items()]
    columns = [NAME, CLASS, Column("Folds", lambda row: str(len(row["values"]))), *columns]
    shared = "The folds' models scored the same cases, so this is the spread of training alone."
    footnote = shared if part.cohort["scored_by_several_folds"] else ""
    yield from _overall_then_classes(part, "Mean ± SD over folds (95% CI)", rows, columns, footnote)
    rows = _pivot(part["fold_tests"], ("a", "b", "class"))
    columns = [Column(heading, partial(_fold_test_cell, name)) for name, heading in METRICS.items()]
    refused = Column("Not tested", lambda row: "" if "metric" in row else row["reason"], words=True)
    adjusted = any("p_holm" in row for row in part["fold_tests"])
    yield from _overall_then_classes(
        part,
        "Paired t-test over folds, A \u2212 B",
        rows,
        [*PAIR, CLASS, *columns, refused],
        "Each p is Holm-adjusted over the pairs." if adjusted else "",
    )


def _readers(part: SetResult) -> Iterator[Grid]:
    readers, test = count("Readers", "readers"), Column("Test", _method, words=True)
    mean = number("Mean AUC (95% CI)", "auc", ci="ci")
    yield grid("Readers' mean", part["reader_means"], [NAME, readers, mean])
    metric = Column(
        "Of", lambda row: row["metric"].replace("_", " ").replace("auc", "AUC"), words=True
    )
    means = number("Mean A", "mean_a"), number("Mean B", "mean_b")
    yield grid(
        "Obuchowski-Rockette test, readers and cases random",
        part["reader_tests"],
        [*PAIR, metric, readers, *means, *_test_columns()],
    )
    columns = [*PAIR, test, *_test_columns(1, 100)]
    yield grid("Correctness of a model and the readers, % of cases", part["anova"], columns)
    yield grid(
        "Agreement between repeated reads",
        part["kappa"],
        [
            *(NAME, words("Of", "of"), count("Cases", "cases")),
            number("Agreement, %", "agreement", 1, 100),
            number("Cohen's kappa (95% CI)", "kappa", ci="ci"),
        ],
    )


def _subgroup_p(metric: str, row: Row) -> Cell:
    found = row.get(metric, {})
    return Cell(p_text(found.get("p_holm", found.get("p"))), p_text(found.get("p")))


def _subgroups(part: SetResult) -> Iterator[Grid]:
    by = words("By", "by")
    columns = [NAME, by, words("Subgroup", "subgroup"), CLASS, count("Cases", "cases")]
    columns += [number("AUC", "auc", ci="ci")]
    columns += _metric_columns(["accuracy", "sensitivity", "specificity", "precision", "f1"])
    yield from _overall_then_classes(part, "Subgroups (95% CI)", part["subgroups"], columns)
    tests = [Column(heading, partial(_subgroup_p, name)) for name, heading in METRICS.items()]
    yield from _overall_then_classes(
        part,
        "Differences between subgroups, Holm p (raw p)",
        _pivot(part["subgroup_tests"], ("name", "by", "class")),
        [NAME, by, CLASS, words("Over", "over"), *tests],
    )


def statistics_grids(part: SetResult) -> list[Grid]:
    correctness = grid(
        "Correctness per case, % of cases",
        part["correctness"],
        [
            *PAIR,
            Column("Test", _method, words=True),
            *_test_columns(1, 100),
            count("Cases", "cases"),
        ],
    )
    found = [*_curves(part), *_operating_points(part), *_folds(part), correctness]
    return [each for each in (*found, *_readers(part), *_subgroups(part)) if each.rows]


def summary_grid(result: Result) -> Grid:
    """Each model's headline figures, for the top of a report with several sections."""
    rows = [
        curve | calls | {"section": section_title(section)}
        for section in sections_of(result)
        for part in sets_of(section)
        for curve, calls in zip(part["curves"], part["operating_points"], strict=True)
        if curve["class"] == part.headline and curve["role"] != "reader"
    ]
    for row in rows:
        row["name"] += " *" * (row["chosen_on"] == "this data")
    columns = [
        words("Section", "section"),
        words("Set", "set"),
        NAME,
        number("AUC", "auc", ci="ci"),
    ]
    columns += _metric_columns(["accuracy", "sensitivity", "specificity", "f1"])
    footnote = "Macro means where there are several classes; proportions in %."
    footnote += f" {FLATTERED}" * any(row["chosen_on"] == "this data" for row in rows)
    return grid("Summary (95% CI)", rows, columns, footnote)


def confusion_grids(part: SetResult) -> list[Grid]:
    cells = [count(name.upper(), name) for name in ("tp", "fp", "fn", "tn")]
    rows = [row for row in part["operating_points"] if "tp" in row]
    if part.binary:
        return [grid("Confusion matrix", rows, [NAME, *cells])]
    per_label = [grid("Confusion matrix, per label", rows, [NAME, CLASS, *cells])]
    return per_label * (part.task == "multilabel") + [
        Grid(
            f"Confusion matrix of {row['name']}: rows true, columns predicted",
            [words("", ""), *(count(name, "") for name in row["classes"])],
            [
                [Cell(name), *(Cell(f"{each:,}") for each in line)]
                for name, line in zip(row["classes"], row["matrix"], strict=True)
            ],
        )
        for row in part["confusion"]
    ]
