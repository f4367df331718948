"""Tables as users save them, and as we write them. Every cell is text until it is asked for."""

import logging
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from otoptic.errors import InputError, Source, reporting
from otoptic.files import write_bytes
from otoptic.records import Record, to_json
from otoptic.tables import formats
from otoptic.tables.names import find_name, require_name

log = logging.getLogger(__name__)

if sys.platform != "win32":  # importing polars makes a blocked read carry on after Ctrl-C
    signal.siginterrupt(signal.SIGINT, True)

MAX_BYTES = 2**30
MAX_ROWS = 10_000_000

_PIECE_BYTES = 2**16
_MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>"]
_FOOTER = re.compile(r"((grand )?totals?|sum|mean|average):?|```", re.IGNORECASE)
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class Table:
    source: str
    frame: pl.DataFrame  # trimmed text, null where a cell is empty or says NA
    rows: np.ndarray  # each row's number as a spreadsheet shows it, for messages

    def find(self, *usual: str) -> str | None:
        """The column with the earliest of these names, in any letter case or spacing."""
        return find_name(self.frame.columns, *usual, source=self.source)

    def require(self, *usual: str) -> str:
        return require_name(self.frame.columns, *usual, source=self.source)

    def filter(self, keep: np.ndarray) -> "Table":
        return Table(self.source, self.frame.filter(keep), self.rows[keep])

    def records(self) -> list[Record]:
        """One record for each row, without its empty cells."""
        rows = self.frame.iter_rows(named=True)
        return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64, NaN where it is empty. Decimal commas and `%` are understood."""
        cells = self.frame[column]
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            values = self._spelled_numbers(column)
        self._refuse(column, cells.is_not_null() & ~values.is_finite().fill_null(False))
        return values.to_numpy()

    def _spelled_numbers(self, column: str) -> pl.Series:
        cells = self.frame[column].str.normalize("NFKC").str.replace("\u2212", "-")
        comma, percent = cells.str.contains(",", literal=True), cells.str.ends_with("%")
        if cells.str.contains(".", literal=True).any():
            self._refuse(column, comma, "has a comma, but the column also has decimal points")
        if comma.any() and cells.filter(comma).str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all():
            self._refuse(column, comma, "could have a decimal or a thousands comma; use a point")
        digits = cells.str.strip_suffix("%").str.strip_chars().str.replace(",", ".", literal=True)
        values = digits.cast(pl.Float64, strict=False)
        if not percent.any():
            return values
        self._refuse(column, ~percent, "lacks the % that other cells of the column have")
        return values / 100

    def _refuse(self, column: str, wrong: pl.Series, cause: str = "is not a number") -> None:
        if wrong.any():
            first = wrong.arg_true()[0]
            where = f"row {self.rows[first]}, column '{column}'"
            raise InputError(f"{where}: '{self.frame[column][first]}' {cause}", self.source)


def read_table(source: Source) -> Table:
    """Read CSV, TSV, a spreadsheet or JSON Lines from a file, or from stdin for `-`."""
    name = "stdin" if source == "-" else str(source)
    with reporting(name), sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
        # In pieces, as one read of the limit would reserve all of it.
        pieces = islice(iter(lambda: file.read(_PIECE_BYTES), b""), MAX_BYTES // _PIECE_BYTES + 1)
        content = b"".join(pieces)
    return parse_table(content, name)


def parse_table(content: bytes, source: str) -> Table:
    """Read a table from its bytes. `source` names it in messages."""
    if len(content) > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES >> 30} GiB, the limit for a table", source)
    with reporting(source):
        cells, first_row = formats.parse(content, MAX_ROWS)
    text = pl.all().str.strip_chars().str.replace(f"^'({_FORMULA})", "$1")
    cells = cells.select(text).select(pl.when(~pl.all().is_in(_MISSING)).then(pl.all()).name.keep())
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    table = _without_footer(
        Table(source, cells, first_row + np.arange(cells.height)).filter(filled)
    )
    if table.frame.is_empty():
        raise InputError("the table has no rows below its header", source)
    return table


def _without_footer(table: Table) -> Table:
    """A spreadsheet's last rows often sum up the others."""
    end = table.frame.height
    while end and _FOOTER.fullmatch(first := next(filter(None, table.frame.row(end - 1)))):
        end -= 1
        log.warning("%s: row %d, '%s', is left out", table.source, table.rows[end], first)
    return Table(table.source, table.frame.head(end), table.rows[:end])


def to_csv(rows: Sequence[Mapping[str, Any]] | pl.DataFrame) -> bytes:
    """CSV in which no cell is a live formula: such text gets a `'`, which `read_table` removes."""
    frame = rows if isinstance(rows, pl.DataFrame) else _text_frame(rows)
    header = pl.DataFrame({name: [name] for name in frame.columns})
    cells = pl.concat([header, frame.cast(pl.String)])
    live = pl.all().str.contains(f"^{_FORMULA}") & ~pl.all().str.contains(_NUMBER)
    guarded = pl.when(live).then(pl.all().str.replace("^", "'")).otherwise(pl.all())
    return cells.select(guarded.name.keep()).write_csv(include_header=False).encode()


def write_csv(path: Source, rows: Sequence[Mapping[str, Any]] | pl.DataFrame) -> Path:
    return write_bytes(path, to_csv(rows))


def _text_frame(rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [_text(row.get(name)) for row in rows] for name in names}
    return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return to_json(value).decode().strip()
    return None if value is None or value != value else str(value)
