"""Which column names the case."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.columns import filled, given, holds_names, only_choice
from otoptic.tables import Table


def with_joint_case(table: Table, options: Options) -> Table:
    """Add a case column joined from `--case A,B`, or a scan or patient, and a side."""
    if options.case:
        name, parts = options.case, [table.find(part) for part in options.case.split(",")]
    elif filled(table, [name for name in (*usual.CASE, *usual.OTHER_CASE) if name != "scan"]):
        return table
    else:
        name, parts = "case", [table.find("scan", *usual.PATIENT), table.find(*usual.SIDE)]
    columns = [part for part in parts if part]
    if table.find(name) or len(columns) < len(parts):
        return table
    joint = table.frame.select(pl.concat_str(columns, separator=":").alias(name)).to_series()
    # A patient's side may be photographed several times, and then names no single case.
    if not (options.case or _are_unique(table, [*columns, *_row_keys(table, options)])):
        return table
    return replace(table, frame=table.frame.with_columns(joint))


def _are_unique(table: Table, columns: Sequence[str]) -> bool:
    return table.frame.n_unique(list(dict.fromkeys(columns))) == table.frame.height


def _row_keys(table: Table, options: Options) -> list[str]:
    """The columns that may give a case several rows: none, unless one says who scored it."""
    named = [c for name in (options.reader, options.modality) if (c := given(table, name))]
    who = [c for c in filled(table, (*usual.READER, *usual.MODEL)) if holds_names(table, c)]
    return [*named, *who, *filled(table, (*usual.MODALITY, *usual.REPEAT))] if named or who else []


def find_case(table: Table, options: Options, taken: Sequence[str], alone: bool) -> str | None:
    if column := given(table, options.case):
        return column
    cluster = given(table, options.cluster)
    keys = _row_keys(table, options)
    for names in (usual.CASE, usual.OTHER_CASE, usual.PATIENT):
        choices = [column for column in filled(table, names) if column not in taken]
        # A patient's id names a case only while nobody scores a patient twice.
        shared = choices if names is usual.PATIENT else [cluster]
        own = keys if names is usual.PATIENT else [*keys, *filled(table, usual.MODALITY)]
        choices = [c for c in choices if c not in shared or _are_unique(table, [c, *own])]
        if alone and not own and len(choices) > 1:
            return max(choices, key=lambda column: table.frame[column].n_unique())
        if choices:
            return only_choice(choices, "case")
    # Any other id, such as `Case No` or `study_id`, if it alone tells the rows apart.
    ids = [c for c in table.frame.columns if usual.ID_WORD.search(c) and c not in [*taken, *keys]]
    ids = [c for c in ids if not table.frame[c].has_nulls() and _are_unique(table, [c, *keys])]
    return ids[0] if len(ids) == 1 else None
