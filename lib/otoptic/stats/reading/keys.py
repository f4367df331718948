"""Which columns say what a row is about: its case, reader, modality, set, fold and cluster.

An option names a column in the tables that have it.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from otoptic.errors import InputError, reporting
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import (
    CALL,
    MODALITY,
    MODEL,
    READER,
    REPEAT,
    SCORE,
    SURELY_MODEL,
    Columns,
    holds,
)
from otoptic.tables import Table
from otoptic.tables.names import name_key, only_one, words_of
from otoptic.tables.predictions import SCORE as CLASS_SCORE
from otoptic.tables.predictions import is_predictions
from otoptic.tables.vocabulary import (
    CASE_COLUMNS,
    FEWEST_IDS,
    FOLD_COLUMNS,
    ID_COLUMNS,
    SET_COLUMNS,
    TEST,
    TRAIN,
    VALIDATION,
    columns_within_a_patient,
    file_columns,
    holds_sides,
    names_a_side,
    names_an_id,
    patient_column,
    set_of,
    side_column,
    side_of,
)

MAX_SETS = 100

_READER = (*READER, *(f"{name}_id" for name in READER))


def _given(table: Table, name: str | None) -> str | None:
    return table.find(name) if name else None


def _naming(table: Table, usual: Sequence[str]) -> list[str]:
    """The columns so named that hold names, unlike a column of scores that is called `model`."""
    return [c for c in table.named(usual) if holds(table, c) not in ("probabilities", "numbers")]


def _side(table: Table) -> str | None:
    """To tell a patient's rows apart, a code for the side or a name of any kind will do."""
    coded = (
        column
        for column, cells in table.samples.items()
        if (names_a_side(column) or holds_sides(column, cells)) and len(table.counts(column)) == 2
    )
    return side_column(table.samples) or next(coded, None)


def _case_choices(table: Table, options: Options) -> dict[str, pl.Series]:
    """The columns that could name the case, best first. `A,B` is made of two."""
    frame, side, patient = table.frame, _side(table), patient_column(table.samples)

    def joined(columns: Sequence[str]) -> pl.Series:
        parts = [frame[column] for column in columns]
        if side and side in columns:  # `OD` in one table is `right` in another
            spelled = {cell: side_of(cell) or cell for cell in table.counts(side)}
            parts[columns.index(side)] = frame[side].replace(spelled)
        return pl.select(pl.concat_str(parts, separator=":")).to_series()

    if column := _given(table, options.case):
        return {column: frame[column]}
    parts = [_given(table, part) for part in (options.case or "").split(",")]
    if options.case and all(parts):
        return {options.case: joined(list(filter(None, parts)))}
    sure = [*table.named(CASE_COLUMNS), *file_columns(table.samples), *table.named(ID_COLUMNS)]
    ids = _naming(table, list(filter(names_an_id, table.samples)))  # but not the score `p_no`
    others = [column for column in ids if column not in (*sure, patient)]
    who = _naming(table, (*_READER, *MODEL, *filter(None, (options.reader, options.modality))))
    if who or sure:
        who += _naming(table, (*MODALITY, *REPEAT))
    unique, repeating = {}, {}
    for column in filter(None, (*sure, patient, *others)):
        name, cells = column, frame[column]
        if side and column in (patient, table.find("scan")):
            name, cells = f"{column},{side}", joined([column, side])
        if column in who:
            continue
        if column == table.find("case") or frame.select(cells.alias(""), *who).is_unique().all():
            unique[name] = cells
        elif column in sure and column != _given(table, options.cluster):
            repeating[name] = cells
    return unique or repeating


def _with_cases(tables: Sequence[Table], options: Options) -> list[tuple[Table, str | None]]:
    """Each table with its case column: the best that all of them have, or else its own best."""
    choices = [_case_choices(table, options) for table in tables]
    shared = set.intersection(*({name_key(name) for name in own} for own in choices))
    found = []
    for table, own in zip(tables, choices, strict=True):
        wanted = [name for name in own if name_key(name) in shared]
        name = next(iter(wanted or own), None)
        if name and name not in table.frame:
            table = replace(table, frame=table.frame.with_columns(own[name].alias(name)))
        found.append((table, name))
    return found


def _varies_within_case(table: Table, column: str, case: str | None) -> bool:
    if case is None:
        return False
    return table.frame.n_unique([case, column]) > table.frame[case].n_unique()


def _reader_and_modality(
    table: Table, case: str | None, options: Options
) -> tuple[str | None, str | None]:
    """In a table of one read per row, the columns that say who gave each and how."""
    scored = table.named((*SCORE, *CALL, *options.score))
    scored += [column for column in table.samples if column.startswith(CLASS_SCORE)]
    readers, models, modalities = (
        [c for c in _naming(table, usual) if _varies_within_case(table, c, case)]
        for usual in (_READER, MODEL, MODALITY)
    )
    reader = _given(table, options.reader) or only_one(readers, "reader")
    for column in _naming(table, _READER) if scored and not reader else ():
        if holds(table, column) == "words" and column not in scored:
            reader = column  # readers who each saw cases of their own
        elif holds(table, column) == "whole numbers" and not options.score:
            raise InputError(f"'{column}' could be ids or ratings; choose with --reader or --score")
    if reader:
        modalities += [column for column in models if column != reader]
    modality = _given(table, options.modality) or only_one(modalities, "modality")
    reader = reader or only_one(models, "reader")
    several = [c for c in _naming(table, SURELY_MODEL) if scored and len(table.counts(c)) > 1]
    if not case and (key := reader or modality or next(iter(several), None)):
        raise InputError(f"rows by '{key}' need a case column; choose with --case")
    return reader, modality


def _marks_a_set(table: Table, column: str) -> bool:
    """Whether a column such as `train` or `is_test` says yes or no. A bare `test` may be one."""
    words = words_of(column)
    role = set_of("".join(word for word in words if word not in ("is", "in")))
    is_named = role == TRAIN or (role == TEST and words[0] in ("is", "in"))
    return is_named and holds(table, column) == "calls" and len(table.counts(column)) > 1


def _set_column(table: Table, options: Options, taken: Sequence[str | None]) -> str | None:
    """By its name, or else any column that tells training rows from others."""
    named = _given(table, options.set_column) or next(iter(table.named(SET_COLUMNS)), None)
    if named and table.frame[named].n_unique() > MAX_SETS:
        raise InputError(f"column '{named}' names more than {MAX_SETS} sets, the limit")
    if named:
        return named
    for column, cells in table.samples.items():
        if column not in (*taken, *options.score) and _marks_a_set(table, column):
            raise InputError(
                f"'{column}' seems to mark the training rows; choose the others with "
                f"--set-column '{column}' and --set"
            )
        if column not in taken and len(set(cells)) <= MAX_SETS and any(map(set_of, set(cells))):
            found = set(map(set_of, table.counts(column)))
            if len(found) > 1 and (TRAIN in found or found >= {VALIDATION, TEST}):
                return column
    # Unlike `set`, these may also be the id of each row's examination.
    most = min(MAX_SETS, table.frame.height // 10)
    few = [c for c in table.named(("dataset", "study")) if 1 < table.frame[c].n_unique() <= most]
    return only_one(few, "set-column")


def _refuse_merged_sides(table: Table, case: str | None, options: Options) -> None:
    """A patient's other ear under the same id would count as a second read of the first."""
    side = _side(table)
    if side and not options.case and _varies_within_case(table, side, case):
        raise InputError(
            f"rows with one '{case}' differ in '{side}'; if each side is a case, "
            f"add --case '{case},{side}' --cluster '{case}'"
        )


def _shared_id(table: Table, case: str | None) -> str | None:
    """A column such as `video` or `study_id`, whose every value is several whole cases'."""
    cases = table.frame[case].n_unique() if case else table.frame.height
    for column in (*columns_within_a_patient(table.samples), *table.named(("scan", "video"))):
        repeats = FEWEST_IDS <= table.frame[column].n_unique() < cases
        if repeats and not _varies_within_case(table, column, case):
            return column
    return None


def _cluster_columns(
    cased: Sequence[tuple[Table, str | None]], options: Options
) -> list[str | None]:
    """Unasked, the runs' groups; or else the patients; or else whatever id cases share."""
    tables = [table for table, _ in cased]
    if options.cluster or options.no_cluster:
        return [_given(table, options.cluster) for table in tables]
    grouped = [is_predictions(t.frame.columns) and "group" in t.samples for t in tables]
    if any(grouped):
        return ["group" if has_groups else None for has_groups in grouped]
    patients = [patient_column(table.samples) for table in tables]
    return patients if any(patients) else [_shared_id(table, case) for table, case in cased]


def find_keys(
    tables: Sequence[Table], truths: Sequence[Columns], options: Options
) -> list[tuple[Table, dict[str, str]]]:
    """Each table, perhaps with a case column made of two, and the column of each key it has."""
    found = []
    cased = _with_cases(tables, options)
    clusters = _cluster_columns(cased, options)
    for (table, case), cluster, truth in zip(cased, clusters, truths, strict=True):
        keys = {"case": case, "cluster": cluster}
        with reporting(table.source):
            if is_predictions(table.frame.columns):
                keys["reader"] = _given(table, options.reader)
                keys["modality"] = _given(table, options.modality)
            else:
                keys["reader"], keys["modality"] = _reader_and_modality(table, case, options)
                keys["repeat"] = next(iter(table.named(REPEAT)), None)
                _refuse_merged_sides(table, case, options)
            keys["set"] = _set_column(table, options, [*keys.values(), *truth.values()])
        keys["fold"] = next((c for c in table.named(FOLD_COLUMNS) if c != keys["set"]), None)
        found.append((table, {key: column for key, column in keys.items() if column}))
    return found
