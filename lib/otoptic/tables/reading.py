"""The one reader of tables: files as users save them, and frames and records in memory."""

import io
import logging
import os
import re
import signal
import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from otoptic.errors import InputError, reporting
from otoptic.records import Record, read_records
from otoptic.tables import predictions, workbooks
from otoptic.tables.cells import Cells, cells_of_columns, cells_of_records, cells_of_rows
from otoptic.tables.delimited import decode, read_delimited
from otoptic.tables.table import FORMULA, Table
from otoptic.tables.workbooks import Needs

log = logging.getLogger(__name__)

if sys.platform != "win32":  # importing polars makes a blocked read carry on after Ctrl-C
    signal.siginterrupt(signal.SIGINT, True)

MAX_BYTES = 2**30
MAX_ROWS = 10_000_000

_PIECE_BYTES = 2**16
_MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>"]
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|mean|average|median|overall|min|max|sd|std|count)"
    r"( ?\(.*\)| n ?= ?\d+)?:?|```",
    re.IGNORECASE,
)


def read_table(
    source: Any, sheet: str | None = None, needs: Needs = (), name: str = "table"
) -> Table:
    """Read a table, without its titles, empty rows and totals.

    Args:
        source: A CSV, TSV, spreadsheet or JSON Lines file, `-` for stdin, a pandas or polars
            frame, a dict of columns, or any iterable of records.
        sheet: The sheet of a workbook to read.
        needs: The columns that tell the right sheet from the others, each as a list of the names
            that it may have.
        name: What messages call a table that is no file.

    Example:
        rows = read_table("labels.xlsx", sheet="Ears").records()
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        by_column = isinstance(source, Mapping) or hasattr(source, "columns")
        try:
            cells = cells_of_columns(source) if by_column else _record_cells(source)
        except (TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
            cause = f"not a frame, a dict of equally long columns, or records ({error})"
            raise InputError(cause.splitlines()[0], name) from error
        return _cleaned(cells, name)
    name = "stdin" if source == "-" else str(source)
    with reporting(name), sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
        # In pieces, as one read of the limit would reserve all of it.
        pieces = islice(iter(lambda: file.read(_PIECE_BYTES), b""), MAX_BYTES // _PIECE_BYTES + 1)
        content = b"".join(pieces)
    return parse_table(content, name, sheet, needs)


def parse_table(content: bytes, source: str, sheet: str | None = None, needs: Needs = ()) -> Table:
    """Read a table from the bytes of its file.

    Args:
        content: The bytes.
        source: What messages call the table.
        sheet, needs: As in `read_table`.

    Example:
        parse_table(b"case,score\\np01,0.5", "scores")
    """
    with reporting(source):
        if len(content) > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES >> 30} GiB, the limit for a table")
        if content.startswith(workbooks.MAGIC):
            cells = cells_of_rows(workbooks.read_sheet(content, source, needs, sheet))
        else:
            cells = _text_cells(decode(content, source))
    return _cleaned(cells, source)


def _text_cells(text: str) -> Cells:
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"more than {MAX_ROWS:,} rows, the limit for a table")
    if re.match(r"\s*\{", text):
        return _record_cells(read_records(io.BytesIO(text.encode()), ""))
    return read_delimited(text)


def _record_cells(records: Iterable[Record]) -> Cells:
    """The answers of `predict` become the table that `predict --csv` writes."""
    records = list(records)
    if records and all(map(predictions.is_answer, records)):
        records = predictions.rows_of_answers(records)
    return cells_of_records(records)


def _cleaned(cells: Cells, source: str) -> Table:
    frame, rows = cells
    if not frame.is_empty():
        frame = frame.select(pl.all().str.strip_chars())
        guarded = [column for column in frame.get_columns() if column.str.starts_with("'").any()]
        frame = frame.with_columns(each.str.replace(f"^'({FORMULA})", "$1") for each in guarded)
        frame = frame.select(pl.when(~pl.all().is_in(_MISSING)).then(pl.all()).name.keep())
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(filled), rows[filled.to_numpy()]
    while frame.height > 1 and (word := _summary_word(frame)):
        log.warning("%s: row %d, '%s', is left out", source, rows[-1], word)
        frame, rows = frame.head(-1), rows[:-1]
    if frame.is_empty():
        raise InputError("the table has no rows below its header", source)
    return Table(source, frame, rows)


def _summary_word(frame: pl.DataFrame) -> str | None:
    """The first word of the last row, if that row sums up the others.

    `total` is also a grade of perforation, so the rest of the row must be figures, and the word
    must stand among ids or numbers, or else its row lack a cell that every other row has.
    """
    last = frame.row(-1, named=True)
    column, *others = (name for name, cell in last.items() if cell is not None)
    if not _SUMMARY.fullmatch(last[column]) or any(last[name][0].isalpha() for name in others):
        return None
    above = frame.filter(~pl.col(column).str.contains(f"(?i)^({_SUMMARY.pattern})$"))
    among_ids = above[column].is_unique().all()
    among_numbers = not above[column].cast(pl.Float64, strict=False).has_nulls()
    has_gap = any(cell is None and not above[name].has_nulls() for name, cell in last.items())
    return last[column] if among_ids or among_numbers or has_gap else None
