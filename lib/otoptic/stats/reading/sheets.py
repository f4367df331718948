"""Tables with their meaning settled: facts about each row's case, and each rater's answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from otoptic.errors import InputError, OnError, UsageError, reporting, some
from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.answers import Answers, outcome_codes, read_answers
from otoptic.stats.reading.case_ids import with_joint_case
from otoptic.stats.reading.columns import Columns
from otoptic.stats.reading.layout import Layout, find_layout
from otoptic.stats.reading.predict_records import as_predictions
from otoptic.stats.reading.sources import TableSource
from otoptic.stats.reading.task import MISSING, class_task, label_task, pooled_classes
from otoptic.stats.reading.truth import find_truth, spellings, truth_options
from otoptic.stats.results import Notes
from otoptic.stats.study import MACRO, Task
from otoptic.tables import Table
from otoptic.tables.names import value_key

COVARIATE = "by "
MAX_SPELLINGS = 10_000


@dataclass(frozen=True, eq=False)
class Sheet:
    source: TableSource
    table: Table
    layout: Layout
    facts: pl.DataFrame
    """Whichever it has of case, truth, set, fold, cluster, reader, modality, repeat, `by ...`."""
    answers: list[Answers]
    """One for each of the layout's outputs."""


def one_spelling(cells: pl.Series) -> pl.Series:
    """Make `Male` and `male` one value, under the commonest spelling."""
    counts = cells.drop_nulls().rename("cell").value_counts()
    if len(counts) > MAX_SPELLINGS:
        return cells
    found = counts.sort("count", "cell", descending=True)["cell"]
    first = {value_key(cell): cell for cell in found.reverse()}
    if len(first) == len(found):
        return cells
    return cells.replace({cell: first[value_key(cell)] for cell in found})


def _covariates(table: Table, task: Task, options: Options) -> dict[str, pl.Series]:
    """The subgroup columns and, for the correlations of a multi-label task, sex and age."""
    found = {}
    extra = usual.DEMOGRAPHICS if task.kind == "multilabel" and not options.by else ()
    for name in (*options.bands, *extra):
        if column := table.find(name):
            numeric = options.bands.get(name) or (name in extra and _is_numeric(table, column))
            cells = (
                pl.Series(table.numbers(column)).fill_nan(None) if numeric else table.frame[column]
            )
            found[COVARIATE + name] = cells
    return found


def _is_numeric(table: Table, column: str) -> bool:
    cells = table.frame[column]
    return cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()


def _facts(source: TableSource, table: Table, layout: Layout) -> dict[str, pl.Series]:
    names = ("case", "set", "fold", "cluster", "reader", "modality", "repeat")
    columns = {name: column for name in names if (column := getattr(layout, name))}
    facts = {name: table.frame[column] for name, column in columns.items()}
    for name in facts.keys() & {"case", "cluster"}:
        facts[name] = facts[name].str.replace_all("\u00a0", " ", literal=True)
    if source.set:
        facts["set"] = pl.repeat(source.set, len(table.rows), eager=True)
    for name in facts.keys() & {"case", "set", "reader", "modality"}:
        if facts[name].has_nulls():
            row = table.rows[facts[name].is_null().arg_true()[0]]
            raise InputError(f"row {row} has no '{columns[name]}'", table.source)
    return facts | {
        name: one_spelling(facts[name]) for name in facts.keys() & {"reader", "modality"}
    }


def _sheet(
    source: TableSource,
    table: Table,
    truth: Columns,
    layout: Layout,
    task: Task,
    options: Options,
    notes: Notes,
) -> Sheet:
    answers = [read_answers(table, each, task, notes, layout.ours) for each in layout.outputs]
    codes = outcome_codes(table, truth, task) if truth else np.full(len(table.rows), MISSING)
    # Notes and totals below a table have neither a truth nor a score.
    filled = np.any([codes != MISSING, *(each.given for each in answers)], axis=0)
    if not filled.all() and filled.any() and answers:
        return _sheet(source, table.filter(filled), truth, layout, task, options, notes)
    facts = _facts(source, table, layout) | _covariates(table, task, options)
    facts["truth"] = pl.Series(codes).replace(MISSING, None)
    return Sheet(source, table, layout, pl.DataFrame(facts), answers)


def _require_columns(tables: Sequence[Table], options: Options) -> None:
    given = {
        "--case": [options.case],
        "--cluster": [options.cluster],
        "--reader": [options.reader],
        "--modality": [options.modality],
        "--set-column": [options.set_column],
        "--score": options.score,
        "--by": options.bands,
    }
    absent = [
        f"{flag} {name!r}"
        for flag, names in given.items()
        for name in names
        if name and not any(table.find(name) for table in tables)
    ]
    if options.truth and not any(truth_options(table, options.truth) for table in tables):
        absent.append(f"--truth {options.truth!r}")
    if absent:
        raise UsageError(
            f"{absent[0]} is no column; the columns are {_columns(tables)}", _only(tables)
        )


def _columns(tables: Sequence[Table]) -> str:
    return some(dict.fromkeys(name for table in tables for name in table.frame.columns), 20)


def _only(tables: Sequence[Table]) -> str | None:
    return tables[0].source if len(tables) == 1 else None


def read_tables(
    sources: Sequence[TableSource], notes: Notes, on_error: OnError
) -> list[tuple[TableSource, Table]]:
    """Read what can be read. If nothing can, the last failure is raised."""
    found, errors = [], list[InputError]()
    for source in sources:
        with reporting(source.name, errors.append):
            found.append((source, source.read()))
    for error in errors if found else errors[:-1]:
        on_error(error)
        notes.texts[f"left out, as it could not be read: {error}"] = None
    if not found:
        raise errors[-1]
    return found


def _classes(tables: Sequence[Table], truths: Sequence[Columns]) -> tuple[list[str], bool]:
    """The classes of all tables, or else their labels, and which of the two it is."""
    if labels := next((list(filter(None, t)) for t in truths if t and None not in t), None):
        return labels, True
    per_table = []
    for table, truth in zip(tables, truths, strict=True):
        with reporting(table.source):
            per_table += [spellings(table, truth[None])] if truth else []
    if not any(per_table):
        hint = f"fill one in, or choose with --truth among {_columns(tables)}"
        raise InputError(f"no column holds the truth; {hint}", _only(tables))
    return pooled_classes(per_table), False


def read_sheets(
    read: Sequence[tuple[TableSource, Table]], options: Options, notes: Notes, task: Task | None
) -> tuple[Task, list[Sheet]]:
    """Interpret the tables together, for a task that is found unless it is given."""
    tables = [with_joint_case(as_predictions(table), options) for _, table in read]
    _require_columns(tables, options)
    truths, layouts = [], []
    for table in tables:
        with reporting(table.source):
            truths.append(find_truth(table, options))
    classes, labels = _classes(tables, truths)
    for table, truth in zip(tables, truths, strict=True):
        with reporting(table.source):
            alone = len(tables) == 1
            layout = find_layout(table, truth, classes, options, notes, labels=labels, alone=alone)
            # Among several, a table may bring only the truth or the covariates.
            if not (layout.outputs or alone):
                notes.add(f"{table.source} has no scores; only its facts about the cases are used")
            layouts.append(layout)
    outputs = [output for layout in layouts for output in layout.outputs]
    if not outputs:
        hint = f"choose with --score among {_columns(tables)}"
        raise InputError(f"no column holds scores; {hint}", _only(tables))
    task = task or (label_task(classes) if labels else class_task(classes, outputs, options, notes))
    if task.kind != "binary" and MACRO in task.targets:
        raise InputError(f"rename the class '{MACRO}': that is what the classes' mean is called")
    return task, [
        _sheet(source, table, truth, layout, task, options, notes)
        for (source, _), table, truth, layout in zip(read, tables, truths, layouts, strict=True)
    ]
