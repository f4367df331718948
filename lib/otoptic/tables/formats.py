"""From a table's bytes to named columns of text: delimited text, spreadsheets and JSON Lines."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Sequence
from typing import Any

import charset_normalizer
import polars as pl

from otoptic.errors import InputError, some
from otoptic.records import Record, read_records, to_json

MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 2**30

_HEAD_ROWS = 60
_SPREADSHEET_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def parse(content: bytes, max_rows: int) -> tuple[pl.DataFrame, int]:
    """The cells below the header, and the number of the first such row."""
    text = _sheet_as_csv(content) if content.startswith(_SPREADSHEET_MAGIC) else _decode(content)
    if not text.strip():
        raise InputError("the table is empty")
    if text.count("\n") > max_rows:
        raise InputError(f"more than {max_rows:,} rows, the limit for a table")
    if re.match(r"\s*\{", text):
        return _json_lines(text), 1
    try:
        return _delimited(text)
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"not a readable table ({str(error).splitlines()[0]})") from error


def _decode(content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("not a table: save it as CSV (UTF-8), TSV, .xlsx or JSON Lines")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _delimited(text: str) -> tuple[pl.DataFrame, int]:
    lines = text[: 2**22].split("\n")[:_HEAD_ROWS]
    separator = max(",\t;|", key=lambda separator: _regular_rows(lines, separator))
    head = _head(lines, separator)
    header_at = _header_index([row for row, _ in head])
    header, header_end = head[header_at]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"more than {MAX_COLUMNS:,} columns, the limit for a table")
    if f"{separator} " in lines[header_end - 1]:  # polars sees no quotes after such a space
        text = text.replace(f'{separator} "', f'{separator}"')
    # One column more than the header shows the rows that overflow it.
    slots = [str(index) for index in range(len(header) + 1)]
    body = "".join(text.split("\n", header_end)[header_end:])
    cells = pl.read_csv(
        f"{separator.join(slots)}\n{body}".encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    overflow = cells[slots[-1]].str.strip_chars().str.len_bytes().gt(0).arg_true()
    if len(overflow):
        row = header_at + 2 + overflow[0]
        raise InputError(f"row {row} has more cells than the header: is a '{separator}' unquoted?")
    return _named(cells, header), header_at + 2


def _head(lines: Sequence[str], separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of its last line."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [(row, reader.line_num) for row in reader]


def _regular_rows(lines: Sequence[str], separator: str) -> int:
    """How many rows a separator cuts to one width. `csv.Sniffer` is misled by titles and notes."""
    widths = Counter(len(row) for row, _ in _head(lines, separator) if len(row) > 1)
    return max(widths.values(), default=0)


def _header_index(rows: Sequence[Sequence[str]]) -> int:
    """The first row of words that spans the table: titles above it leave columns empty."""
    filled = [{index for index, cell in enumerate(row) if cell.strip()} for row in rows]
    counts = Counter(index for row in filled for index in row)
    usual = {index for index, n in counts.items() if 2 * n > max(counts.values())}
    named = usual - {0} or usual  # R and pandas leave their column of row numbers unnamed
    for index, row in enumerate(rows):
        if filled[index] >= named and not any(re.fullmatch(r"[\d.,]+", cell) for cell in row):
            return index
    return 0


def _named(cells: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    names = {
        str(index): " ".join(name.removeprefix("'").split())
        for index, name in enumerate(header)
        if name.strip()
    }
    if not names:
        raise InputError("the table has no header")
    if repeated := [name for name, n in Counter(names.values()).items() if n > 1]:
        raise InputError(f"more than one column is named {some(repeated)}")
    return cells.select(list(names)).rename(names)


def _sheet_as_csv(content: bytes) -> str:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(b"PK"):
            unpacked = sum(f.file_size for f in zipfile.ZipFile(io.BytesIO(content)).infolist())
            if unpacked > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"not a readable spreadsheet ({error})") from error
    tables = [sheet for sheet in sheets if sheet.height > 1]
    if len(tables) > 1:
        names = some(sheet.name for sheet in tables)
        raise InputError(f"several sheets hold data ({names}): save the one to use by itself")
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for sheet in tables:
        writer.writerows(map(_cell_text, row) for row in sheet.to_python(skip_empty_area=False))
    return unicodedata.normalize("NFC", out.getvalue())


def _json_lines(text: str) -> pl.DataFrame:
    rows = [_flat(record) for record in read_records(io.BytesIO(text.encode()), "")]
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        raise InputError("the records have no fields")
    return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String))


def _flat(record: Record, prefix: str = "") -> dict[str, str]:
    """`{"scores": {"a": 1}}` becomes the column `scores.a`."""
    cells: dict[str, str] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = _cell_text(value)
    return cells


def _cell_text(value: Any) -> str:
    if isinstance(value, list):
        return to_json(value).decode()
    if isinstance(value, float) and value.is_integer():  # spreadsheets hold 7 as 7.0
        return str(int(value))
    return "" if value is None else str(value)
