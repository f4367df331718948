"""What a ROC plot shows: its panels, and the curves and words of each legend entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otoptic.figures import COLOURS
from otoptic.report.grids import Row, fixed, span
from otoptic.report.plot_text import short
from otoptic.report.results import SetResult

MAX_NAMED_READERS = 4


@dataclass(frozen=True)
class Entry:
    """One line of a legend, and the shapes drawn in its style."""

    label: str
    shapes: Sequence[Row]
    style: int


@dataclass(frozen=True)
class Panel:
    title: str
    entries: Sequence[Entry]

    @property
    def longest_label(self) -> int:
        return max((len(entry.label) for entry in self.entries), default=0)


def _auc_text(part: SetResult, shape: Row) -> str:
    """The AUC of what is drawn: the folds' mean where the curve is their mean."""

    def row(table: str) -> Row:
        same = (
            r for r in part[table] if (r["name"], r["class"]) == (shape["name"], shape["class"])
        )
        return next(r for r in same if r.get("metric", "auc") == "auc")

    return _estimate_text(row("folds" if shape.get("draw_mean") else "curves"))


def _estimate_text(found: Row) -> str:
    interval = f" ({span(found['ci'], 2)})" if found["ci"] else ""
    return fixed(found.get("auc", found.get("mean")), 2) + interval


def _entries(part: SetResult, shapes: Sequence[Row]) -> list[Entry]:
    """Many readers share one entry for each modality; everyone else has their own."""
    raters = {row["name"]: row for row in part["curves"]}
    readers = [s for s in shapes if raters[s["name"]]["role"] == "reader"]
    pooled = readers if len(readers) > MAX_NAMED_READERS else []
    # Readers come last, so that a model has one colour whichever readers a set has.
    rows = sorted(part.result["curves"], key=lambda row: row["role"] == "reader")
    everyone = list(dict.fromkeys(row["name"] for row in rows))
    names = [name for name in everyone if name not in {shape["name"] for shape in pooled}]
    entries = [
        Entry(f"{short(s['name'])}: {_auc_text(part, s)}", [s], names.index(s["name"]))
        for s in shapes
        if s["name"] in names
    ]
    panels: dict[str, list[Row]] = {}
    for shape in pooled:
        panels.setdefault(raters[shape["name"]].get("modality") or "readers", []).append(shape)
    means = {row["name"]: f": {_estimate_text(row)}" for row in part["reader_means"] if part.binary}
    for name, group in panels.items():
        style = len(COLOURS) - 1 if len(panels) == 1 and entries else len(entries)
        label = f"{short(name)}, n = {len(group)}{means.get(name, '')}"
        entries.append(Entry(label, group, style))
    return entries


def panels_of(part: SetResult) -> Iterator[Panel]:
    shapes, names = part["shapes"], {row["name"] for row in part["curves"]}
    context = [short(part.name)] if part.name else []
    if part.binary:
        yield Panel(", ".join(context), _entries(part, shapes))
    elif len(names) == 1:
        entries = [
            Entry(f"{short(s['class'])}: {_auc_text(part, s)}", [s], part.classes.index(s["class"]))
            for s in shapes
        ]
        yield Panel(", ".join([*map(short, names), *context]), entries)
    else:
        for name in part.classes:
            of_class = [shape for shape in shapes if shape["class"] == name]
            yield Panel(", ".join([short(name), *context]), _entries(part, of_class))
