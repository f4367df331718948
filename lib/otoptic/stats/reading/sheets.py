"""Tables with their meaning settled: facts about each row's case, and each rater's answers."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from otoptic.errors import InputError, OnError, UsageError, reporting, some
from otoptic.stats.options import Options
from otoptic.stats.reading.answers import MISSING, Answers, outcome_codes, read_answers
from otoptic.stats.reading.columns import CALL, SCORE, Columns
from otoptic.stats.reading.keys import find_keys, with_cases
from otoptic.stats.reading.outputs import Output, find_outputs
from otoptic.stats.reading.sources import TableSource
from otoptic.stats.reading.task import class_task, find_classes, find_truth, label_task
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.tables import Table, predictions
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import CASE_COLUMNS, DEMOGRAPHICS, LABEL_COLUMNS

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
    for name, usual in DEMOGRAPHICS.items():
        if column := next(iter(table.named(usual)), None):
            numbers = table.frame[column].cast(pl.Float64, strict=False)
            is_age = name == "age" and numbers.count() == table.frame[column].count()
            facts[COVARIATE + name] = numbers if is_age else table.frame[column]
    for name, edges in options.bands.items():
        if column := table.find(name):
            cells = (
                pl.Series(table.numbers(column)).fill_nan(None) if edges else table.frame[column]
            )
            facts[COVARIATE + name] = cells
    if predictions.is_predictions(table.frame.columns) and predictions.UNFAMILIAR in table.frame:
        facts["declined"] = (
            table.frame[predictions.UNFAMILIAR].str.to_lowercase().eq_missing("true")
        )
    return facts


def _read(
    sources: Sequence[TableSource], options: Options, notes: Notes, on_error: OnError
) -> dict[TableSource, Table]:
    """Read what can be read. If nothing can, the last failure is raised."""
    given = [options.truth, *options.score]
    needs = [[name] for name in given if name] + [(*LABEL_COLUMNS, *SCORE, *CALL), CASE_COLUMNS]
    tables, errors = {}, list[InputError]()
    for source in sources:
        with reporting(source.name, errors.append):
            tables[source] = predictions.for_statistics(source.read(needs))
    for error in errors if tables else errors[:-1]:
        on_error(error)
        notes.texts[f"left out, as it could not be read: {error}"] = None
    if not tables:
        raise errors[-1]
    return tables


def _among(tables: Sequence[Table]) -> str:
    return some(dict.fromkeys(name for table in tables for name in table.frame.columns), 20)


def _require_columns(tables: Sequence[Table], options: Options) -> None:
    flags = ("truth", "case", "cluster", "reader", "modality", "set_column")
    given = [(flag, getattr(options, flag)) for flag in flags if getattr(options, flag)]
    given += [("score", name) for name in options.score] + [("by", name) for name in options.bands]
    for flag, name in given:
        parts = name.split(",") if flag in ("truth", "case") else [name]
        for table in tables:
            if table.find(name) or all(
                table.find(part, predictions.TRUTH + part) for part in parts
            ):
                break
        else:
            cause = f"--{flag.replace('_', '-')} {name!r} is no column"
            raise UsageError(f"{cause}; the columns are {_among(tables)}")


def _settled(
    tables: Sequence[Table], found: Sequence[tuple[list[Output], list[str]]], options: Options
) -> list[list[Output]]:
    """Each table's raters. A column that could also be a covariate counts only if it is the
    table's one answer and no table has an evident one."""
    evident = [c for outputs, _ in found for each in outputs for c in each.scores.values()]
    settled = []
    for table, (outputs, unclear) in zip(tables, found, strict=True):
        if len(unclear) == 1 and not evident:
            outputs = [Output(unclear[0], {None: unclear[0]})]
        elif unclear and not options.score:
            example = " ".join(f"--score {shlex.quote(name)}" for name in evident or unclear)
            raise InputError(
                f"cannot tell whether these are scores or facts about the cases: {some(unclear)}. "
                f"Name every column of scores, as in {example}, or the readers with --readers",
                table.source,
            )
        settled.append(outputs)
    if not any(settled):
        raise InputError(f"no column holds scores; choose with --score among {_among(tables)}")
    return settled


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
    truths = []
    for table in tables:
        with reporting(table.source):
            truths.append(find_truth(table, options))
    if not any(truths):
        raise InputError(f"no column holds the truth; choose with --truth among {_among(tables)}")
    labels = next(
        (list(filter(None, truth)) for truth in truths if truth and None not in truth), []
    )
    scored = [
        c.removeprefix(predictions.SCORE)
        for table in tables
        for c in table.samples
        if c.startswith(predictions.SCORE)
    ]
    classes = labels or find_classes(tables, truths, [*options.order, *scored])

    among_runs = any(
        predictions.is_predictions(t.frame.columns) and "group" in t.samples for t in tables
    )
    cased = with_cases(tables, options)
    tables, keys, found = [table for table, _ in cased], [], []
    for source, (table, case), truth in zip(read, cased, truths, strict=True):
        with reporting(table.source):
            if both := [c for c in map(table.find, options.score) if c in truth.values()]:
                raise UsageError(f"'{both[0]}' cannot be both the truth and a score; rename one")
            keys.append(find_keys(table, case, list(truth.values()), options, among_runs))
            parts = [*options.bands, *(case or "").split(",")]
            taken = {*keys[-1].values(), *truth.values(), *map(table.find, filter(None, parts))}
            free = [column for column in table.samples if column not in taken]
            found.append(
                find_outputs(table, source.name, free, classes, bool(labels), options, notes)
            )
    outputs = _settled(tables, found, options)
    every = [output for own in outputs for output in own]
    task = task or (label_task(labels) if labels else class_task(classes, every, options, notes))
    settled = zip(read, tables, keys, truths, outputs, strict=True)
    return task, [_sheet(*each, task, options, notes) for each in settled]


def _sheet(
    source: TableSource,
    table: Table,
    keys: dict[str, str],
    truth: Columns,
    outputs: list[Output],
    task: Task,
    options: Options,
    notes: Notes,
) -> Sheet:
    if outputs:  # a note below the table has neither a truth nor a score
        columns = {*truth.values(), *(c for each in outputs for c in each.scores.values())}
        filled = table.frame.select(
            pl.any_horizontal(pl.col(c).is_not_null() for c in columns)
        ).to_series()
        if filled.any() and not filled.all():
            table = table.filter(filled.to_numpy())
    else:
        notes.add(f"{table.source} has no scores; only its facts about the cases are used")
    answers = [read_answers(table, each, task, options, notes) for each in outputs]
    codes = outcome_codes(table, truth, task) if truth else np.full(len(table.rows), MISSING)
    facts = _facts(source, table, keys, options) | {
        "truth": pl.Series(codes).replace(MISSING, None)
    }
    return Sheet(source, table, keys, outputs, answers, pl.DataFrame(facts))
