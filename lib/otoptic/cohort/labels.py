"""Joining a table of labels to records, on the case, the file name, or scan and side."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath

from otoptic.errors import InputError, Source, some
from otoptic.images import IMAGE_SUFFIXES
from otoptic.records import Record, case_of
from otoptic.tables import Table, read_table
from otoptic.tables.names import name_key, value_key
from otoptic.tables.vocabulary import PATH_COLUMNS, PATH_FIELDS, side_column, side_of

log = logging.getLogger(__name__)

_Key = tuple[tuple[str, ...], str | None]  # the parts of a path or case, and a side
_Match = tuple[list[int], str]  # the rows that fit a record, and the name by which they do

_KEY_COLUMNS = (*PATH_COLUMNS, "case", "image_id", "id", "name")


def attach_labels(records: Sequence[Record], table_path: Source) -> list[Record]:
    """Add each record's row to it. A record without one is unchanged; ambiguity is an error.

    A row may give just the end of a path, with or without the extension: `p01` labels
    `clips/p01.mp4`, as long as no other input is also a `p01`.
    """
    table = read_table(table_path)
    table.require(*_KEY_COLUMNS)
    rows, side = table.records(), side_column(table.frame.to_dict(), table.source)
    # File names come first: beside them, `case` may be a number that happens to name another file.
    keys = filter(None, map(table.find, _KEY_COLUMNS))
    by_key = {key: _matches(records, rows, key, side) for key in keys}
    key = max(by_key, key=lambda key: sum(bool(found) for found, _ in by_key[key]))
    matches = by_key[key]
    if (case := table.find("case")) and _rows_of(by_key[case]) != _rows_of(matches):
        rows = [{"case_id": row[case]} | row if case in row else row for row in rows]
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


def _rows_of(matches: Sequence[_Match]) -> list[list[int]]:
    return [found for found, _ in matches]


def extensions(records: Sequence[Record]) -> tuple[str, ...]:
    """What may be cut from a name in a table. The rest of `p01.2` or `p01.left` is its name."""
    paths = {record[field] for record in records for field in PATH_FIELDS if record.get(field)}
    own = {path.removeprefix(_stem(path)).lower() for path in paths}
    return tuple(own - {""} | {*IMAGE_SUFFIXES, ".avi", ".mov", ".mp4"})


def _stem(path: str) -> str:
    return case_of(path, Path(path).is_dir())


def _matches(
    records: Sequence[Record], rows: Sequence[Record], key: str, side: str | None
) -> list[_Match]:
    suffixes = extensions(records)
    exact, stems = defaultdict(list), defaultdict(list)
    for at, row in enumerate(rows):
        if name := row.get(key):
            exact[_parts(name), _side(row.get(side or ""))].append(at)
            if name.lower().endswith(suffixes):
                stems[_parts(case_of(name)), _side(row.get(side or ""))].append(at)
    return [_match(record, (exact, stems)) for record in records]


def _parts(path: object) -> tuple[str, ...]:
    text = unicodedata.normalize("NFC", str(path)).casefold().replace("\\", "/")
    return tuple(part for part in PurePosixPath(text).parts if part not in ("/", ".."))


def _side(cell: object) -> str | None:
    if cell is None:
        return None
    return side_of(cell) or value_key(cell)


def _names(record: Record) -> Iterator[str]:
    """What a table might call a record, the most particular first."""
    yield record["case"]
    yield record["case"].removesuffix(f":{record.get('side')}")
    for field in PATH_FIELDS:
        if record.get(field):
            for path in dict.fromkeys([record[field], os.path.realpath(record[field])]):
                yield from (path, _stem(path))


def _match(record: Record, indexes: Sequence[dict[_Key, list[int]]]) -> _Match:
    """The rows that name the longest end of one of a record's names, and that name."""
    own = _side(record.get("side"))
    # A photograph's side is just one more thing to learn of it.
    sides = [None, own] if own else [None, "right", "left", "both", "ou"]
    best: tuple[int, list[int], str] = (0, [], "")
    names = {name: _parts(name) for name in _names(record)}
    for index, (name, parts) in product(indexes, names.items()):
        for length in range(len(parts), best[0], -1):
            if found := [at for side in sides for at in index.get((parts[-length:], side), [])]:
                best = (length, found, name)
                break
    return best[1:]


def _refuse_ambiguity(
    table: Table,
    rows: Sequence[Record],
    records: Sequence[Record],
    matches: Sequence[_Match],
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
