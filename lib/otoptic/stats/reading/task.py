"""What the truth means: the classes, which one is positive, and each cell's class."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import orjson
import polars as pl

from otoptic.errors import InputError, UsageError, some
from otoptic.files import natural_key
from otoptic.stats.arrays import Ints
from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.outputs import Output
from otoptic.stats.reading.truth import MAX_CLASSES
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.tables import Table
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import yes_or_no

MISSING = -1
MAX_LABELS = 60
_LEADING_NUMBER = re.compile(r"([<>\u2264\u2265]?)=? ?(-?\d+(?:\.\d+)?)")


def distinct(names: Iterable[str]) -> list[str]:
    """Each name in its first spelling, in natural order."""
    first = {value_key(name): name for name in reversed(list(names))}
    return [first[key] for key in sorted(first, key=natural_key)]


def _all_yes_no(names: Iterable[str]) -> bool:
    return all(yes_or_no(name) is not None for name in names)


def pooled_classes(per_table: Sequence[Sequence[str]]) -> list[str]:
    """The classes of all tables. One that says yes/no defers to any that names the classes."""
    worded = [classes for classes in per_table if not _all_yes_no(classes)]
    if worded:
        return distinct(name for classes in worded for name in classes)
    answers = {yes_or_no(name): name for classes in reversed(per_table) for name in classes}
    return [answers[answer] for answer in (False, True) if answer in answers]


def same_class(a: str, b: str) -> bool:
    return value_key(a) == value_key(b) or (
        yes_or_no(a) is not None and yes_or_no(a) == yes_or_no(b)
    )


def _binary(positive: str, classes: Sequence[str]) -> Task:
    name = next((name for name in classes if same_class(name, positive)), positive)
    return Task("binary", (name,), tuple(other for other in classes if other != name))


def _evident_positive(classes: Sequence[str]) -> str | None:
    if _all_yes_no(classes):
        return next((name for name in classes if yes_or_no(name)), "1")
    rest = [
        name
        for name in classes
        if value_key(name) not in usual.NEGATIVE_CLASSES
        and not re.match(r"(not?|non)[ _-]", value_key(name))
    ]
    return rest[0] if len(classes) == 2 and len(rest) == 1 else None


def _in_order(classes: Sequence[str], order: Sequence[str]) -> Task:
    if order:
        if left := {value_key(name) for name in classes} - set(map(value_key, order)):
            raise UsageError(f"--order leaves out the classes {some(sorted(left))}")
        return Task("multiclass", tuple(dict.fromkeys(order)), ordered=True)
    starts = [_LEADING_NUMBER.match(name) for name in classes]
    ranks = {
        name: (float(start[2]), start[1] not in ("<", "\u2264"), start[1] == ">")
        for name, start in zip(classes, starts, strict=True)
        if start
    }
    if len(ranks) < len(classes):
        return Task("multiclass", tuple(classes))
    return Task("multiclass", tuple(sorted(ranks, key=ranks.__getitem__)), ordered=True)


def label_task(labels: Sequence[str]) -> Task:
    if len(labels) > MAX_LABELS:
        raise InputError(f"{len(labels)} labels are over the limit of {MAX_LABELS}")
    return Task("multilabel" if len(labels) > 1 else "binary", tuple(labels))


def class_task(
    classes: Sequence[str], outputs: Sequence[Output], options: Options, notes: Notes
) -> Task:
    scored = [[name for name in each.scores if name is not None] for each in outputs]
    every = distinct([*classes, *(name for names in scored if len(names) > 1 for name in names)])
    named = distinct(names[0] for names in scored if len(names) == 1)
    if len(every) > MAX_CLASSES:
        raise InputError(f"the truth has {len(every)} classes, over the limit of {MAX_CLASSES}")
    if options.positive is not None:
        if len(every) > 1 and not any(same_class(options.positive, n) for n in [*every, *named]):
            raise UsageError(f"--positive {options.positive!r} is none of {some(every, 12)}")
        task = _binary(options.positive, every)
    elif len(named) == 1 and len(every) <= 2:
        task = _binary(named[0], every)
    elif len(every) <= 2 and (positive := _evident_positive(every)):
        task = _binary(positive, every)
    elif len(every) > 2 or (scored and all(len(names) > 1 for names in scored)):
        return _in_order(every, options.order)
    else:
        raise UsageError(f"which class is positive, {' or '.join(every)}? Choose with --positive")
    if len(task.others) > 1:
        notes.add(f"{task.targets[0]} is set against all of {some(task.others, 12)}")
    return task


def _meanings(task: Task, cells: Sequence[str], lenient: bool) -> dict[str, int | None]:
    """Each spelling's class, by name if all are classes, or else as yes and no."""
    if task.kind == "multiclass":
        known = {value_key(name): position for position, name in enumerate(task.targets)}
        return {cell: known.get(value_key(cell)) for cell in cells}
    positive = task.targets[0]
    known = dict.fromkeys(map(value_key, task.others), 0) | {value_key(positive): 1}
    by_name = {cell: known.get(value_key(cell), 0 if lenient else None) for cell in cells}
    answers = {cell: yes_or_no(cell) for cell in cells}
    named = sum(value_key(cell) in known for cell in cells)
    if named >= sum(answer is not None for answer in answers.values()):
        return by_name
    yes_is_positive = yes_or_no(positive) is not False or not _all_yes_no(task.others)
    return {
        cell: None if said is None else int(said == yes_is_positive)
        for cell, said in answers.items()
    }


def _coded(table: Table, column: str, meanings: dict[str, int | None], expected: str) -> Ints:
    cells = table.frame[column]
    # Beside another word for no, a dash is as likely to mark a gap.
    if meanings.get("-") is not None and list(meanings.values()).count(meanings["-"]) > 1:
        meanings, expected = (
            meanings | {"-": None},
            "clear: write no as elsewhere, or leave it empty",
        )
    if unknown := [cell for cell, meaning in meanings.items() if meaning is None]:
        first = cells.is_in(unknown).arg_true()[0]
        where = f"row {table.rows[first]}, column '{column}'"
        raise InputError(f"{where}: '{cells[first]}' is not {expected}", table.source)
    return cells.replace_strict(meanings, default=MISSING, return_dtype=pl.Int64).to_numpy()


def _cells(table: Table, column: str) -> list[str]:
    return table.frame[column].drop_nulls().unique().to_list()


def class_codes(table: Table, column: str, task: Task, lenient: bool = False) -> Ints:
    """Each cell's outcome (see `Task.outcomes`). If `lenient`, any other word is the negative."""
    expected = f"one of {some([*task.targets, *task.others], 12)}"
    return _coded(table, column, _meanings(task, _cells(table, column), lenient), expected)


def label_codes(table: Table, columns: Sequence[str]) -> Ints:
    """Each row's combination of yes/no columns, missing if any of them is."""
    bits = []
    for column in columns:
        answers = {cell: yes_or_no(cell) for cell in _cells(table, column)}
        meanings = {cell: None if said is None else int(said) for cell, said in answers.items()}
        bits.append(_coded(table, column, meanings, "yes or no"))
    each = np.column_stack(bits)
    return np.where((each == MISSING).any(axis=1), MISSING, each @ (1 << np.arange(len(bits))))


def list_codes(table: Table, column: str, task: Task) -> Ints:
    """Each row's combination of labels, from the JSON lists that `predict` writes."""
    bits = {label: 1 << position for position, label in enumerate(task.targets)}

    def combination(cell: str) -> int | None:
        with suppress(orjson.JSONDecodeError):
            if isinstance(labels := orjson.loads(cell), list):
                return sum(bits.get(str(label), 0) for label in labels)
        return None

    meanings = {cell: combination(cell) for cell in _cells(table, column)}
    return _coded(
        table, column, meanings, f"a list of labels: give a column for each of {some(bits)}"
    )
