"""A table whose every cell is text until it is asked for, and how we write one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from otoptic.errors import InputError, Source
from otoptic.files import write_bytes
from otoptic.records import Record
from otoptic.tables.cells import cells_of_records
from otoptic.tables.names import TWO_FACED_NUMBER, all_named, find_name, require_name
from otoptic.tables.vocabulary import NO_SIDE, side_of

FORMULA = r"'*[=+\-@\t\r]"  # how a cell starts that a spreadsheet would run

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SAMPLE_CELLS = 500


@dataclass(frozen=True, eq=False)
class Table:
    """A table as `read_table` gives it.

    Attributes:
        source: What messages call it.
        frame: Its cells as trimmed text, null where one is empty or says NA.
        rows: Each row's number as a spreadsheet shows it.

    Example:
        ages = table.numbers(table.require("age", "years"))
    """

    source: str
    frame: pl.DataFrame
    rows: np.ndarray

    @cached_property
    def samples(self) -> dict[str, list[str]]:
        """The first filled cells of each column that has any."""
        filled = [column for column in self.frame.get_columns() if column.count()]
        return {each.name: each.drop_nulls().head(_SAMPLE_CELLS).to_list() for each in filled}

    def find(self, *usual: str) -> str | None:
        """The column with the earliest of these names, in any letter case or spacing."""
        return find_name(self.frame.columns, *usual, source=self.source)

    def require(self, *usual: str) -> str:
        """Like `find`, but finding none is an error that lists the columns."""
        return require_name(self.frame.columns, *usual, source=self.source)

    def named(self, usual: Iterable[str]) -> list[str]:
        """All the columns with any of these names, except empty ones."""
        return all_named(self.samples, usual)

    def filter(self, keep: np.ndarray) -> "Table":
        return Table(self.source, self.frame.filter(keep), self.rows[keep])

    def records(self) -> list[Record]:
        """One record for each row, without its empty cells."""
        rows = self.frame.iter_rows(named=True)
        return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]

    def counts(self, column: str) -> dict[str, int]:
        """How many rows have each value of a column, the commonest first."""
        counted = self.frame.group_by(pl.col(column).alias("cell"), maintain_order=True).len()
        return dict(counted.drop_nulls().sort("len", descending=True, maintain_order=True).rows())

    def refuse(self, column: str, wrong: pl.Series | np.ndarray, cause: str) -> None:
        """If any cell is `wrong`, raise an error with the first one's row, column and value."""
        if wrong.any():
            first = pl.Series(wrong).arg_true()[0]
            cell = self.frame[column][first]
            shown = "an empty cell" if cell is None else f"'{cell}'"
            where = f"row {self.rows[first]}, column '{column}'"
            raise InputError(f"{where}: {shown} {cause}", self.source)

    def require_sides(self, column: str) -> None:
        """Refuse a column in which any cell, or an empty one, is not left, right or both."""
        cells = self.frame[column]
        unread = [cell for cell in cells.unique() if not side_of(cell)]
        self.refuse(column, cells.is_in(unread, nulls_equal=True), NO_SIDE)

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64, NaN where it is empty. Decimal commas and `%` are understood."""
        cells = self.frame[column]
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            values = self._spelled_numbers(column)
        unread = cells.is_not_null() & ~values.is_finite().fill_null(False)
        self.refuse(column, unread, "is not a number")
        return values.to_numpy()

    def _spelled_numbers(self, column: str) -> pl.Series:
        cells = self.frame[column].str.normalize("NFKC").str.replace("\u2212", "-")
        comma, percent = cells.str.contains(",", literal=True), cells.str.ends_with("%")
        if cells.str.contains(".", literal=True).any():
            self.refuse(column, comma, "has a comma, but the column also has decimal points")
        if comma.any() and cells.filter(comma).str.contains(TWO_FACED_NUMBER).all():
            self.refuse(column, comma, "could have a decimal or a thousands comma; use a point")
        digits = cells.str.strip_suffix("%").str.strip_chars().str.replace(",", ".", literal=True)
        values = digits.cast(pl.Float64, strict=False)
        if not percent.any():
            return values
        self.refuse(column, ~percent, "lacks the % that other cells of the column have")
        return values / 100


def to_csv(rows: Sequence[Mapping[str, Any]] | pl.DataFrame) -> bytes:
    """UTF-8 CSV in which no cell is a live formula: such text gets a `'`, which reading removes.

    Args:
        rows: Records, or a polars frame.

    Example:
        to_csv([{"case": "p01", "score": 0.5}])
    """
    frame = rows if isinstance(rows, pl.DataFrame) else cells_of_records(rows)[0]
    header = pl.DataFrame({name: [name] for name in frame.columns})
    cells = pl.concat([header, frame.cast(pl.String)])
    live = pl.all().str.contains(f"^{FORMULA}") & ~pl.all().str.contains(_NUMBER)
    guarded = pl.when(live).then(pl.all().str.replace("^", "'")).otherwise(pl.all())
    return cells.select(guarded.name.keep()).write_csv(include_header=False).encode()


def write_csv(path: Source, rows: Sequence[Mapping[str, Any]] | pl.DataFrame) -> Path:
    """Write `to_csv(rows)` whole, and return the file's absolute path.

    Args:
        path: The file to write.
        rows: Records, or a polars frame.

    Example:
        write_csv("labels.csv", [{"image": "a.jpg", "label": "normal"}])
    """
    return write_bytes(path, to_csv(rows))
