"""What the truth is: its columns, its classes and which of them is positive."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from otoptic.errors import InputError, UsageError, some
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import (
    READER_WORD,
    Columns,
    Output,
    holds,
    names_a_call,
    names_a_rater,
)
from otoptic.stats.results import Notes
from otoptic.stats.study import Task
from otoptic.stats.terms import MACRO
from otoptic.tables import Table
from otoptic.tables.classes import (
    MAX_CLASSES,
    all_yes_no,
    distinct,
    find_class,
    positive_class,
    strays,
)
from otoptic.tables.names import only_one, value_key
from otoptic.tables.predictions import SCORE, TRUTH
from otoptic.tables.vocabulary import (
    LABEL_COLUMNS,
    TWO_FACED_LABEL_COLUMNS,
    VAGUE_LABEL_COLUMNS,
    describes_the_case,
    mentions_the_truth,
    yes_or_no,
)

MAX_LABELS = 60

_RAREST_THIRD_CLASS = 0.2  # of the rows, beside yes and no
_LEADING_NUMBER = re.compile(r"([<>\u2264\u2265]?)=? ?(-?\d+(?:\.\d+)?)")


def find_truth(table: Table, options: Options) -> Columns:
    """The truth column, or one for each label. A table of reads may have none."""
    names = [options.truth] if options.truth and table.find(options.truth) else []
    names = names or (options.truth or "").split(",")
    chosen = [column for name in names if name for column in table.named([TRUTH + name, name])[:1]]
    if len(chosen) < len(names):
        chosen = []
    if not chosen and table.named(["truth"]):
        return {None: table.require("truth")}
    labelled = chosen or [column for column in table.samples if column.lower().startswith(TRUTH)]
    labels: Columns = {re.sub(f"(?i)^{TRUTH}", "", column): column for column in labelled}
    scored = any(label != c and table.find(f"{SCORE}{label}") for label, c in labels.items())
    if len(labels) > 1 or scored:
        return labels
    usual = [column for column in table.named(LABEL_COLUMNS) if column not in options.score]
    candidates = chosen or [*usual, *labelled]
    if not chosen and len(candidates) == 1:
        candidates += _rivals(table, candidates[0], options)
    column = only_one(candidates, "truth", table.source)
    return {None: column} if column else {}


def _rivals(table: Table, truth: str, options: Options) -> list[str]:
    """The other columns that could be the truth: those, not named as answers, with its classes."""
    classes = set(map(value_key, table.samples[truth]))
    others = [c for c in table.samples if c != truth and not describes_the_case(c)]
    rivals = []
    for column in others:
        if column in options.score:
            continue
        is_yes_no = holds(table, column) == "calls"
        if not is_yes_no and set(map(value_key, table.samples[column])) != classes:
            continue
        if mentions_the_truth(column) and truth in table.named(TWO_FACED_LABEL_COLUMNS):
            rivals.append(column)
        elif names_a_rater(column) or names_a_call(column) or READER_WORD.search(column):
            continue
        elif not is_yes_no or _is_doubtful(table, truth, others, options):
            rivals.append(column)
    return rivals


def _is_doubtful(table: Table, truth: str, others: Sequence[str], options: Options) -> bool:
    """Whether a column of yes and no, which is usually a covariate, may be the disease under study.

    It may beside a vague name such as `outcome`, and beside a `label` that could be a decision.
    """
    if truth in table.named(VAGUE_LABEL_COLUMNS):
        return True
    if truth not in table.named(TWO_FACED_LABEL_COLUMNS):
        return False
    if len(others) == 1 and not options.readers:  # one of the two is the truth, and one the answer
        return True
    scores = (column for column in others if holds(table, column) in ("probabilities", "numbers"))
    return any(_is_cut_from(table, truth, score) for score in scores)


def _is_cut_from(table: Table, label: str, score: str) -> bool:
    """Whether a label's two values lie on either side of some threshold of a score."""
    numbers = pl.col(score).str.strip_suffix("%").str.replace(",", ".").cast(float, strict=False)
    pairs = table.frame.select(label=pl.col(label), score=numbers).drop_nulls().sort("score")
    labels = pairs["label"].to_numpy()
    return np.count_nonzero(labels[1:] != labels[:-1]) == 1


def find_classes(tables: Sequence[Table], truths: Sequence[Columns], options: Options) -> list[str]:
    """The classes of all the tables. One that says yes and no defers to any that names them.

    A stray value is refused, unless `--order` or a column of scores names it.
    """
    columns = [column for table in tables for column in table.samples]
    named = [*options.order, *(c.removeprefix(SCORE) for c in columns if c.startswith(SCORE))]
    worded, answers = Counter[str](), Counter[str]()
    for table, truth in zip(tables, truths, strict=True):
        if not truth:
            continue
        column = truth[None]
        counts = table.counts(column)
        if len(counts) > 4 * MAX_CLASSES:
            cause = f"column '{column}' has {len(counts):,} different values: not classes"
            raise InputError(cause, table.source)
        doubtful = [*strays(counts), *_third_answers(counts, options.positive)]
        slips = [cell for cell in doubtful if not find_class(cell, named)]
        real = some(distinct(cell for cell in counts if cell not in slips), 12)
        advice = "correct it, leave it empty, or list all the classes with --order"
        table.refuse(column, table.frame[column].is_in(slips), f"is not one of {real}; {advice}")
        (answers if all_yes_no(counts) else worded).update(counts)
    return distinct(worded or answers)


def _third_answers(counts: Mapping[str, int], positive: str | None) -> list[str]:
    """The few cells beside yes and no, such as a 2 for unsure, that `--positive` would negate."""
    thirds = [cell for cell in counts if yes_or_no(cell) is None]
    has_both = set(map(yes_or_no, counts)) >= {True, False}
    rare = sum(counts[cell] for cell in thirds) < _RAREST_THIRD_CLASS * sum(counts.values())
    return thirds if has_both and rare and yes_or_no(positive) is not None else []


def label_task(labels: Sequence[str]) -> Task:
    if len(labels) > MAX_LABELS:
        raise InputError(f"{len(labels)} labels are over the limit of {MAX_LABELS}")
    return _checked(Task("multilabel" if len(labels) > 1 else "binary", tuple(labels)))


def class_task(
    classes: Sequence[str], outputs: Sequence[Output], options: Options, notes: Notes
) -> Task:
    """A binary task, unless there are more classes or every rater scores both."""
    scored = [list(filter(None, each.scores)) for each in outputs]
    lone = distinct(names[0] for names in scored if len(names) == 1)
    every = list(classes)
    for name in distinct(name for names in scored for name in names):
        if not find_class(name, every) and (name not in lone or len(every) < 2):
            every = distinct([*every, name])
    if len(every) > MAX_CLASSES:
        raise InputError(f"the truth has {len(every)} classes, over the limit of {MAX_CLASSES}")
    if len(every) == 1 and all_yes_no(every):
        every.append("0" if yes_or_no(every[0]) else "1")
    chosen = options.positive
    if chosen is None and len(every) > 2:
        return _checked(_in_order(every, options.order))
    if chosen is None and len(lone) == 1:
        chosen = lone[0]
    if (
        chosen
        and not find_class(chosen, every)
        and (len(every) < 2 or (chosen in lone and all_yes_no(every)))
    ):
        return Task("binary", (chosen,), tuple(every[:1]))
    try:
        positive = positive_class(every, chosen)
    except UsageError:
        if chosen is None and all(len(names) > 1 for names in scored):
            return _checked(_in_order(every, options.order))
        raise
    others = tuple(name for name in every if name != positive)
    if len(others) > 1:
        notes.add(f"{positive} is set against all of {some(others, 12)}")
    return Task("binary", (positive,), others)


def _checked(task: Task) -> Task:
    if task.kind != "binary" and MACRO in task.targets:
        raise InputError(f"rename the class '{MACRO}': that is what the classes' mean is called")
    return task


def _in_order(classes: Sequence[str], order: Sequence[str]) -> Task:
    """Classes have an order if `--order` gives one, or if all start with numbers."""
    if order:
        if left := set(map(value_key, classes)) - set(map(value_key, order)):
            raise UsageError(f"--order leaves out the classes {some(sorted(left))}")
        return Task("multiclass", tuple(dict.fromkeys(order)), ordered=True)
    ranks = {}
    for name in classes:
        if start := _LEADING_NUMBER.match(name):
            sign, number = start.groups()
            ranks[name] = (float(number), sign not in ("<", "\u2264"), sign == ">")
    if len(ranks) < len(classes):
        return Task("multiclass", tuple(classes))
    return Task("multiclass", tuple(sorted(ranks, key=ranks.__getitem__)), ordered=True)
