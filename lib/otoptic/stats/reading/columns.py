"""Questions to ask of a column: what it is called, and what it holds."""

from collections.abc import Collection, Sequence

import polars as pl

from otoptic.errors import InputError, some
from otoptic.stats.reading import vocabulary as usual
from otoptic.tables import Table
from otoptic.tables.names import name_key, value_key
from otoptic.tables.vocabulary import yes_or_no

SAMPLE_CELLS = 500
Columns = dict[str | None, str]
"""The column of each class or label, or under None the one column that speaks for all."""


def is_named(column: str, names: Collection[str]) -> bool:
    return name_key(column) in map(name_key, names)


def sample(table: Table, column: str) -> list[str]:
    return table.frame[column].drop_nulls().head(SAMPLE_CELLS).to_list()


def holds_answers(table: Table, column: str, classes: Collection[str]) -> bool:
    """Mostly numbers, yes/no or class names. A stray word is refused later, not skipped here."""
    known, cells = set(map(value_key, classes)), sample(table, column)
    answers = {
        cell
        for cell in set(cells)
        if usual.NUMBER.fullmatch(cell) or yes_or_no(cell) is not None or value_key(cell) in known
    }
    return sum(cell in answers for cell in cells) * 2 > len(cells)


def class_scores(columns: Sequence[str]) -> dict[str, str]:
    """The columns named like `p_<class>`, by their class."""
    return {found[1]: name for name in columns if (found := usual.CLASS_SCORE.fullmatch(name))}


def given(table: Table, name: str | None) -> str | None:
    return table.find(name) if name else None


def filled(table: Table, names: Sequence[str]) -> list[str]:
    frame = table.frame
    return [c for c in frame.columns if is_named(c, names) and frame[c].null_count() < frame.height]


def only_choice(choices: Sequence[str], what: str) -> str | None:
    if len(choices) > 1:
        raise InputError(f"the {what} could be any of {some(choices)}; choose with --{what}")
    return choices[0] if choices else None


def holds_names(table: Table, column: str) -> bool:
    """Words or whole numbers, as opposed to a column of scores that is called `model`."""
    whole = all(cell.isdigit() for cell in sample(table, column))
    return whole or not holds_answers(table, column, ())


def varies_within_case(table: Table, column: str, case: str | None) -> bool:
    if case is None:
        return False
    pairs = table.frame.select(pl.struct(case, column).n_unique()).item()
    return bool(pairs > table.frame[case].n_unique())
