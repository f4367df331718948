"""Finding the file of each row of a sheet. No other file of the folder is opened."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from otoptic.errors import InputError, reporting, some
from otoptic.files import (
    ANIMATION_SUFFIXES,
    IMAGE_SUFFIXES,
    SCAN_SUFFIXES,
    VIDEO_SUFFIXES,
    visible_files,
)
from otoptic.records import Record, case_of
from otoptic.regions import SIDES
from otoptic.tables import Table
from otoptic.tables.inputs import gather
from otoptic.tables.joining import KEY_COLUMNS, Join, rows_for
from otoptic.tables.vocabulary import PATH_COLUMNS, PATH_FIELDS

_SUFFIXES = {
    "image": IMAGE_SUFFIXES,
    "video": (*VIDEO_SUFFIXES, *ANIMATION_SUFFIXES),
    "scan": SCAN_SUFFIXES,
}


def name_in(folder: Path, path: Path) -> str:
    """The case that a file is: its path from the folder, without the extension."""
    return case_of(os.path.relpath(path, folder), path.is_dir())


def candidates(folder: Path, field: str) -> list[Record]:
    """Each file that could be an input. A video or a scan may also be a folder of files."""
    files, suffixes = visible_files(folder), _SUFFIXES[field]
    paths = [path for path in files if path.name.lower().endswith(suffixes)]
    if field != "image":
        inside = {parent for path in files for parent in path.relative_to(folder).parents[:-1]}
        taken = {name_in(folder, path) for path in paths}
        paths += [folder / each for each in sorted(inside) if each.as_posix() not in taken]
    return [{"case": name_in(folder, path), field: str(path)} for path in paths]


def _typed_paths(cells: Sequence[str], start: Path) -> list[Path | None]:
    paths = (Path(os.path.normpath(start / cell.replace("\\", "/"))) for cell in cells)
    return [path if path.exists() else None for path in paths]


def _paths(table: Table, column: str, folder: Path, field: str) -> list[Path | None]:
    """Each row's file: at the path that it gives, or else wherever the folder has that name.

    Only scans may lie beside the table and outside the folder. Of pictures, the folder may well
    hold edited copies, and the table be of the originals.
    """
    cells = table.frame[column].to_list()
    paths = _typed_paths(cells, folder)
    if not any(paths):
        beside = _typed_paths(cells, Path(table.source).absolute().parent)
        allowed = Path("/") if field == "scan" else folder
        paths = [path if path and path.is_relative_to(allowed) else None for path in beside]
    if unplaced := [row for row, path in enumerate(paths) if path is None]:
        placed = set(map(str, paths))
        others = [each for each in candidates(folder, field) if each[field] not in placed]
        names = table.frame.select(file=column)[unplaced]
        join = Join(Table(table.source, names, table.rows[unplaced]))
        for record, rows in zip(others, rows_for(others, join), strict=True):
            for row in rows:
                paths[unplaced[row]] = Path(record[field])
    return paths


def _naming_column(table: Table, field: str) -> str:
    if column := table.find(field) or next(iter(table.named(KEY_COLUMNS)), None):
        return column
    cause = f"none of the columns {some(table.frame.columns, 20)} is known to name the files"
    raise InputError(f"{cause}; head that one '{field}'", table.source)


def _with_files(table: Table, folder: Path, field: str) -> Table:
    """The table with each row's `case`, and its absolute path in the column `field`."""
    column = _naming_column(table, field)
    table.refuse(column, table.frame[column].is_null(), "names no file")
    found = _paths(table, column, folder, field)
    paths = [path or folder / cell for path, cell in zip(found, table.frame[column], strict=True)]
    cases = pl.Series([name_in(folder, path) for path in paths])
    frame, own = table.frame, table.find("case")
    if field == "scan" and column in table.named(PATH_COLUMNS):
        typed = [
            case_of(cell, path.is_dir()) for cell, path in zip(frame[column], paths, strict=True)
        ]
        cases = frame[own].fill_null(pl.Series(typed)) if own else pl.Series(typed)
    elif own and own != column and not table.find("case_id"):
        frame = frame.with_columns(case_id=frame[own])
    others = frame.drop(*table.named(("case", *PATH_FIELDS)), strict=False)
    return replace(
        table, frame=others.with_columns(case=cases, **{field: pl.Series(map(str, paths))})
    )


def _ears(record: Record) -> list[Record]:
    if record.get("side") == "both":
        return [record | {"side": side} for side in SIDES]
    return [record]


def _numbered(table: Table, field: str) -> Iterator[tuple[int, Record]]:
    for number, record in zip(table.rows.tolist(), gather(table, field), strict=True):
        for each in _ears(record) if field == "scan" else [record]:
            yield number, each


def listed_cases(table: Table, folder: Path, field: str) -> list[Record]:
    """A record for each row, whose file may be missing. Two rows for one case must be the same."""
    rows = list(_numbered(_with_files(table, folder, field), field))
    if field == "video":
        rows = _with_spans(rows, table.source)
    first: dict[str, tuple[int, Record]] = {}
    for number, record in rows:
        earlier, same = first.setdefault(case_name(record), (number, record))
        if same != record:
            advice = {"video": "`start` and `end`", "scan": "`side`", "image": "file"}[field]
            cause = f"rows {earlier} and {number} are both {case_name(record)}, and differ"
            raise InputError(f"{cause}; keep one, or give each its own {advice}", table.source)
    return [record for _, record in first.values()]


def _with_spans(rows: list[tuple[int, Record]], source: str) -> list[tuple[int, Record]]:
    """Stretches of one recording are cases of their own, named as `oto-score` names them."""
    from otoptic.otoscopy.clips.spans import WHOLE_CLIP, span_of

    spans, by_case = [], dict[str, set]()
    for number, record in rows:
        with reporting(f"{source}: row {number}"):
            spans.append(span_of(record))
        by_case.setdefault(record["case"], set()).add(spans[-1])
    named = []
    for (number, record), span in zip(rows, spans, strict=True):
        if len(by_case[record["case"]]) > 1 and span != WHOLE_CLIP:
            record = record | {"case": f"{record['case']}:{span}"}
        named.append((number, record))
    return named


def case_name(record: Record) -> str:
    """The case that a listed row will be, which for a scan includes the side."""
    if record.get("scan") and record.get("side"):
        return f"{record['case'].removesuffix(':' + record['side'])}:{record['side']}"
    return str(record["case"])
