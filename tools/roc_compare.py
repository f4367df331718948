"""roc-compare: ROC curves, their comparison, and the statistics of a diagnostic study."""

import os
import shutil
import sys
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from otoptic import report as reports
from otoptic import stats
from otoptic.errors import UsageError, reporting
from otoptic.figures import plot_format
from otoptic.records import Record
from otoptic.report.results import Result

from ._options import Seed
from ._shell import Command, emit, fail, write

Names = list[str] | None
COLUMNS, CURVES, READERS = "Columns, if their names are unusual", "Curves", "Ensembles and readers"
CASES, DECISIONS, REPORT = "Clusters, subgroups and sets", "Thresholds", "Plots and report"


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def _option(panel: str | None, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


# fmt: off
def roc_compare(
    tables: Annotated[Names, typer.Argument(metavar="TABLE...", help="Tables of scores (CSV, TSV, "
        ".xlsx, JSON Lines; default stdin), run folders, or earlier results (.json) to make "
        "sections of. NAME=TABLE names a model, and NAME@SET=TABLE its set of cases.")] = None,
    delong: Annotated[bool, _option(None, None, "DeLong's intervals, as in pROC, and his test of "
        "every pair, readers included (without it: of the models).", "--delong")] = False,
    bootstrap: Annotated[int, _option(None, "N", "Intervals and tests from N stratified bootstrap "
        "replicates.", show_default=False)] = 0,
    output_format: Annotated[Format | None, _option(None, "FORMAT", "table, json, csv or markdown "
        "(default: table on a terminal, json in a pipe).", "--format")] = None,
    full: Annotated[bool, _option(None, None, "Print every table, not only the main ones.",
        "--full")] = False,
    seed: Seed = 0,
    truth: Annotated[str | None, _option(COLUMNS, "COL", "The true class; COL,COL for labels "
        "that may co-occur.")] = None,
    score: Annotated[Names, _option(COLUMNS, "COL", "A column of scores; repeatable.")] = None,
    case: Annotated[str | None, _option(COLUMNS, "COL", "The id that tables join on; COL,COL if it "
        "takes two.")] = None,
    positive: Annotated[str | None, _option(COLUMNS, "CLASS", "The class that a high score means; "
        "all others are negative.")] = None,
    order: Annotated[str | None, _option(COLUMNS, "A,B,C", "The classes from low to high, for "
        "the MAE.")] = None,
    reader: Annotated[str | None, _option(COLUMNS, "COL", "Who gave each row's score.")] = None,
    modality: Annotated[str | None, _option(COLUMNS, "COL", "The condition of each read.")] = None,
    compare: Annotated[Names, _option(CURVES, "A,B", "Test only A against B, or the curves of A "
        "among themselves. Each is a name, a glob, models, readers or best:models.")] = None,
    partial: Annotated[str | None, _option(CURVES, "RANGE", "Partial AUC over specificity "
        "(0.8,1) or sensitivity (sensitivity:0.9,1).")] = None,
    unpaired: Annotated[bool, _option(CURVES, None, "The tables hold different cases, even where "
        "ids are equal.", "--unpaired")] = False,
    threshold: Annotated[str | None, _option(DECISIONS, "RULE", "youden, topleft, a number, "
        "sensitivity:0.9 or specificity:0.9 (default: the table's predictions, else "
        "youden).")] = None,
    validation: Annotated[Names, _option(DECISIONS, "TABLE", "Choose thresholds on this table; "
        "one for each model (default: a validation set in the tables).")] = None,
    ensemble: Annotated[Names, _option(READERS, "NAME=A,B", "Add the mean score of some curves, "
        "named as in --compare; repeatable.")] = None,
    readers: Annotated[Names, _option(READERS, "GLOB", "The columns or tables that are human "
        "readers, if their names do not say so.")] = None,
    panel: Annotated[Names, _option(READERS, "MODEL", "The models to test against the readers "
        "(default: all).")] = None,
    cluster: Annotated[str | None, _option(CASES, "COL", "Cases with the same value, such as one "
        "patient's ears, are correlated (default: a run's group, or a patient column).")] = None,
    no_cluster: Annotated[bool, _option(CASES, None, "Take all cases as independent.",
        "--no-cluster")] = False,
    by: Annotated[Names, _option(CASES, "COL", "Compare subgroups: sex, or age:18,40,65 with band "
        "edges; repeatable.")] = None,
    over_folds: Annotated[bool, _option(CASES, None, "Also test subgroups by their folds' "
        "figures, which has far less power than by cases.", "--over-folds")] = False,
    sets: Annotated[Names, _option(CASES, "NAME", "Report this set; repeatable (default: all but "
        "train and validation).", "--set")] = None,
    set_column: Annotated[str | None, _option(CASES, "COL", "Report each value of this column "
        "apart (default: set).")] = None,
    plot: Annotated[Path | None, _option(REPORT, "FILE", "ROC plot: .png, .svg or .pdf.")] = None,
    plot_confusion: Annotated[Path | None, _option(REPORT, "FILE", "Confusion matrices.")] = None,
    report: Annotated[Path | None, _option(REPORT, "FILE", "Self-contained .html report.")] = None,
    export: Annotated[Path | None, _option(REPORT, "DIR", "The report's figures as SVG and PDF, "
        "and its tables as CSV.")] = None,
    primary: Annotated[str | None, _option(REPORT, "MODEL", "The model that the summary and the "
        "examples are about (default: the first).")] = None,
    show_folds: Annotated[bool, _option(REPORT, None, "Show each figure's spread over folds, and "
        "draw it as bands and dots.", "--show-folds")] = False,
    left_out: Annotated[Names, _option(REPORT, "TABLE", "Cases that reached no model, for the "
        "flow diagram: case, status, reason; repeatable.")] = None,
    title: Annotated[str | None, _option(REPORT, "TEXT", "Title of the report or section.")] = None,
    note: Annotated[Names, _option(REPORT, "TEXT", "A remark under the title; repeatable.")] = None,
    pictures: Annotated[Names, _option(REPORT, "PATH", "Pictures from a folder, one picture or a "
        "file of records, as PATH or HEADING=PATH; repeatable.")] = None,
    max_pictures: Annotated[int, _option(REPORT, "N", "Pictures taken from each.", min=1,
        max=500)] = 12,
) -> None:
    # fmt: on
    """Compare models and readers: AUCs, their tests, thresholds, folds and subgroups.

    A table needs a truth and scores; usual column names need no flags. Tables join on the case.
    """
    given = dict(locals())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its pool is slow to start, and unused
    _check_usage(tables, [plot, plot_confusion], report)
    names = [each.name for each in fields(stats.Options)]
    choices = {name: given[name] for name in names if given.get(name)}
    result, verdicts = _result(tables or ["-"], choices, left_out or [], bool(pictures))
    if title:
        result["title"] = title
    if note:
        result["remarks"] = [*result.get("remarks", ()), *note]
    for source in pictures or ():
        chosen = reports.choose_pictures(source, max_pictures, verdicts)
        result["pictures"] = [*result.get("pictures", ()), chosen]
    _write_files(result, plot, plot_confusion, report, export)
    _print(result, output_format or (Format.table if sys.stdout.isatty() else Format.json), full)


def _check_usage(tables: Names, plots: list[Path | None], report: Path | None) -> None:
    for path in filter(None, plots):
        plot_format(path)
    # `--report a.csv b.csv` would otherwise write over a table.
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise UsageError("a report's name must end in .html", report)
    if not tables and sys.stdin.isatty():
        raise UsageError("no input: name tables, or pipe one in (see --help)")


def _result(
    inputs: list[str], choices: dict[str, Any], left_out: list[str], with_verdicts: bool
) -> tuple[Result, list[Record]]:
    """The analysis of the tables, merged with any earlier results, and each case's verdict."""
    saved = [reports.read_result(path) if ".json" in path.lower() else None for path in inputs]
    tables = [path for path, found in zip(inputs, saved, strict=True) if not found]
    verdicts = []
    if tables:
        analysis = stats.compare(*tables, on_error=fail, verdicts=with_verdicts, **choices)
        verdicts = analysis.pop("verdicts", [])
        saved[saved.index(None)] = reports.describe(analysis, left_out)
    elif choices or left_out:
        flag = next(iter(choices), "left_out").replace("_", "-").replace("sets", "set")
        raise UsageError(f"--{flag} needs a table: a saved result is not analysed again")
    results = [result for result in saved if result]
    return results[0] if len(results) == 1 else reports.merge_results(results), verdicts


def _write_files(
    result: Result, roc: Path | None, confusion: Path | None, page: Path | None, export: Path | None
) -> None:
    if roc:
        with reporting(roc, fail):
            reports.plot_roc(result, roc)
    if confusion:
        with reporting(confusion, fail):
            reports.plot_confusion(result, confusion)
    if export and not page:
        page = export / "report.html"
    if page:
        with reporting(page, fail):
            reports.write_report(result, page, fail, export)


def _print(result: Result, output_format: Format, full: bool) -> None:
    if output_format is Format.json:
        emit(result)
        return
    if output_format is Format.markdown:
        text = reports.to_markdown(result)
    elif output_format is Format.csv:
        text = reports.to_csv_text(result)
    elif sys.stdout.isatty():
        text = reports.to_text(result, shutil.get_terminal_size().columns, full)
    else:
        text = reports.to_text(result, full=full)
    write(text.encode(errors="replace"))


main = Command(
    "roc-compare",
    roc_compare,
    examples=(
        "roc-compare a.csv b.csv --delong",
        "roc-compare ears.csv --cluster patient --bootstrap 2000 --plot roc.pdf",
        "roc-compare run --by sex --by age:18,40,65 --report report.html --export figures",
        "roc-compare run --threshold sensitivity:0.9 --full",
        "roc-compare run1 run2 graders.xlsx --ensemble cnn=models --ensemble human=readers",
        "roc-compare task1.json task2.json --title 'Both tasks' --report report.html",
    ),
)
