"""Reading the truth's and each rater's columns as arrays. A value outside its scale is refused."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from otoptic.errors import InputError, UsageError, some
from otoptic.stats.arrays import Bools, Floats, Ints
from otoptic.stats.methods.curve import Curve
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import Columns, Output, holds, is_number
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.tables import Table
from otoptic.tables.classes import GAP_CODES, find_class
from otoptic.tables.predictions import SCORE, is_predictions
from otoptic.tables.vocabulary import yes_or_no

MISSING = -1

_TOP_RATING = 5
_ROUNDING = 1e-3
_LEAST_CONCORDANCE = 0.75  # of decisions with scores; 1 for one threshold, and near it for several
_RAREST_TOP_RATING = 0.1  # of the reads, on a scale of 0, 1 and one more


@dataclass(frozen=True, eq=False)
class Answers:
    """One rater's scores and calls, as (row, target) arrays."""

    scores: Floats
    calls: Bools | None
    given: Bools  # the rows that hold a whole read
    yes_no: bool


def _of_targets(table: Table, columns: Columns, task: Task) -> list[str]:
    """The column of each of the task's targets."""
    names = [find_class(target, list(filter(None, columns))) for target in task.targets]
    if absent := [target for target, name in zip(task.targets, names, strict=True) if not name]:
        has = some(columns.values())
        raise InputError(f"there is no column for {some(absent)}, only {has}", table.source)
    return [columns[name] for name in names]


def _coded(table: Table, column: str, meanings: dict[str, int | None], expected: str) -> Ints:
    cells = table.frame[column]
    if meanings.get("-") is not None and list(meanings.values()).count(meanings["-"]) > 1:
        table.refuse(column, cells == "-", "is not clear: write no as elsewhere, or leave it empty")
    unknown = [cell for cell, meaning in meanings.items() if meaning is None]
    table.refuse(column, cells.is_in(unknown), f"is not {expected}")
    return cells.replace_strict(meanings, default=MISSING, return_dtype=pl.Int64).to_numpy()


def _yes_no_codes(table: Table, column: str) -> Ints:
    answers = {cell: yes_or_no(cell) for cell in table.counts(column)}
    meanings = {cell: None if said is None else int(said) for cell, said in answers.items()}
    return _coded(table, column, meanings, "yes or no")


def outcome_codes(table: Table, columns: Columns, task: Task, lenient: bool = False) -> Ints:
    """Each row's outcome (see `Task.outcomes`), from its class or its yes or no for each label.

    If `lenient`, any unknown word is the negative class.
    """
    if None not in columns:
        bits = np.column_stack([_yes_no_codes(table, c) for c in _of_targets(table, columns, task)])
        return np.where((bits == MISSING).any(axis=1), MISSING, task.outcomes(bits == 1))
    column, classes = columns[None], [*task.targets, *task.others]
    if task.kind == "multilabel":
        raise InputError(
            f"'{column}' is one column, but there are the labels {some(classes)}", table.source
        )
    found = {cell: find_class(cell, classes) for cell in table.counts(column)}
    if task.kind == "multiclass":
        codes = {name: position for position, name in enumerate(task.targets)}
    else:
        codes = dict.fromkeys(task.others, 0) | {task.targets[0]: 1}
        answered = sum(yes_or_no(cell) is not None for cell in found)
        if answered > sum(map(bool, found.values())):  # yes and no, for classes that are words
            return _yes_no_codes(table, column)
    otherwise = 0 if lenient and task.kind == "binary" else None
    meanings = {cell: codes.get(name or "", otherwise) for cell, name in found.items()}
    return _coded(table, column, meanings, f"one of {some(classes, 12)}")


def _scores(table: Table, columns: Columns, task: Task, notes: Notes) -> Floats:
    if task.kind != "binary" and len(columns) == 1:
        raise UsageError(
            f"'{some(columns.values())}' is one score, but the truth has the classes "
            f"{some(task.targets, 12)}; --positive CLASS sets one against the rest",
            table.source,
        )
    (name, column), *more = columns.items()
    if name is None:
        return _on_its_scale(table, column)[:, None]
    if (
        not more
        and len(task.others) == 1
        and find_class(name, [*task.others, *task.targets]) == task.others[0]
    ):
        notes.add(f"{table.source}: '{column}' scores the negative class, so it is turned round")
        values = _on_its_scale(table, column)
        return ((1 if np.nanmax(values) <= 1 else 100) - values)[:, None]
    return np.column_stack([_on_its_scale(table, c) for c in _of_targets(table, columns, task)])


def _on_its_scale(table: Table, column: str) -> Floats:
    """A column's numbers, none of which may be a slip or a code for a gap, far from the rest."""
    values = table.numbers(column)
    outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
    if not outside.any():
        return values
    advice = "leave a missing read empty"
    named_so = "prob" in column.lower() or column.startswith(SCORE)
    if named_so and holds(table, column) == "probabilities":
        table.refuse(column, outside, f"is no probability; {advice}")
    suspect = np.isin(values, GAP_CODES) | _slips(values, outside)
    rest = values[~suspect & np.isfinite(values)]
    if len(rest) > suspect.sum() and np.ptp(rest) > 0:
        low, high = rest.min(), rest.max()
        # A rating's 9 is nearer to its scale than the 99 of a percentage may be to the rest.
        gap = (high - low) * np.where(values < 10, 1, 3)
        far = (values >= high + gap) | (values <= low - gap)
        if low >= 0 and high > 2:
            far |= values < 0
        cause = f"is far outside the column's {low:g} to {high:g}; {advice}"
        table.refuse(column, suspect & far, cause)
    return values


def _slips(values: Floats, outside: Bools) -> Bools:
    """The few values that leave a scale of probabilities or ratings. A marker's tail is none."""
    large, fractional = abs(values) > _TOP_RATING, values % 1 > 0
    probabilities = fractional.any() and not (outside & fractional & ~large).any()
    if probabilities and 4 * outside.sum() < len(values):
        return outside
    ratings = not fractional.any() and len(np.unique(values[large])) == 1
    return large if ratings else np.zeros_like(large)


def _refuse_third_answers(table: Table, column: str, values: Floats) -> None:
    """A few 2s among 0s and 1s could be the top of a scale, or stand for unsure."""
    third = np.isfinite(values) & (values != 0) & (values != 1)
    rare = 0 < third.sum() < _RAREST_TOP_RATING * len(values)
    if rare and len(np.unique(values[third])) == 1 and values[third][0] > 1:
        advice = f"leave a missing read empty, or add --score '{column}' if these are ratings"
        table.refuse(column, third, f"is rare among 0s and 1s; {advice}")


def _check_calls(
    table: Table, output: Output, scores: Floats, calls: Bools, options: Options
) -> None:
    """Refuse a column of decisions that do not follow from the scores beside it."""
    if calls.all() or not calls.any() or scores[~calls].max() <= scores[calls].min():
        return
    score, call = some(output.scores.values()), some(output.calls.values())
    half = 50 if scores.max() > 1 else 0.5
    if None in output.scores and half <= scores.min() and scores.max() <= 2 * half:
        if options.score:
            return
        # Many programs write the probability of whichever class they predict.
        raise InputError(
            f"'{score}' is never under {half:g}, so it seems to be the confidence in '{call}': "
            f"give the positive class's probability, or --score '{score}' if that is what it is",
            table.source,
        )
    if options.rule is None and Curve.of(calls, scores).auc < _LEAST_CONCORDANCE:
        raise InputError(
            f"'{call}' does not follow from '{score}', so it may be coded the other way round or "
            "be no decision at all; correct it, or decide by the scores with --threshold",
            table.source,
        )


def read_answers(
    table: Table, output: Output, task: Task, options: Options, notes: Notes
) -> Answers:
    """A rater's reads. One who gave only calls has those as scores too."""
    classes = [*task.targets, *task.others]
    if len(task.others) > 1:  # one class against the rest: a rating may use the classes' numbers
        classes = [name for name in classes if not is_number(name)]
    could_be_calls = not output.calls and (None in output.scores or task.kind == "multilabel")
    content = {holds(table, column, classes) for column in output.scores.values()}
    if could_be_calls and content <= {"calls", "words"}:
        codes = outcome_codes(table, output.scores, task)
        calls = task.marks(codes)
        return Answers(calls.astype(np.float64), calls, codes != MISSING, yes_no=True)
    scores = _scores(table, output.scores, task, notes)
    if None in output.scores and not options.score:
        _refuse_third_answers(table, output.scores[None], scores[:, 0])
    given: Bools = np.asarray(np.isfinite(scores).all(axis=1))
    if not output.calls:
        return Answers(scores, None, given, yes_no=False)
    codes = outcome_codes(table, output.calls, task, lenient=is_predictions(table.frame.columns))
    lacking = given & (codes == MISSING)
    table.refuse(
        next(iter(output.calls.values())),
        lacking,
        "stands beside a score; fill it in, or remove the column",
    )
    calls = task.marks(codes)
    if task.kind == "binary" and not is_predictions(table.frame.columns):
        _check_calls(table, output, scores[given, 0], calls[given, 0], options)
    return Answers(scores, calls, given, yes_no=False)
