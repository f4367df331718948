"""The rows of the one sheet of a workbook that holds the table."""

import io
import logging
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from otoptic.errors import InputError, parsing, some
from otoptic.tables.cells import cell_text
from otoptic.tables.header import HEAD_ROWS, Rows, header_index
from otoptic.tables.names import all_named

log = logging.getLogger(__name__)

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 2**30

Needs = Sequence[Sequence[str]]
"""The columns that a table is read for, most telling first, each as the names it may have."""


def read_sheet(content: bytes, source: str, needs: Needs, sheet: str | None) -> Rows:
    """The sheet that `sheet` or OTOPTIC_SHEET names, or else the one with the needed columns."""
    with parsing("spreadsheet", source):
        sheets = {name: _filled(rows) for name, rows in _sheets(content)}
    names = [name for name, rows in sheets.items() if len(rows) > 1]
    if not names:
        raise InputError("the table is empty")
    # A sheet's name cannot hold a colon.
    asked = [sheet] if sheet else list(filter(None, os.getenv("OTOPTIC_SHEET", "").split(":")))
    if asked and (sheet or len(names) > 1):
        chosen = all_named(names, asked)
        if not chosen:
            raise InputError(f"no sheet is named {some(asked)}; the sheets are {some(names, 20)}")
    else:
        chosen = [name for name in names if not _is_a_codebook(name, sheets)] or names
        for usual in needs:
            chosen = [name for name in chosen if _has(sheets[name], usual)] or chosen
    if len(chosen) > 1:
        raise InputError(f"several sheets could be the table ({some(chosen)}); choose with --sheet")
    if len(names) > 1 and not asked:
        log.info("%s: reading the sheet '%s' (--sheet chooses another)", source, chosen[0])
    return sheets[chosen[0]]


def _is_a_codebook(name: str, sheets: dict[str, Rows]) -> bool:
    """Whether a sheet's rows are about the columns of another."""
    listed = [cell for _, cells in sheets[name][1:HEAD_ROWS] for cell in cells[:2]]
    headers = (
        rows[header_index(rows)][1] for other, rows in sheets.items() if rows and other != name
    )
    own = sheets[name][header_index(sheets[name])][1]
    return any(len(set(all_named(header, listed)) - set(own)) > 1 for header in headers)


def _has(rows: Rows, usual: Sequence[str]) -> bool:
    return bool(all_named(rows[header_index(rows)][1], usual))


def _sheets(content: bytes) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    """openpyxl streams an .xlsx. calamine would hold every cell up to the last stray space."""
    parts = zipfile.ZipFile(io.BytesIO(content)).infolist() if content.startswith(b"PK") else []
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise InputError(f"unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
    if any(part.filename == "xl/workbook.xml" for part in parts):
        import openpyxl

        for each in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True):
            each.reset_dimensions()  # which some programs misstate
            yield each.title, each.iter_rows(values_only=True)
    else:
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            yield name, sheet.to_python(skip_empty_area=False)


def _filled(rows: Iterable[Sequence[Any]]) -> Rows:
    filled = []
    for number, values in enumerate(rows, 1):
        cells = [cell_text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            filled.append((number, cells))
    return filled
