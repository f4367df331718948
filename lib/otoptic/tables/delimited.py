"""From the bytes of a CSV or TSV file to its cells."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

import numpy as np
import polars as pl

from otoptic.errors import InputError, parsing
from otoptic.tables.cells import Cells, cells_of_rows
from otoptic.tables.header import HEAD_ROWS, Rows, column_names, header_index, usual_names

log = logging.getLogger(__name__)

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_LEGACY = ("cp1252", "gb18030", "cp932")
_CONTROL = rb"[\x00-\x08\x0e-\x1f]"  # bytes of UTF-16, or of a file that is no text
_SEPARATORS = "\t;|,"  # the comma loses a tie, since it also occurs in numbers and titles


def decode(content: bytes, source: str) -> str:
    """The text of a file, with one kind of line end and one form of each accent."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", _decoded(content, source)))


def _decoded(content: bytes, source: str) -> str:
    if not re.search(_CONTROL, content[: 2**16]):
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
    import chardet  # whose first answer takes longer than a small analysis

    encoding = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=(*_UNICODE, *_LEGACY)
    )["encoding"]
    if encoding is None:
        raise InputError("not a table: save it as CSV (UTF-8), TSV, .xlsx or JSON Lines")
    with parsing("text", source):
        text = content.decode(encoding)
    if encoding.lower() not in _UNICODE and not text.isascii():
        cell = next(cell for cell in re.split(r'[\t;|,"\r\n]', text) if not cell.isascii())
        log.warning(
            "%s: not Unicode, so read as %s, in which a cell says '%.40s'. "
            "If that is wrong, save the table as CSV UTF-8 or .xlsx",
            *(source, encoding, cell),
        )
    return text


def read_delimited(text: str) -> Cells:
    """The cells below the header. polars reads a regular file, and `csv` one with loose quotes."""
    lines = [f"{line}\n" for line in text[: 2**22].split("\n")[:HEAD_ROWS]]
    separator = max(_SEPARATORS, key=lambda separator: _regularity(_rows(lines, separator)))
    cell = rf'("([^"]|"")*"|[^"\n{separator}]*)'
    regular = rf"\A{cell}([\n{separator}]{cell})*\z"
    head = _rows(lines, separator)
    edge = rf"[\n{separator}]"
    if '"' in text and (ditto := re.search(rf'{edge}"{edge}[^"]*\n[^"]*{edge}"{edge}', text)):
        line = text.count("\n", 0, ditto.start() + 1) + 1
        raise InputError(f'line {line} has a lone ", which would hide the rows below it')
    if not head or ('"' in text and not pl.Series([text]).str.contains(regular).item()):
        return cells_of_rows(_rows(io.StringIO(text), separator, strict=True), separator)
    number, header = head[header_index(head)]
    names = column_names(header)
    # One column more than the header has shows the rows that overflow it.
    slots = [str(at) for at in range(len(header) + 1)]
    frame = pl.read_csv(
        f"{separator.join(slots)}\n{text}".encode(),
        separator=separator,
        skip_rows_after_header=number,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    numbers = number + 1 + np.arange(frame.height)
    overflowing = frame[slots[-1]].str.strip_chars().str.len_bytes().gt(0).arg_true()
    if len(overflowing):
        return cells_of_rows(_rows(io.StringIO(text), separator), separator)  # which names the row
    return frame.select(pl.col(str(at)).alias(name) for at, name in names.items()), numbers


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return [(number, row) for number, row in enumerate(reader, 1) if "".join(row).strip()]
    except csv.Error as error:
        cause = f"a quotation mark on or above line {reader.line_num} is out of place ({error})"
        raise InputError(cause) from error


def _regularity(rows: Rows) -> tuple[int, int]:
    """The longest run of rows that a separator cuts to one width, which titles cannot mislead,
    and then the most usual column names that it finds in one row."""
    widths = [len(cells) for _, cells in rows]
    runs = [len(list(run)) for width, run in groupby(widths) if width > 1]
    return max(runs, default=0), max((usual_names(cells) for _, cells in rows[:10]), default=0)
