"""Lists of cases to leave out: bare names, a table, or the records that `--check` printed."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otoptic.cohort.groups import patient_key
from otoptic.errors import counted, reporting, some
from otoptic.records import Record
from otoptic.tables.joining import KEY_COLUMNS, Join, rows_for
from otoptic.tables.names import all_named
from otoptic.tables.vocabulary import PATH_FIELDS, patient_column

if TYPE_CHECKING:
    from otoptic.tables import Table

log = logging.getLogger(__name__)

_LIST_SUFFIXES = ("", ".txt", ".lst", ".list")


def excluded_cases(records: Sequence[Record], source: Any) -> dict[str, str]:
    """The cases that a list names, each with its reason. Names that fit nothing are warned of."""
    table = _read(source)
    if table is None:
        return {}
    rows, keys = table.records(), table.named(KEY_COLUMNS)
    if not keys and (patient := patient_column(table.frame.columns)):
        keys = [patient]
        row_of = {patient_key(row, patient): at for at, row in enumerate(rows) if patient in row}
        ours = (patient_key(record, patient) for record in records)
        found = [[row_of[key]] if key in row_of else [] for key in ours]
    else:
        found = rows_for(records, Join(table))
    used = {row for each in found for row in each}
    names = (row.get(keys[0]) for at, row in enumerate(rows) if at not in used)
    if unknown := list(dict.fromkeys(filter(None, names))):
        fit = counted(len(unknown), "name fits", "names fit")
        log.warning("%s: %s no input: %s", table.source, fit, some(unknown))
    reason = table.find("finding", "reason") or ""
    pairs = zip(records, found, strict=True)
    return {record["case"]: rows[each[0]].get(reason, "") for record, each in pairs if each}


def _read(source: Any) -> "Table | None":
    """None for an empty list, which a filter may well leave."""
    from otoptic.tables import parse_table, read_table
    from otoptic.tables.delimited import decode

    if not isinstance(source, str | PathLike):
        entries = source if hasattr(source, "columns") else _as_records(source)
        return _by_case(read_table(entries, name="exclude")) if len(entries) else None
    with reporting(source):
        content, name = Path(source).read_bytes(), str(source)
    if Path(source).suffix.lower() not in _LIST_SUFFIXES and content.strip():
        return _by_case(parse_table(content, name))
    lines = [line.strip() for line in decode(content, name).splitlines()] if content else []
    lines = [line for line in lines if line and not line.startswith("#")]
    header = re.split(r"[,;\t]", lines[0]) if lines else [""]
    if header[0].startswith("{") or all_named(header, KEY_COLUMNS) or patient_column(header):
        return _by_case(parse_table(content, name))
    return read_table(_as_records(lines), name=name) if lines else None


def _as_records(entries: Sequence[str | Record]) -> list[Record]:
    return [{"case": entry} if isinstance(entry, str) else entry for entry in entries]


def _by_case(table: "Table") -> "Table":
    """A finding is about its case, whichever of the case's pictures it points at."""
    if not {"finding", "case"} <= set(table.frame.columns):
        return table
    return replace(table, frame=table.frame.drop(PATH_FIELDS, strict=False))
