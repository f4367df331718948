"""Tables with their meaning settled: facts about each row's case, and each rater's answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from otoptic.errors import InputError, OnError, UsageError, reporting, some
from otoptic.stats.options import Options
from otoptic.stats.reading.answers import MISSING, Answers, outcome_codes, read_answers
from otoptic.stats.reading.columns import CALL, SCORE, Columns, Output
from otoptic.stats.reading.keys import find_keys
from otoptic.stats.reading.outputs import Unread, find_outputs
from otoptic.stats.reading.sources import TableSource
from otoptic.stats.reading.stacking import refuse_stacked
from otoptic.stats.reading.task import class_task, find_classes, find_truth, label_task
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.tables import Table, predictions
from otoptic.tables.classes import impossible_numbers
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import DEMOGRAPHICS, LABEL_COLUMNS

COVARIATE = "by "
MAX_SPELLINGS = 10_000


@dataclass(frozen=True, eq=False)
class Sheet:
    source: TableSource
    table: Table
    keys: dict[str, str]  # the column of case, set, fold, cluster, reader, modality and repeat
    outputs: list[Output]
    answers: list[Answers]  # one for each output
    facts: pl.DataFrame  # each row's keys, its truth, and `by ...` for each covariate


def one_spelling(cells: pl.Series) -> pl.Series:
    """Make `Male` and `male` one value, under the commonest spelling."""
    counts = cells.drop_nulls().rename("cell").value_counts()
    if len(counts) > MAX_SPELLINGS:
        return cells
    found = counts.sort("count", "cell", descending=True)["cell"]
    commonest = {value_key(cell): cell for cell in found.reverse()}
    return cells.replace({cell: commonest[value_key(cell)] for cell in found})


def demographics(table: Table) -> dict[str, pl.Series]:
    """Whichever it has of `sex`, `age` and `site`. Ages are numbers if all of them are."""
    found = {}
    for name, usual in DEMOGRAPHICS.items():
        for column in table.named(usual)[:1]:
            cells = table.frame[column]
            numbers = cells.cast(pl.Float64, strict=False)
            is_numeric = name == "age" and numbers.count() == cells.count()
            found[name] = numbers if is_numeric else one_spelling(cells)
    return found


def _subgroup_column(table: Table, name: str) -> str | None:
    """The column that `--by` names. `sex` is also `Gender`, and `age` also `Age (years)`."""
    usual = table.named(DEMOGRAPHICS.get(name.lower(), ()))
    return table.find(name) or next(iter(usual), None)


def _facts(
    source: TableSource, table: Table, keys: dict[str, str], options: Options
) -> dict[str, pl.Series]:
    facts = {key: table.frame[column] for key, column in keys.items()}
    if source.set:
        facts["set"] = pl.repeat(source.set, len(table.rows), eager=True)
    for key in facts.keys() & {"case", "set", "reader", "modality"}:
        if facts[key].has_nulls():
            table.refuse(keys[key], facts[key].is_null(), f"names no {key}")
    for key in facts.keys() & {"reader", "modality"}:
        facts[key] = one_spelling(facts[key])
    if "case" in facts:
        facts["case"] = facts["case"].str.replace_all("\u00a0", " ", literal=True)
    facts |= {COVARIATE + name: cells for name, cells in demographics(table).items()}
    for name, edges in options.bands.items():
        column = _subgroup_column(table, name)
        if column and edges:
            numbers = table.numbers(column)
            codes = np.isin(numbers, impossible_numbers(column))
            table.refuse(column, codes, "is a code for a gap; leave it empty")
            facts[COVARIATE + name] = pl.Series(numbers).fill_nan(None)
        elif column:
            facts[COVARIATE + name] = table.frame[column]
    if predictions.is_predictions(table.frame.columns) and predictions.UNFAMILIAR in table.frame:
        unfamiliar = table.frame[predictions.UNFAMILIAR]
        facts["declined"] = unfamiliar.str.to_lowercase().eq_missing("true")
    return facts


def _read(
    sources: Sequence[TableSource], options: Options, notes: Notes, on_error: OnError
) -> dict[TableSource, Table]:
    """Read what can be read. If nothing can, the last failure is raised."""
    given = [options.truth, *options.score]
    needs = [[name] for name in given if name] + [(*LABEL_COLUMNS, *SCORE, *CALL)]
    tables, errors = {}, list[InputError]()
    for source in sources:
        with reporting(source.name, errors.append):
            tables[source] = predictions.for_statistics(source.read(needs))
    for error in errors if tables else errors[:-1]:
        on_error(error)
        notes.texts[f"left out, as it could not be read: {error}"] = None
    if not tables:
        raise errors[-1] if errors else UsageError("no table was given")
    return tables


def _among(tables: Sequence[Table]) -> str:
    return some(dict.fromkeys(name for table in tables for name in table.frame.columns), 20)


def _require_columns(tables: Sequence[Table], options: Options) -> None:
    flags = ("truth", "case", "cluster", "reader", "modality", "set_column")
    given = [(flag, getattr(options, flag)) for flag in flags if getattr(options, flag)]
    given += [("score", name) for name in options.score]
    for name in options.bands:
        if not any(_subgroup_column(table, name) for table in tables):
            given.append(("by", name))
    for flag, name in given:
        parts = name.split(",") if flag in ("truth", "case") else [name]
        spellings = [(part, predictions.TRUTH + part) for part in parts]
        if not any(t.find(name) or all(t.find(*each) for each in spellings) for t in tables):
            cause = f"--{flag.replace('_', '-')} {name!r} is no column"
            raise UsageError(f"{cause}; the columns are {_among(tables)}")


def read_sheets(
    sources: Sequence[TableSource],
    options: Options,
    notes: Notes,
    on_error: OnError,
    task: Task | None = None,
) -> tuple[Task, list[Sheet]]:
    """Interpret the tables together, for a task that is found unless it is given."""
    read = _read(sources, options, notes, on_error)
    tables = list(read.values())
    _require_columns(tables, options)
    truths = [find_truth(table, options) for table in tables]
    if not any(truths):
        raise InputError(f"no column holds the truth; choose with --truth among {_among(tables)}")
    labels = [label for truth in truths for label in truth if label]
    classes = list(dict.fromkeys(labels)) or find_classes(tables, truths, options)

    keyed = find_keys(tables, truths, options)
    unread = [
        Unread(table, source.name, _free(table, keys, truth, options))
        for source, (table, keys), truth in zip(read, keyed, truths, strict=True)
    ]
    outputs = find_outputs(unread, classes, bool(labels), options, notes)
    every = [output for own in outputs for output in own]
    if not every:
        raise InputError(f"no column holds scores; choose with --score among {_among(tables)}")
    task = task or (label_task(classes) if labels else class_task(classes, every, options, notes))

    sheets = []
    for source, (table, keys), truth, own in zip(read, keyed, truths, outputs, strict=True):
        if own:
            table = _without_notes(table, truth, own)
        else:
            notes.add(f"{table.source} has no scores; only its facts about the cases are used")
        refuse_stacked(table, keys, truth, own, options)
        answers = [read_answers(table, each, task, options, notes) for each in own]
        codes = outcome_codes(table, truth, task) if truth else np.full(len(table.rows), MISSING)
        facts = _facts(source, table, keys, options)
        facts["truth"] = pl.Series(codes).replace(MISSING, None)
        sheets.append(Sheet(source, table, keys, own, answers, pl.DataFrame(facts)))
    return task, sheets


def _free(table: Table, keys: dict[str, str], truth: Columns, options: Options) -> list[str]:
    """The columns that are left for scores."""
    for column in map(table.find, options.score):
        if column in truth.values():
            cause = f"'{column}' cannot be both the truth and a score; rename one"
            raise UsageError(cause, table.source)
    named = [*options.bands, *keys.get("case", "").split(",")]
    taken = {*keys.values(), *truth.values(), *map(table.find, named)}
    return [column for column in table.samples if column not in taken]


def _without_notes(table: Table, truth: Columns, outputs: Sequence[Output]) -> Table:
    """A remark below a table has neither a truth nor a score."""
    columns = {*truth.values(), *(column for each in outputs for column in each.scores.values())}
    filled = np.any([table.frame[column].is_not_null() for column in columns], axis=0)
    return table.filter(filled) if filled.any() and not filled.all() else table
