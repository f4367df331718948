"""Joining a table of labels to records, on the case, the file name, or scan and side."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath

from otoptic.errors import InputError, Source, reporting, some
from otoptic.inputs import PATH_COLUMNS, PATH_FIELDS
from otoptic.names import name_key
from otoptic.records import Record, case_of
from otoptic.regions import side_named
from otoptic.tables import Table, read_table

log = logging.getLogger(__name__)

_Key = tuple[tuple[str, ...], str | None]  # the parts of a path or case, and a side


def attach_labels(records: Sequence[Record], table_path: Source) -> list[Record]:
    """Add each record's row to it. A record without one is unchanged; ambiguity is an error.

    A row may give just the end of a path, with or without the extension: `p01` labels
    `clips/p01.mp4`, as long as no other input is also a `p01`.
    """
    table = read_table(table_path)
    key = table.require("case", *PATH_COLUMNS, "id", "name")
    rows = table.records()
    exact, stems = _index(table, rows, key, str), _index(table, rows, key, case_of)
    matches = [_match(record, exact) or _match(record, stems) or ([], "") for record in records]
    _refuse_ambiguity(table, rows, records, matches)
    used = {row for found, _ in matches for row in found}
    if unused := [row.get(key, "(blank)") for at, row in enumerate(rows) if at not in used]:
        log.warning("%s: %d rows match no input: %s", table.source, len(unused), some(unused))
    if bare := [r["case"] for r, (found, _) in zip(records, matches, strict=True) if not found]:
        log.warning("%s: %d inputs match no row: %s", table.source, len(bare), some(bare))
    return [
        _merged(record, rows[found[0]], key) if found else record
        for record, (found, _) in zip(records, matches, strict=True)
    ]


def _index(
    table: Table, rows: Sequence[Record], key: str, spell: Callable[[str], str]
) -> dict[_Key, list[int]]:
    side = table.find("side")
    index = defaultdict(list)
    for at, row in enumerate(rows):
        if key in row:
            index[_parts(spell(row[key])), _side(row.get(side or ""), table.source)].append(at)
    return index


def _parts(path: object) -> tuple[str, ...]:
    text = unicodedata.normalize("NFC", str(path)).casefold().replace("\\", "/")
    return tuple(part for part in PurePosixPath(text).parts if part not in ("/", ".."))


def _side(cell: object, source: Source) -> str | None:
    with reporting(source):
        return None if cell is None else side_named(cell)


def _names(record: Record) -> Iterator[str]:
    """What a table might call a record, the most particular first."""
    yield record["case"]
    yield record["case"].removesuffix(f":{record.get('side')}")
    for field in PATH_FIELDS:
        if record.get(field):
            for path in dict.fromkeys([record[field], os.path.realpath(record[field])]):
                yield from (path, case_of(path))


def _match(record: Record, index: dict[_Key, list[int]]) -> tuple[list[int], str] | None:
    """The rows that name the longest end of one of a record's names, and that name."""
    if record.get("side") is None:  # a photograph's side is just one more thing to learn of it
        sides: list[str | None] = [None, "right", "left"]
    else:
        sides = [None, _side(record["side"], record["case"])]
    best: tuple[int, list[int], str] = (0, [], "")
    for name in _names(record):
        parts = _parts(name)
        for length in range(len(parts), best[0], -1):
            if found := [at for side in sides for at in index.get((parts[-length:], side), [])]:
                best = (length, found, name)
                break
    return best[1:] if best[0] else None


def _refuse_ambiguity(
    table: Table,
    rows: Sequence[Record],
    records: Sequence[Record],
    matches: Sequence[tuple[list[int], str]],
) -> None:
    problems = []
    labelled = defaultdict(set)
    for record, (found, name) in zip(records, matches, strict=True):
        if any(rows[at] != rows[found[0]] for at in found):
            problems.append(
                f"rows {some(table.rows[found])} differ, and all match {record['case']}"
            )
        elif found:
            labelled[found[0]].add(name)
    problems += [
        f"row {table.rows[at]} matches {some(sorted(names))}: give more of the path"
        for at, names in labelled.items()
        if len(names) > 1
    ]
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)), table.source)


def _merged(record: Record, row: Record, key: str) -> Record:
    """The table's cells replace the record's fields, except those that identify it."""
    identity = {name_key(name) for name in (key, "case", *PATH_FIELDS)}
    if "side" in record:
        identity.add("side")
    cells = {name: cell for name, cell in row.items() if name_key(name) not in identity}
    replaced = set(map(name_key, cells))
    return {name: record[name] for name in record if name_key(name) not in replaced} | cells
