"""The tables that describe a study rather than its results: cases, splits, models and labels."""

from collections.abc import Iterator
from operator import methodcaller

from otoptic.errors import counted, some
from otoptic.report.grids.cells import (
    DASH,
    Cell,
    Column,
    Grid,
    Row,
    count,
    fixed,
    grid,
    number,
    words,
)
from otoptic.report.results import Result, SetResult

MAX_NAMES = 100  # of the cases left out for one reason


def _share(cases: int, total: int) -> Cell:
    return Cell(f"{cases:,}", f"{cases / total:.0%}")


def _characteristics(cohort: Row, rows: list[Row]) -> Iterator[tuple[tuple[str, str], Cell]]:
    """One set's column of the table: each cell under its variable and its level."""
    total = cohort["cases"]
    yield ("Cases", ""), Cell(f"{total:,}")
    if cohort.get("clusters"):
        yield ("Clusters", f"by {cohort['cluster_column']}"), Cell(f"{cohort['clusters']:,}")
    for name, cases in cohort["classes"].items():
        yield ("Class", name), _share(cases, total)
    for row in rows:
        variable = row["variable"][:1].upper() + row["variable"][1:]
        if "median" in row:
            quartiles = DASH.join(f"{each:.4g}" for each in row["quartiles"])
            yield (variable, "median (quartiles)"), Cell(f"{row['median']:.4g}", quartiles)
        else:
            yield (variable, row["level"]), _share(row["cases"], total)


def characteristics_grid(section: Result) -> Grid:
    """Class, sex, age and site, with a column for each set."""
    cohorts = [*section.get("development", ()), *section["cohort"]]
    variables: dict[str, dict[str, list[Cell]]] = {"Cases": {}, "Clusters": {}}
    for at, cohort in enumerate(cohorts):
        rows = [r for r in section.get("characteristics", ()) if r.get("set") == cohort.get("set")]
        for (variable, level), cell in _characteristics(cohort, rows):
            levels = variables.setdefault(variable, {})
            levels.setdefault(level, [Cell(DASH)] * len(cohorts))[at] = cell
    lines = [
        [Cell("" if number else variable), Cell(level), *cells]
        for variable, levels in variables.items()
        for number, (level, cells) in enumerate(levels.items())
    ]
    columns = [words("", ""), words("", ""), *(count(c.get("set") or "All", "") for c in cohorts)]
    footnote = "Counts are of cases, so a patient with two counts twice."
    return Grid("Characteristics of the cases", columns, lines, footnote)


def left_out_grid(section: Result) -> Grid:
    rows = [row for row in section.get("left_out", ()) if "names" in row]
    names = Column("Which", lambda row: some(row["names"], MAX_NAMES), words=True)
    columns = [words("Stage", "stage"), words("Reason", "reason"), count("Cases", "cases"), names]
    return grid("Cases left out", rows, columns)


def _splits(section: Result) -> list[Grid]:
    """One table for all the runs whose splits have the same sizes."""
    by_run: dict[str, dict[str, Row]] = {}
    for row in section["splits"]:
        groups = counted(row["groups"], "group") if row["groups"] else ""
        line = by_run.setdefault(row["name"], {}).setdefault(row["fold"], {"": Cell(row["fold"])})
        line[row["part"]] = Cell(f"{row['cases']:,}", groups)
    alike: dict[str, list[str]] = {}
    for name, folds in by_run.items():
        alike.setdefault(repr(folds), []).append(name)
    grids = []
    for names in alike.values():
        lines = list(by_run[names[0]].values())
        parts = dict.fromkeys(part for line in lines for part in line)
        columns = [Column(part or "Fold", methodcaller("get", part)) for part in parts]
        grids.append(grid(f"Cases in the splits of {', '.join(names)}", lines, columns))
    return grids


def _models(section: Result) -> Grid:
    columns = [
        *(words("Name", "name"), words("Recipe", "recipe"), words("Backbone", "backbone")),
        Column("Input", lambda row: " \u00d7 ".join(map(str, row["input_size"] or ()))),
        count("Parameters", "parameters"),
        Column("Multiply-adds, millions", lambda row: fixed(row["multiply_adds"], 1, 1e-6)),
        Column("File, MB", lambda row: fixed(row["file_mb"], 2)),
        *(count("Folds", "folds"), Column("Seed", lambda row: str(row["seed"]))),
    ]
    return grid("Models", section["models"], columns)


def design_grids(section: Result) -> list[Grid]:
    return [*_splits(section), _models(section)]


def combination_grids(part: SetResult) -> list[Grid]:
    columns = [words("Labels", "labels"), count("Cases", "cases"), number("%", "share", 1, 100)]
    return [grid("Label combinations", part["combinations"], columns)]


def correlation_grids(part: SetResult) -> list[Grid]:
    rows: dict[str, Row] = {}
    for row in part["correlations"]:
        rows.setdefault(row["a"], {"": row["a"]})[row["b"]] = row["r"]
    names = dict.fromkeys([*rows, *(row["b"] for row in part["correlations"])])
    columns = [words("", ""), *(number(name, name, 2) for name in names)]
    return [grid("Correlation of the labels, Pearson's r", rows.values(), columns)] if rows else []
