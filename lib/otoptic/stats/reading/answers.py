"""Reading one rater's columns as (row, target) arrays of scores and calls."""

from dataclasses import dataclass

import numpy as np

from otoptic.errors import InputError, UsageError, some
from otoptic.stats.arrays import Bools, Floats, Ints
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.columns import Columns, sample
from otoptic.stats.reading.outputs import Output
from otoptic.stats.reading.task import MISSING, class_codes, label_codes, list_codes, same_class
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.tables import Table
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import yes_or_no

GAP_CODES = (-1, -9, -99, -999, -9999, 9, 99, 999, 9999)


@dataclass(frozen=True, eq=False)
class Answers:
    scores: Floats
    calls: Bools | None
    given: Bools
    """The rows that hold a whole read."""
    yes_no: bool


def of_targets(table: Table, columns: Columns, task: Task) -> list[str]:
    """The column of each of the task's targets."""
    found = {t: c for t in task.targets for name, c in columns.items() if same_class(name or "", t)}
    if absent := [target for target in task.targets if target not in found]:
        has = some(columns.values())
        raise InputError(f"there is no column for {some(absent)}, only {has}", table.source)
    return list(found.values())


def outcome_codes(table: Table, columns: Columns, task: Task, lenient: bool = False) -> Ints:
    """The outcomes that a column of classes, or a yes/no column per label, holds."""
    if None not in columns:
        return label_codes(table, of_targets(table, columns, task))
    if task.kind == "multilabel":
        return list_codes(table, columns[None], task)
    return class_codes(table, columns[None], task, lenient)


def _are_calls(table: Table, column: str, task: Task) -> bool:
    """Whether a column holds words, or numbers that can only be classes."""
    cells = sample(table, column)
    if sum(map(bool, map(usual.NUMBER.fullmatch, cells))) * 2 <= len(cells):
        return True
    most = len(task.targets) if task.kind == "multiclass" else 2
    if len(set(map(value_key, cells))) > most:
        return False
    keys = set(map(value_key, table.frame[column].drop_nulls().unique().head(4 * most)))
    classes = set(map(value_key, (*task.targets, *task.others)))
    binary = task.kind != "multiclass" and all(yes_or_no(key) is not None for key in keys)
    return binary or (len(keys) <= most and keys <= classes)


def _scores(table: Table, columns: Columns, task: Task, notes: Notes) -> Floats:
    if task.kind != "binary" and len(columns) == 1:
        raise UsageError(
            f"'{some(columns.values())}' is one score, but the truth has the classes "
            f"{some(task.targets, 12)}; --positive CLASS sets one against the rest",
            table.source,
        )
    if None in columns:
        values = table.numbers(columns[None])
        _refuse_gap_codes(table, columns[None], values)
        return values[:, None]
    (name, column), *more = columns.items()
    if not more and len(task.others) == 1 and same_class(name or "", task.others[0]):
        notes.add(f"{table.source}: '{column}' scores the negative class, so it is turned round")
        values = table.numbers(column)
        return ((1 if np.nanmax(values) <= 1 else 100) - values)[:, None]
    return np.column_stack([table.numbers(c) for c in of_targets(table, columns, task)])


def _refuse_gap_codes(table: Table, column: str, values: Floats) -> None:
    """Among probabilities, -1, 99 or -999 stands for a missing read."""
    outside = (values < 0) | (values > 1)
    if not outside.any() or values[outside.argmax()] not in GAP_CODES:
        return
    code = values[outside.argmax()]
    if (values[outside] == code).all() and (values[~outside] % 1 > 0).sum() > outside.sum():
        raise InputError(
            f"row {table.rows[outside.argmax()]}, column '{column}': {code:g} among "
            "probabilities; if the read is missing, leave the cell empty",
            table.source,
        )


def _refuse_top_class_scores(table: Table, output: Output, scores: Floats, calls: Bools) -> None:
    """Many programs write the probability of whichever class they predict, never under a half."""
    if calls.all() or not calls.any():
        return
    half = 50 if scores.max() > 1 else 0.5
    if (
        half <= scores.min() <= scores.max() <= 2 * half
        and scores[~calls].max() > scores[calls].min()
    ):
        score, call = some(output.scores.values()), some(output.calls.values())
        raise InputError(
            f"'{score}' is never under {half:g}, so it seems to be the confidence in '{call}': "
            f"give the positive class's probability, or --score '{score}' if that is what it is",
            table.source,
        )


def read_answers(table: Table, output: Output, task: Task, notes: Notes, ours: bool) -> Answers:
    could_be_calls = not output.calls and (task.kind == "multilabel" or None in output.scores)
    if could_be_calls and all(_are_calls(table, c, task) for c in output.scores.values()):
        codes = outcome_codes(table, output.scores, task)
        calls = task.marks(codes)
        return Answers(calls.astype(np.float64), calls, codes != MISSING, yes_no=True)
    scores = _scores(table, output.scores, task, notes)
    given: Bools = np.asarray(np.isfinite(scores).all(axis=1))
    if not output.calls:
        return Answers(scores, None, given, yes_no=False)
    codes = outcome_codes(table, output.calls, task, lenient=ours)
    if (lacking := given & (codes == MISSING)).any():
        where = (
            f"row {table.rows[lacking.argmax()]} has a score but no {some(output.calls.values())}"
        )
        raise InputError(f"{where}; fill it in, or remove the column", table.source)
    calls = task.marks(codes)
    if None in output.scores and not output.chosen:
        _refuse_top_class_scores(table, output, scores[given], calls[given])
    return Answers(scores, calls, given, yes_no=False)
