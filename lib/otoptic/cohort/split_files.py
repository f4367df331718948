"""Splits as a table: the `splits.csv` of a run, or one that a user wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.cohort.loading import Cohort
from otoptic.errors import InputError, Source, counted, some
from otoptic.files import natural_key
from otoptic.records import Record
from otoptic.tables import read_table, to_csv
from otoptic.tables.joining import Join, rows_for
from otoptic.tables.names import value_key
from otoptic.tables.predictions import KEYS
from otoptic.tables.vocabulary import FOLD_COLUMNS, SET_COLUMNS, TEST, TRAIN, VALIDATION, set_of

_CHOSEN, _DRAWN, _NAMED = "validation", "drawn", "named"


@dataclass(frozen=True)
class Roles:
    """For each fold, each record's role; and the name of each record's group."""

    folds: Sequence[np.ndarray]
    groups: Sequence[str]
    validation_drawn: bool


def roles_csv(cohort: Cohort, roles: Roles) -> bytes:
    cases = {record["case"]: index for index, record in enumerate(cohort.records)}
    chosen = {VALIDATION: _DRAWN if roles.validation_drawn else _NAMED}
    rows = [
        (case, number, fold[index], roles.groups[index], chosen.get(fold[index]))
        for number, fold in enumerate(roles.folds, 1)
        for case, index in cases.items()
    ]
    return to_csv([dict(zip([*KEYS, _CHOSEN], row, strict=True)) for row in rows])


def read_roles(path: Source, cohort: Cohort) -> Roles:
    """Each fold's roles, from `case,fold,set`, from `case,set`, or from `case,fold` of test folds.

    The table may hold more cases than the cohort, so that a subset can reuse its folds.
    """
    needed = (*FOLD_COLUMNS, *SET_COLUMNS)
    table = read_table(Path(path, "splits.csv") if Path(path).is_dir() else path, needs=[needed])
    table.require(*needed)
    fold, role = table.find(*FOLD_COLUMNS), table.find(*SET_COLUMNS)
    for column in filter(None, (fold, role)):
        table.refuse(column, table.frame[column].is_null(), "names no fold or set")
    join = Join(table)
    internal = np.flatnonzero(cohort.external == "").tolist()
    found = rows_for([cohort.records[index] for index in internal], join)
    pairs = zip(internal, found, strict=True)
    if absent := [cohort.records[index]["case"] for index, rows in pairs if not rows]:
        raise InputError(f"no row for {counted(len(absent), 'case')}: {some(absent)}", table.source)
    fold_of = [value_key(row[fold]) if fold else "" for row in join.rows]
    listed: dict[str, dict[int, str]] = {name: {} for name in sorted(set(fold_of), key=natural_key)}
    for index, rows in zip(internal, found, strict=True):
        for row in rows:
            cell = join.rows[row][role] if role else TEST
            named = set_of(cell) or cell  # any other word names a test set
            if listed[fold_of[row]].setdefault(index, named) != named:
                case = cohort.records[index]["case"]
                raise InputError(f"row {table.rows[row]} puts {case} in a second set", table.source)
    folds = []
    for named_roles in listed.values():
        roles = np.where(cohort.external == "", TRAIN, cohort.external)
        roles[list(named_roles)] = list(named_roles.values())
        folds.append(roles)
    if tuple(table.frame.columns[: len(KEYS)]) != KEYS:  # not a run's: `group` may mean anything
        has_validation = any(VALIDATION in roles for roles in folds)
        return Roles(folds, [record["group"] for record in cohort.records], not has_validation)
    saved = {row.get("case"): row.get("group") for row in join.rows}
    groups = [saved.get(record["case"]) or record["group"] for record in cohort.records]
    for index, rows in zip(internal, found, strict=True):
        groups[index] = join.rows[rows[0]].get("group", groups[index])
    return Roles(folds, groups, _was_drawn(join.rows))


def _was_drawn(rows: Sequence[Record]) -> bool:
    """Whether a run drew its validation rows. A file that does not say so shows it only if some
    of them train in another fold."""
    validating = [row for row in rows if set_of(row["set"]) == VALIDATION]
    if all(_CHOSEN in row for row in validating):
        return all(row[_CHOSEN] == _DRAWN for row in validating)
    training = {row.get("case") for row in rows if set_of(row["set"]) == TRAIN}
    return any(row.get("case") in training for row in validating)
