"""Noticing several models' rows of the same cases, which would be pooled as one model's."""

from collections.abc import Sequence

from otoptic.errors import InputError, some
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import (
    MODEL_WORD,
    READER_WORD,
    SURELY_MODEL,
    Columns,
    Output,
    holds,
    is_named,
)
from otoptic.tables import Table
from otoptic.tables.vocabulary import describes_the_case, holds_sides

_FEWEST_CASES = 4
_FEWEST_CHANGES = 8  # of class down a fold's rows, so that no two folds have them by chance


def refuse_stacked(
    table: Table, keys: dict[str, str], truth: Columns, outputs: Sequence[Output], options: Options
) -> None:
    """Ask about a column that is no key, and whose values each seem to hold all the cases."""
    if not truth or not outputs or keys.keys() & {"reader", "modality"}:
        return
    if "case" not in keys and "fold" in keys and _folds_repeat(table, keys["fold"], truth):
        cause = (
            f"each '{keys['fold']}' has the same truths row for row, so they seem to be the same"
        )
        raise InputError(f"{cause} cases; give the table a case column", table.source)
    answers = [
        column for each in outputs for column in (*each.scores.values(), *each.calls.values())
    ]
    taken = {*keys.values(), *truth.values(), *answers, *map(table.find, options.bands)}
    for column, cells in table.samples.items():
        if column in taken or describes_the_case(column) or holds_sides(column, cells):
            continue
        if _stacks(table, column, list(truth.values()), has_cases="case" in keys):
            raise InputError(
                f"each '{column}' ({some(table.counts(column), 3)}) could be another model's rows "
                f"of the same cases. If so, name their ids with --case and add --reader "
                f"'{column}'; if they are subgroups, add --by '{column}'",
                table.source,
            )


def _folds_repeat(table: Table, fold: str, truth: Columns) -> bool:
    column = next(iter(truth.values()))
    first, *others = (part[column] for part in table.frame.partition_by(fold))
    return bool(others) and len(first.rle()) > _FEWEST_CHANGES and all(map(first.equals, others))


def _stacks(table: Table, column: str, truth: list[str], has_cases: bool) -> bool:
    """Whether each of a column's values has as many cases of each class.

    Ids that never repeat may only number the rows, but then the names must be those of raters.
    """
    names = set(table.samples[column])
    named = all(MODEL_WORD.search(name) or READER_WORD.search(name) for name in names)
    if has_cases and not (named or is_named(column, SURELY_MODEL)):
        return False
    if holds(table, column) not in ("words", "whole numbers"):
        return False
    levels = table.frame[column].n_unique()
    if not 1 < levels <= table.frame.height / _FEWEST_CASES:
        return False
    counts = table.frame.group_by(column, *truth).len(name="")
    alike = len(counts) == levels * counts.n_unique([*truth, ""]) == levels * counts.n_unique(truth)
    return alike or (named and not has_cases)
