"""Splits as a table: the `splits.csv` of a run, or one that a user wrote."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otoptic.cohort.loading import Cohort
from otoptic.errors import InputError, Source, some
from otoptic.files import natural_key
from otoptic.tables import read_table, to_csv
from otoptic.tables.joining import Join, rows_for
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import FOLD_COLUMNS, SET_COLUMNS, TEST, TRAIN, set_of


def roles_csv(cohort: Cohort, folds: Sequence[np.ndarray]) -> bytes:
    cases = {record["case"]: index for index, record in enumerate(cohort.records)}
    return to_csv(
        [
            {"case": case, "fold": n, "set": roles[i], "group": cohort.records[i]["group"]}
            for n, roles in enumerate(folds, 1)
            for case, i in cases.items()
        ]
    )


def read_roles(path: Source, cohort: Cohort) -> list[np.ndarray]:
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
    if absent := [
        cohort.records[i]["case"] for i, rows in zip(internal, found, strict=True) if not rows
    ]:
        raise InputError(f"no row for {len(absent)} cases: {some(absent)}", table.source)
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
    return folds
