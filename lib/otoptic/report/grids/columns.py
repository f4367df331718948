"""The columns that several tables share, and the split of a table into macro mean and classes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from otoptic.report.grids.cells import (
    Cell,
    Column,
    Grid,
    Row,
    fixed,
    grid,
    number,
    p_text,
    span,
    words,
)
from otoptic.report.results import SetResult

FLATTERED = "* Threshold chosen on the data it is scored on, which flatters the decisions."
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
_PROPER_NAMES = {
    "delong": "DeLong",
    "mcnemar": "McNemar",
    "anova": "ANOVA",
    "fleiss": "Fleiss's",
    "cohen": "Cohen's",
    "krippendorff": "Krippendorff's",
}


def scale_of(metric: str) -> tuple[int, float]:
    """Digits and factor: proportions are shown as percentages."""
    return (3, 1) if metric in ("auc", "mae") else (1, 100)


def _method(row: Row) -> str:
    if row["method"] == "mcnemar":
        return "McNemar exact"
    first, space, rest = row["method"].partition(" ")
    return _PROPER_NAMES.get(first, first) + space + rest


def _df(row: Row) -> str:
    df = row.get("df")
    parts = df if isinstance(df, list) else [df]
    return ", ".join(f"{round(each, 2):,g}" for each in parts if each)


NAME, CLASS = words("Name", "name"), words("Class", "class")
PAIR = (words("A", "a"), words("B", "b"))
TEST = Column("Test", _method, words=True)
AUC = number("AUC (95% CI)", "auc", ci="ci")


def outcome_columns(digits: int = 3, scale: float = 1) -> list[Column]:
    """What a test found."""

    def difference(row: Row) -> Cell:
        bounds = "no variance" if row["se"] == 0 else span(row["ci"], digits, scale)
        return Cell(fixed(row["difference"], digits, scale), bounds)

    return [
        Column("A \u2212 B (95% CI)", difference),
        Column("Statistic", lambda row: fixed(row["statistic"], 2)),
        Column("df", _df),
        Column("p", lambda row: p_text(row["p"])),
        Column("Holm p", lambda row: p_text(row.get("p_holm"))),
        words("Not tested", "reason"),
    ]


def metric_columns(names: Iterable[str]) -> list[Column]:
    return [number(METRICS[name], name, *scale_of(name), ci=f"{name}_ci") for name in names]


def overall_then_classes(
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


def starred(part: SetResult, name: str) -> str:
    """A rater's name, with the mark that `FLATTERED` explains if its threshold calls for one."""
    return f"{name} *" if name in part.flattered else name


def with_stars(part: SetResult, found: Grid) -> Grid:
    """A table of decisions, with such raters marked."""
    naming = [column in (NAME, *PAIR) for column in found.columns]
    rows = [
        [
            Cell(starred(part, cell.text)) if is_name else cell
            for cell, is_name in zip(row, naming, strict=True)
        ]
        for row in found.rows
    ]
    if rows == found.rows:
        return found
    return replace(found, rows=rows, footnote=f"{found.footnote} {FLATTERED}".strip())


def pivot(rows: Iterable[Row], keys: Sequence[str]) -> list[Row]:
    """One row for those that agree on `keys`, holding each of them under its metric."""
    found: dict[tuple, Row] = {}
    for row in rows:
        merged = found.setdefault(tuple(row[key] for key in keys), dict(row))
        merged[row.get("metric", "")] = row
    return list(found.values())
