"""Turning what a command or function is given (paths, tables, records, stdin) into records."""

import os
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from otoptic.errors import InputError, OnError, Source, UsageError, raise_error, reporting
from otoptic.files import visible_files
from otoptic.records import Record, case_of, read_records
from otoptic.tables.vocabulary import (
    NO_SIDE,
    PATH_COLUMNS,
    PATH_FIELDS,
    side_column,
    side_of,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
RECORD_SUFFIXES = (".jsonl", ".ndjson")

Inputs = Any
"""A path (`-` is stdin), a record, a table in memory, or any iterable of those."""


def each_given(inputs: Inputs) -> Iterator[Any]:
    """The items of an iterable, or else the one path, record or table."""
    if isinstance(inputs, str | os.PathLike | dict) or _is_table(inputs):
        return iter([inputs])
    return iter(inputs)


def _is_table(item: object) -> bool:
    """A frame, a `Table` or a dict of columns, told without importing pandas or polars."""
    if isinstance(item, dict):
        cells = item.values()
        return bool(item) and all(hasattr(c, "__len__") and not isinstance(c, str) for c in cells)
    return hasattr(item, "columns") or hasattr(item, "frame")


def gather(inputs: Inputs, field: str, on_error: OnError = raise_error) -> Iterator[Record]:
    """Yield a record for each path, manifest row or record.

    A bare path, file or folder, goes into `field`. Every record has a `case`, and at least one
    of `image`, `video` and `scan`, as an absolute path. A scan's `side`, if it has one, is
    `right`, `left` or `both`.
    """
    for item in each_given(inputs):
        if _is_table(item):
            with reporting("table", on_error):
                yield from _completed(_manifest(item, field), field, [Path()], "table", on_error)
        elif isinstance(item, dict):
            yield from _completed(
                _sided([item], field, on_error), field, [Path()], "record", on_error
            )
        elif isinstance(item, str | os.PathLike):
            with reporting(item, on_error):
                yield from _from_path(item, field, on_error)
        else:
            raise UsageError(f"an input is a path, a record or a table; got {type(item).__name__}")


def _from_path(item: Source, field: str, on_error: OnError) -> Iterator[Record]:
    path = Path(item)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if item == "-":
        records = _sided(_stdin_records(on_error), field, on_error)
        yield from _completed(records, field, [Path()], "stdin", on_error)
    elif suffix in RECORD_SUFFIXES:
        with path.open("rb") as file:
            rows = list(
                _sided(_not_empty(read_records(file, item, on_error), item), field, on_error)
            )
        yield from _completed(rows, field, _starts(rows, path.parent), item, on_error)
    elif suffix in TABLE_SUFFIXES:
        rows = _manifest(item, field)
        yield from _completed(rows, field, _starts(rows, path.parent), item, on_error)
    else:
        path.stat()
        yield {"case": case_of(item, path.is_dir()), field: _absolute(path)}


def _stdin_records(on_error: OnError) -> Iterator[Record]:
    if sys.stdin.isatty():
        raise UsageError("no input: name files, or pipe records in (see --help)")
    return _not_empty(read_records(sys.stdin.buffer, "stdin", on_error), "stdin")


def _not_empty(records: Iterator[Record], source: Source) -> Iterator[Record]:
    first = next(records, None)
    if first is None:
        raise InputError("no records", source)
    yield first
    yield from records


def _manifest(source: Any, field: str) -> list[Record]:
    from otoptic.tables.reading import read_table

    table = read_table(source, needs=[PATH_COLUMNS])
    renames = {table.find(name): name for name in ("case", "frame", *PATH_FIELDS)}
    if not table.find(*PATH_FIELDS):
        renames[table.require(field, *PATH_COLUMNS[len(PATH_FIELDS) :])] = field
    rows = [{renames.get(name, name): row[name] for name in row} for row in table.records()]
    # A scan holds both ears, and only one of them may get a row's diagnosis.
    side = side_column(table.samples, needed=True) if field == "scan" else None
    if side:
        table.require_sides(side)
        rows = [row | {"side": side_of(row[side])} for row in rows]
    return rows


def _sided(records: Iterable[Record], field: str, on_error: OnError) -> Iterator[Record]:
    """A scan's record that came from no table may also spell its side in any way."""
    if field != "scan":
        yield from records
        return
    for record in records:
        with reporting(str(record.get("scan")), on_error):
            cells = {name: [value] for name, value in record.items()}
            column = side_column(cells, needed=True)
            if column and record[column] is not None:
                if side_of(record[column]) is None:
                    raise InputError(f"'{record[column]}' in '{column}' {NO_SIDE}")
                record = record | {"side": side_of(record[column])}
            yield record


def _starts(rows: Sequence[Record], folder: Path) -> list[Path]:
    """A table's paths start from its folder, or else from ours. Never some from each: a missing
    `images/1.jpg` would be replaced by another patient's file of that name."""
    paths = (row[name] for row in rows for name in PATH_FIELDS if _is_path(row.get(name)))
    found = any(_locate(path, [folder]).exists() for path in paths if not Path(path).is_absolute())
    return [folder] if found else [folder, Path()]


def _completed(
    records: Iterable[Record], field: str, starts: Sequence[Path], source: Source, on_error: OnError
) -> Iterator[Record]:
    for number, record in enumerate(records, 1):
        typed = {name: record[name] for name in PATH_FIELDS if record.get(name) is not None}
        if not typed or not all(_is_path(value) for value in typed.values()):
            on_error(InputError(f"entry {number} has no path in '{field}'", source))
            continue
        paths = {name: _locate(value, starts) for name, value in typed.items()}
        complete = {"case": None} | record | {name: _absolute(paths[name]) for name in paths}
        main = next(name for name in (field, *PATH_FIELDS) if name in typed)
        if complete["case"] is None:
            complete["case"] = case_of(typed[main], paths[main].is_dir())
        complete["case"] = str(complete["case"])
        if isinstance(frame := record.get("frame"), str) and frame.isdecimal():
            complete["frame"] = int(frame)
        yield complete


def _is_path(value: object) -> bool:
    return isinstance(value, str | Path) and value != "" and "\0" not in str(value)


def _locate(typed: Source, starts: Sequence[Path]) -> Path:
    """The file at a path that may be spelled as on Windows or a Mac."""
    text = os.fspath(typed)
    spellings = (text, text.replace("\\", "/"), unicodedata.normalize("NFD", text))
    places = (start / spelling for start in starts for spelling in spellings)
    return next(filter(Path.exists, places), starts[0] / text)


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - links keep the name that the user gave them


def expand_folder(record: Record, field: str, suffixes: Collection[str]) -> list[Record]:
    """One record, and case, for each matching file if `record[field]` is a folder."""
    folder = Path(record[field])
    if not folder.is_dir():
        return [record]
    files = visible_files(folder, suffixes)
    if not files:
        raise InputError(f"the folder has no {', '.join(suffixes)} files", folder)
    return [
        record | {"case": case_of(Path(record["case"], file.relative_to(folder))), field: str(file)}
        for file in files
    ]
