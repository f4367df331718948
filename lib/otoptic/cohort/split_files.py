"""Splits as a table: the `splits.csv` of a run, or one that a user wrote."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otoptic.cohort.labels import extensions
from otoptic.cohort.loading import Cohort
from otoptic.errors import InputError, Source, some
from otoptic.files import natural_key
from otoptic.records import case_of
from otoptic.tables import Table, read_table, to_csv
from otoptic.tables.names import name_key, value_key

TRAIN, VALIDATION, TEST, EXCLUDED = "train", "validation", "test", "excluded"

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("excluded", "exclude"), EXCLUDED),
}


def role_named(cell: str) -> str:
    """The role that a cell spells; any other word names a test set."""
    return _SPELLINGS.get(name_key(cell), cell)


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
    table = read_table(Path(path, "splits.csv") if Path(path).is_dir() else path)
    folds = _roles_by_case(table)
    listed = {case for fold in folds for case in fold}
    suffixes = extensions(cohort.records)
    by_stem = {value_key(case_of(case)): case for case in sorted(listed) if case.endswith(suffixes)}
    names = [value_key(record["case"]) for record in cohort.records]
    names = [name if name in listed else by_stem.get(name, "") for name in names]
    known = zip(cohort.records, names, cohort.external, strict=True)
    if absent := [record["case"] for record, name, external in known if not (name or external)]:
        raise InputError(f"no row for {len(absent)} cases: {some(absent)}", table.source)
    roles = [np.array([fold.get(name, TRAIN) for name in names], object) for fold in folds]
    return [np.where(cohort.external == "", each, cohort.external) for each in roles]


def _roles_by_case(table: Table) -> list[dict[str, str]]:
    case, fold, role = (
        table.require("case", "image"),
        table.find("fold"),
        table.find("set", "split"),
    )
    table.require("fold", "set", "split")
    folds: dict[str, dict[str, str]] = defaultdict(dict)
    for number, row in zip(table.rows, table.records(), strict=True):
        if any(column not in row for column in (case, fold, role) if column):
            raise InputError(f"row {number} has an empty cell", table.source)
        roles = folds[value_key(row[fold]) if fold else ""]
        named = role_named(row[role]) if role else TEST
        if roles.setdefault(value_key(row[case]), named) != named:
            raise InputError(f"row {number} puts {row[case]} in a second set", table.source)
    return [folds[name] for name in sorted(folds, key=natural_key)]
