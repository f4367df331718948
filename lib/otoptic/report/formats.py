"""A result as text for a terminal, as Markdown and as CSV."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from rich.cells import cell_len

from otoptic.report import cohort_grids, result_grids
from otoptic.report.grids import Cell, Grid
from otoptic.report.results import Result, SetResult, section_title, sections_of, sets_of
from otoptic.tables import to_csv

TEXT_WIDTH = 110
_NOT_TABLES = ("shapes", "pictures", "notes", "remarks")


def _grids(part: SetResult) -> list[Grid]:
    return [
        *result_grids.statistics_grids(part),
        *result_grids.confusion_grids(part),
        *cohort_grids.combination_grids(part),
        *cohort_grids.correlation_grids(part),
    ]


def _blocks(
    result: Result,
    heading: Callable[[str], str],
    line: Callable[[str], str],
    table: Callable[[Grid], str],
) -> Iterator[str]:
    if "sections" in result:
        yield from map(line, filter(None, [result.get("title"), *result.get("remarks", ())]))
    for section in sections_of(result):
        if section.get("title") or "sections" in result:
            yield heading(section_title(section))
        yield from map(line, section.get("remarks", ()))
        for part in sets_of(section):
            yield heading(f"Set {part.name}: {part.summary}") if part.name else line(part.summary)
            yield from map(table, _grids(part))


def _inline(cell: Cell) -> str:
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text


def _printable(text: str) -> str:
    """Users' text may not move the cursor or break a row."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _aligned(grid: Grid, lines: Sequence[Sequence[str]]) -> list[str]:
    table = [[_printable(t) for t in line] for line in ([c.heading for c in grid.columns], *lines)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])

    def padded(text: str, width: int, left: bool) -> str:
        space = " " * (width - cell_len(text))
        return text + space if left else space + text

    left = [column.words for column in grid.columns]
    return ["  ".join(map(padded, line, widths, left)).rstrip() for line in table]


def _columns(grid: Grid, kept: Sequence[int]) -> Grid:
    rows = [[row[at] for at in kept] for row in grid.rows]
    return replace(grid, columns=[grid.columns[at] for at in kept], rows=rows)


def _fitted(grid: Grid, width: int) -> list[str]:
    """A wide table puts its intervals on a line of their own, and then its right half below."""
    halves = [half for row in grid.rows for half in zip(*row, strict=True) if any(half)]
    for cells in ([list(map(_inline, row)) for row in grid.rows], halves):
        if len((lines := _aligned(grid, cells))[1]) <= width:
            return lines
    names = range(len(list(takewhile(lambda column: column.words, grid.columns))))
    figures = range(len(names), len(grid.columns))
    # Nothing is gained if the names, which each half repeats, leave room for no figure.
    if (
        len(figures) < 2
        or sum(len(rule) + 2 for rule in lines[1].split()[: len(names) + 1]) > width
    ):
        return lines
    middle = (len(figures) + 1) // 2
    left, right = (_columns(grid, [*names, *part]) for part in (figures[:middle], figures[middle:]))
    return [*_fitted(left, width), "", *_fitted(right, width)]


def to_text(result: Result, width: int = TEXT_WIDTH) -> str:
    def table(grid: Grid) -> str:
        footnote = [grid.footnote] if grid.footnote else []
        return "\n".join([_printable(grid.title), *_fitted(grid, width), *footnote])

    blocks = _blocks(result, lambda text: f"== {_printable(text)} ==", _printable, table)
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", _printable(text))


def _markdown_table(grid: Grid) -> str:
    lines = [
        [_escaped(column.heading) for column in grid.columns],
        [":--" if column.words else "--:" for column in grid.columns],
        *([_escaped(_inline(cell)) for cell in row] for row in grid.rows),
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(
        filter(None, [f"**{_escaped(grid.title)}**", table, _escaped(grid.footnote)])
    )


def to_markdown(result: Result) -> str:
    blocks = _blocks(result, lambda text: f"## {_escaped(text)}", _escaped, _markdown_table)
    notes = [f"- {_escaped(note)}" for each in sections_of(result) for note in each["notes"]]
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)])) + "\n"


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    cells = {}
    for name, value in row.items():
        if "ci" in name.split("_") and name != "ci_method":
            cells[f"{name}_low"], cells[f"{name}_high"] = value or (None, None)
        else:
            cells[name] = value
    return cells


def to_csv_text(result: Result) -> str:
    """Every row of every table at full precision; the column `table` says which it is from."""
    rows = [
        ({"section": section_title(section)} if "sections" in result else {})
        | {"table": table}
        | _flat(row)
        for section in sections_of(result)
        for table, found in section.items()
        if isinstance(found, list) and table not in _NOT_TABLES
        for row in found
    ]
    return to_csv(rows).decode()
