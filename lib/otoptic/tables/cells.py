"""Named columns of text, from a file's rows, from records, or from columns in memory."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from otoptic.errors import InputError
from otoptic.records import to_json
from otoptic.tables.header import Rows, column_names, header_index

Cells = tuple[pl.DataFrame, np.ndarray]
"""Columns of text, and the number of each of their rows."""


def cells_of_rows(rows: Rows, separator: str | None = None) -> Cells:
    """The cells below the header. With a `separator`, no row may be wider than the header."""
    if not rows:
        raise InputError("the table is empty")
    index = header_index(rows)
    header, body = rows[index][1], rows[index + 1 :]
    for number, cells in body:
        if separator and "".join(cells[len(header) :]).strip():
            cause = f"row {number} has more cells than the header: is a '{separator}' unquoted?"
            raise InputError(cause)
    columns = {
        name: [cells[at] if at < len(cells) else None for _, cells in body]
        for at, name in column_names(header).items()
    }
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return frame, np.array([number for number, _ in body], int)


def cells_of_records(records: Iterable[Mapping[str, Any]]) -> Cells:
    """A column for each field. A list or an object stays in one cell, as JSON."""
    rows = list(records)
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [cell_text(row.get(name)) or None for row in rows] for name in names}
    frame = pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))
    return frame, np.arange(frame.height) + 1


def cells_of_columns(columns: Any) -> Cells:
    """From a pandas or polars frame, or a dict of sequences."""
    if hasattr(columns, "reset_index"):  # pandas, which polars could only convert with pyarrow
        own_names = set(filter(None, columns.index.names)) - set(columns.columns)
        columns = columns.reset_index(drop=not own_names)
        column_names([str(name) for name in columns.columns])  # which refuses a repeated one
        columns = columns.astype(object).where(columns.notna(), None).rename(columns=str)
        columns = columns.to_dict("list")
    frame = pl.DataFrame(columns, strict=False).fill_nan(None)
    frame = frame.with_columns(map(_column_text, frame.get_columns()))
    return frame, np.arange(frame.height) + 1


def _column_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        return pl.Series(column.name, [cell_text(value) for value in column.to_list()], pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def cell_text(value: Any) -> str:
    """A value as the text of a cell, which is empty for None and NaN."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        return to_json(value).decode().strip()
    if isinstance(value, float) and value.is_integer():  # spreadsheets hold 7 as 7.0
        return str(int(value))
    if value is None or value != value:
        return ""
    return unicodedata.normalize("NFC", str(value))
