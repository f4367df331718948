"""Tables made ready to read: rounded cells under plain headings, for any output format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Row = dict[str, Any]
MINUS, DASH, INFINITY = "\u2212", "\u2013", "\u221e"
NO_INTERVAL = "no interval: the method fails here"

_MOST_DIGITS = 6


class Cell(NamedTuple):
    text: str = ""
    detail: str = ""
    """What qualifies the text, such as its interval."""

    @property
    def inline(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Row], Cell | str | None]
    words: bool = False
    """Words align left, and numbers right."""


@dataclass(frozen=True)
class Grid:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    footnote: str = ""
    minor: bool = False
    """A detail, which a page may show folded."""

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def crowded(self) -> bool:
        """Whether a row has too many details to set them beside their cells."""
        return any(sum(bool(cell.detail) for cell in row) > 3 for row in self.rows)


def grid(title: str, rows: Iterable[Row], columns: Sequence[Column], footnote: str = "") -> Grid:
    """Fill a table, leaving out the columns that stay empty."""
    cells = [[_cell(column.cell(row)) for column in columns] for row in rows]
    used = [at for at in range(len(columns)) if any(line[at].text for line in cells)]
    filled = [[line[at] for at in used] for line in cells]
    return Grid(title, [columns[at] for at in used], filled, footnote)


def _cell(value: Cell | str | None) -> Cell:
    return value if isinstance(value, Cell) else Cell(value or "")


def fixed(value: float | None, digits: int = 3, scale: float = 1) -> str:
    if value is None:
        return ""
    return f"{round(value * scale, digits) + 0.0:.{digits}f}".replace("-", MINUS)


def span(ends: Sequence[float | None] | None, digits: int = 3, scale: float = 1) -> str:
    """An interval, with as many more digits as tell its ends apart. No true one has no width."""
    if not ends:
        return ""
    for shown in range(digits, _MOST_DIGITS + 1):
        low, high = (fixed(end, shown, scale) or INFINITY for end in ends)
        if low != high:
            return f"{low} to {high}" if MINUS in low else f"{low}{DASH}{high}"
    return NO_INTERVAL


def p_text(p: float | None) -> str:
    return "" if p is None else "<0.0001" if p < 1e-4 else f"{p:.4f}"


def words(heading: str, key: str) -> Column:
    return Column(heading, lambda row: str(row.get(key) or ""), words=True)


def count(heading: str, key: str) -> Column:
    return Column(heading, lambda row: "" if row.get(key) is None else f"{row[key]:,}")


def number(heading: str, key: str, digits: int = 3, scale: float = 1, ci: str = "") -> Column:
    """A number with the interval in field `ci`, and a dash where it could not be computed."""

    def cell(row: Row) -> Cell:
        text = fixed(row[key], digits, scale) or DASH if key in row else ""
        return Cell(text, span(row.get(ci), digits, scale) if ci else "")

    return Column(heading, cell)
