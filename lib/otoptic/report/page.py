"""The HTML report: one page that needs no other file, no script and no network."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from otoptic import __version__
from otoptic.errors import OnError, Source, raise_error
from otoptic.figures import figure_bytes
from otoptic.files import write_bytes
from otoptic.report import exhibits
from otoptic.report.description import describe
from otoptic.report.examples import data_uri, embedded
from otoptic.report.exhibits import Exhibit, Plot
from otoptic.report.formats import grid_csv, to_csv_text
from otoptic.report.grids import accuracy
from otoptic.report.grids.cells import Grid
from otoptic.report.plots.lead import lead_part
from otoptic.report.prose import checklist
from otoptic.report.prose.methods import methods
from otoptic.report.prose.summary import summary, task_title
from otoptic.report.results import Result, section_title, sections_of, sets_of
from otoptic.report.templates import load_template

PIXELS_PER_INCH = 112
OPEN_ROWS = 30  # a longer table starts folded
Block = dict[str, Any]


@dataclass
class _Numbering:
    """Numbers the exhibits as they are laid out, and keeps each one as a file."""

    figure_formats: tuple[str, ...]
    files: dict[str, bytes] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def __call__(self, every: Iterable[Exhibit]) -> list[Block]:
        return [
            self._figure(each) if isinstance(each, Plot) else self._table(each)
            for each in every
            if isinstance(each, Plot) or each.rows
        ]

    def _next(self, kind: str, title: str) -> tuple[str, str]:
        """The label on the page, and the stem of the file's name."""
        self.counts[kind] += 1
        words = re.findall(r"[a-z0-9]+", title.partition("(")[0].lower())[:5]
        stem = "-".join([kind.lower(), f"{self.counts[kind]:02}", *words])
        return f"{kind} {self.counts[kind]}", stem[:80]

    def _figure(self, plot: Plot) -> Block:
        label, stem = self._next("Figure", plot.title)
        with plot.draw() as figure:
            for name in self.figure_formats:
                self.files[f"{stem}.{name}"] = figure_bytes(figure, name)
            width = round(figure.get_figwidth() * PIXELS_PER_INCH)
        uri = data_uri(self.files[f"{stem}.svg"], "image/svg+xml")
        return {"label": label, "plot": plot, "width": width, "file": f"{stem}.svg", "uri": uri}

    def _table(self, grid: Grid) -> Block:
        label, stem = self._next("Table", grid.title)
        content = self.files[f"{stem}.csv"] = codecs.BOM_UTF8 + grid_csv(grid)  # Excel needs it
        folded = grid.minor or len(grid.rows) > OPEN_ROWS
        uri = data_uri(content, "text/csv")
        return {"label": label, "grid": grid, "folded": folded, "file": f"{stem}.csv", "uri": uri}


def _galleries(result: Result, on_error: OnError) -> list[Block]:
    return [each | {"pictures": embedded(each, on_error)} for each in result.get("pictures", ())]


def _same_cases(a: Result, b: Result) -> bool:
    return all(a.get(table) == b.get(table) for table in ("cohort", "characteristics", "left_out"))


def _section(sections: list[Result], index: int, number: _Numbering, on_error: OnError) -> Block:
    section = sections[index]
    twin = next(at for at, other in enumerate(sections) if _same_cases(section, other))
    in_lead = lead_part(section).cohort if index == 0 else None
    return {
        "title": section_title(section),
        "remarks": section.get("remarks", ()) if len(sections) > 1 else (),
        "summary": summary(section) if index else "",
        "cases_of": twin + 1 if twin < index else None,
        "cases": number(
            [*(exhibits.cases(section) if twin == index else ()), *exhibits.design(section)]
        ),
        "sets": [
            {
                "name": part.name,
                "summary": part.summary,
                "blocks": number(exhibits.results(part, part.cohort is in_lead)),
            }
            for part in sets_of(section)
        ],
        "between_sets": number(accuracy.set_grids(section)),
        "galleries": _galleries(section, on_error),
        "notes": section["notes"],
    }


def _html(result: Result, number: _Numbering, on_error: OnError) -> str:
    sections = sections_of(result)
    opening: list[Exhibit] = [exhibits.lead(sections[0])]
    if len(sections) > 1:
        opening.append(accuracy.summary_grid(result))
    return load_template("page.html").render(
        title=result.get("title") or task_title(sections[0]),
        merged=len(sections) > 1,
        remarks=result.get("remarks", ()),
        summary=summary(sections[0]),
        opening=number(opening),
        sections=[_section(sections, at, number, on_error) for at in range(len(sections))],
        galleries=_galleries(result, on_error) if "sections" in result else (),
        methods=methods(sections),
        coverage=checklist.coverage(result, sections),
        for_authors=checklist.FOR_AUTHORS,
        version=__version__,
    )


def write_report(
    result: Result, path: Source, on_error: OnError = raise_error, export: Source | None = None
) -> Path:
    """Write the HTML report of a result, and return its absolute path.

    Args:
        result: What `otoptic.stats.compare`, `merge_results` or `read_result` returned.
        path: The page to write.
        on_error: Receives the error of a picture that cannot be read, which is then left out.
        export: A folder for each figure as SVG and PDF, each table as CSV, and `all-results.csv`.

    Example:
        >>> write_report(compare("runs/quick"), "report.html", export="for-the-journal")
    """
    result = describe(result)
    number = _Numbering(("svg", "pdf") if export else ("svg",))
    page = write_bytes(path, _html(result, number, on_error).encode(errors="replace"))
    if export:
        number.files["all-results.csv"] = to_csv_text(result).encode(errors="replace")
        for name, content in number.files.items():
            write_bytes(Path(export, name), content)
    return page
