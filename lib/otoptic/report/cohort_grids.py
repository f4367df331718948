"""The tables that describe a study rather than its results: cases, splits, models and labels."""

from operator import methodcaller

from otoptic.report.grids import Cell, Column, Grid, Row, count, fixed, grid, number, words
from otoptic.report.results import Result, SetResult


def _cohort(section: Result) -> Grid:
    def cases_of(name: str) -> Column:
        def cell(row: Row) -> Cell:
            n = row["classes"][name]
            return Cell(f"{n:,}", f"{n / row['cases']:.0%}")

        return Column(name, cell)

    rows, settings = section["cohort"], section["settings"]
    columns = [words("Set", "set"), count("Cases", "cases"), count("Clusters", "clusters")]
    footnote = f"The positive class is {settings['classes'][0]}." * (settings["task"] == "binary")
    return grid("Cohort", rows, [*columns, *map(cases_of, rows[0]["classes"])], footnote)


def _splits(section: Result) -> list[Grid]:
    """One table for all the runs whose splits have the same sizes."""
    by_run: dict[str, dict[str, Row]] = {}
    for row in section["splits"]:
        groups = f"{row['groups']:,} groups" if row["groups"] else ""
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


def study_grids(section: Result) -> list[Grid]:
    return [each for each in (_cohort(section), *_splits(section), _models(section)) if each.rows]


def combination_grids(part: SetResult) -> list[Grid]:
    columns = [words("Labels", "labels"), count("Cases", "cases"), number("%", "share", 1, 100)]
    return [grid("Label combinations", rows, columns) for rows in [part["combinations"]] if rows]


def correlation_grids(part: SetResult) -> list[Grid]:
    rows: dict[str, Row] = {}
    for row in part["correlations"]:
        rows.setdefault(row["a"], {"": row["a"]})[row["b"]] = row["r"]
    names = dict.fromkeys([*rows, *(row["b"] for row in part["correlations"])])
    columns = [words("", ""), *(number(name, name, 2) for name in names)]
    return [grid("Correlation of the labels, Pearson's r", rows.values(), columns)] if rows else []
