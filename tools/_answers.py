"""How `predict` and `gradcam` print: records for a pipe, and a short table for a reader."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from otoptic.records import Record

from ._shell import emit, printable, write

Format = Annotated[
    Literal["table", "json"] | None,
    typer.Option("--format", help="By default a table on a terminal, and json in a pipe."),
]
Row = dict[str, str]  # cells by their headings

_UNLIKE = "unlike the training data"


def wants_table(output_format: str | None) -> bool:
    return output_format == "table" if output_format else sys.stdout.isatty()


def print_answers(records: Iterable[Record], row_of: Callable[[Record], Row], table: bool) -> None:
    """Print each record as it comes, or else a table of them all, however the work ends."""
    rows = []
    try:
        for record in records:
            if table:
                rows.append(row_of(record))
            else:
                emit(record)
    finally:
        if rows:
            write(_aligned(rows).encode())


def prediction_row(answer: Record, per_fold: bool) -> Row:
    row = _naming(answer)
    if per_fold:
        row |= {"model": _cell(answer.get("model")), "fold": _cell(answer["fold"])}
    row |= {"prediction": _decision(answer), "truth": _truth(answer)}
    return row | {f"p({name})": f"{score:.2f}" for name, score in answer["scores"].items()}


def heatmap_row(record: Record) -> Row:
    overlay = Path(record["overlay"])
    if overlay.is_relative_to(Path.cwd()):
        overlay = overlay.relative_to(Path.cwd())
    return _naming(record) | {
        "class": record["class"],
        "probability": f"{record['probability']:.2f}",
        "overlay": str(overlay),
        "caution": _UNLIKE if record.get("unfamiliar") else "",
    }


def _naming(record: Record) -> Row:
    """The case, and what tells its frames or its composites apart."""
    return {name: _cell(record.get(name)) for name in ("case", "frame", "bin")}


def _decision(answer: Record) -> str:
    if answer["prediction"] is None:
        return f"declined: {_UNLIKE}"
    decision = _cell(answer["prediction"])
    return f"{decision} ({_UNLIKE})" if answer.get("unfamiliar") else decision


def _truth(answer: Record) -> str:
    from otoptic.tables.predictions import TRUTH

    if all(TRUTH + name in answer for name in answer["scores"]):
        return _cell([name for name in answer["scores"] if answer[TRUTH + name] == 1])
    return _cell(answer.get("truth"))


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "" if value is None else str(value)


def _aligned(rows: Sequence[Row]) -> str:
    """The rows under their headings, without the columns that are empty."""
    from rich.cells import cell_len, set_cell_size

    columns = []
    for heading in rows[0]:
        cells = [printable(row[heading]) for row in rows]
        if any(cells):
            cells.insert(0, printable(heading))
            width = max(map(cell_len, cells))
            columns.append([set_cell_size(cell, width) for cell in cells])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))
