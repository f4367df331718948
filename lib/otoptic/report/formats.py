"""A result as text for a terminal, as Markdown and as CSV."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otoptic.report.description import describe
from otoptic.report.grids import accuracy, cohort, readers
from otoptic.report.grids.cells import Cell, Grid
from otoptic.report.grids.folds import fold_grids
from otoptic.report.grids.subgroups import subgroup_grids
from otoptic.report.results import Result, SetResult, section_title, sections_of, sets_of
from otoptic.tables import to_csv

TEXT_WIDTH = 110
_NOT_TABLES = ("shapes", "pictures", "notes", "remarks")
_UNLIMITED = 100_000  # columns of a console in which a table takes the width that it needs
_MORE = "--full adds calibration, likelihood ratios and the other tables."


def _grids(part: SetResult, full: bool) -> Iterator[Grid]:
    yield from accuracy.area_grids(part)
    yield from accuracy.decision_grids(part)
    yield from accuracy.declined_grids(part)
    yield from fold_grids(part)
    yield from readers.panel_grids(part)
    yield from subgroup_grids(part, part.everyone)
    if part.task != "multiclass":
        yield accuracy.count_grid(part)
    if full or part.task == "multiclass":
        yield from accuracy.matrix_grids(part)
    if full:
        yield accuracy.likelihood_grid(part)
        yield accuracy.probability_grid(part)
        yield accuracy.correctness_grid(part)
        yield from readers.agreement_grids(part)
        yield from cohort.combination_grids(part)
        yield from cohort.correlation_grids(part)


def _blocks(
    result: Result,
    heading: Callable[[str], str],
    line: Callable[[str], str],
    table: Callable[[Grid], str],
    full: bool,
) -> Iterator[str]:
    def tables(grids: Iterable[Grid]) -> Iterator[str]:
        return (table(each) for each in grids if each.rows and (full or not each.minor))

    if "sections" in result:
        yield from map(line, filter(None, [result.get("title"), *result.get("remarks", ())]))
    for section in sections_of(describe(result)):
        if section.get("title") or "sections" in result:
            yield heading(section_title(section))
        yield from map(line, section.get("remarks", ()))
        if full:
            yield from tables([cohort.left_out_grid(section), cohort.characteristics_grid(section)])
        for part in sets_of(section):
            yield heading(f"Set {part.name}: {part.summary}") if part.name else line(part.summary)
            yield from tables(_grids(part, full))
        yield from tables(accuracy.set_grids(section))


def _printable(text: str) -> str:
    """Users' text may not move the cursor or break a row."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _rich_table(grid: Grid, stacked: bool) -> Table:
    """With `stacked`, each interval goes under its figure."""

    def text(cell: Cell) -> Text:
        lines = filter(None, cell) if stacked else [cell.inline]
        return Text("\n".join(map(_printable, lines)))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in grid.columns:
        table.add_column(text(Cell(column.heading)), justify="left" if column.words else "right")
    for row in grid.rows:
        table.add_row(*map(text, row))
    return table


def _columns(grid: Grid, kept: Sequence[int]) -> Grid:
    rows = [[row[at] for at in kept] for row in grid.rows]
    return replace(grid, columns=[grid.columns[at] for at in kept], rows=rows)


def _fitted(grid: Grid, width: int, console: Console) -> list[Table]:
    """A wide table stacks its intervals, and then puts its right half below, to cut no figure."""
    for stacked in (False, True):
        table = _rich_table(grid, stacked)
        if console.measure(table).maximum <= width:
            return [table]
    names = range(len(list(takewhile(lambda column: column.words, grid.columns))))
    figures = range(len(names), len(grid.columns))
    narrowest = _rich_table(_columns(grid, [*names, *figures[:1]]), stacked=True)
    if len(figures) < 2 or console.measure(narrowest).maximum > width:
        return [table]
    middle = (len(figures) + 1) // 2
    left, right = (_columns(grid, [*names, *part]) for part in (figures[:middle], figures[middle:]))
    return [*_fitted(left, width, console), *_fitted(right, width, console)]


def to_text(result: Result, width: int = TEXT_WIDTH, full: bool = False) -> str:
    """A result's main tables as plain text.

    Args:
        result: What `otoptic.stats.compare` returned.
        width: The columns that a table may take before it is split.
        full: Give every table.

    Example:
        >>> print(to_text(compare("scores.csv"), width=80))
    """
    console = Console(width=_UNLIMITED, height=1, color_system=None, force_jupyter=False)

    def drawn(table: Table) -> str:
        with console.capture() as captured:
            console.print(table)
        return "\n".join(line.rstrip() for line in captured.get().splitlines())

    def table(grid: Grid) -> str:
        body = "\n\n".join(map(drawn, _fitted(grid, width, console)))
        return "\n".join([_printable(grid.title), body, *textwrap.wrap(grid.footnote, width)])

    blocks = _blocks(result, lambda text: f"== {_printable(text)} ==", _printable, table, full)
    return "\n\n".join([*blocks] if full else [*blocks, _MORE]) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", _printable(text))


def _markdown_table(grid: Grid) -> str:
    lines = [
        [_escaped(column.heading) for column in grid.columns],
        [":--" if column.words else "--:" for column in grid.columns],
        *([_escaped(cell.inline) for cell in row] for row in grid.rows),
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(
        filter(None, [f"**{_escaped(grid.title)}**", table, _escaped(grid.footnote)])
    )


def to_markdown(result: Result) -> str:
    """Every table of a result as Markdown, and its notes.

    Args:
        result: What `otoptic.stats.compare` returned.

    Example:
        >>> print(to_markdown(compare("scores.csv")))
    """
    blocks = _blocks(
        result, lambda text: f"## {_escaped(text)}", _escaped, _markdown_table, full=True
    )
    notes = [f"- {_escaped(note)}" for each in sections_of(result) for note in each["notes"]]
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)])) + "\n"


def grid_csv(grid: Grid) -> bytes:
    """A table as it is shown. Headings may repeat or be empty, so they go in as a first row."""
    lines = [grid.headings, *([cell.inline for cell in row] for row in grid.rows)]
    frame = pl.DataFrame(lines, orient="row").select(pl.all().replace("", None))
    return to_csv(frame).partition(b"\n")[2]


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    cells = {}
    for name, value in row.items():
        if "ci" in name.split("_") and name != "ci_method":
            cells[f"{name}_low"], cells[f"{name}_high"] = value or (None, None)
        else:
            cells[name] = value
    return cells


def to_csv_text(result: Result) -> str:
    """Every row of every table at full precision; the column `table` says which it is from.

    Args:
        result: What `otoptic.stats.compare` returned.

    Example:
        >>> Path("results.csv").write_text(to_csv_text(compare("scores.csv")))
    """
    rows = [
        ({"section": section_title(section)} if "sections" in result else {})
        | {"table": table}
        | _flat(row)
        for section in sections_of(describe(result))
        for table, found in section.items()
        if isinstance(found, list) and table not in _NOT_TABLES
        for row in found
    ]
    return to_csv(rows).decode()
