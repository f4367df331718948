"""What a ROC plot shows: its panels, and the curves and words of each legend entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otoptic.figures import COLOURS
from otoptic.report.grids.cells import Cell, Row, fixed, span
from otoptic.report.plots.text import short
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


def _row_of(part: SetResult, table: str, shape: Row) -> Row:
    return next(
        r for r in part[table] if (r["name"], r["class"]) == (shape["name"], shape["class"])
    )


def _auc_text(part: SetResult, shape: Row) -> str:
    return _estimate_text(_row_of(part, "curves", shape))


def _estimate_text(found: Row) -> str:
    return Cell(fixed(found["auc"]), span(found["ci"])).inline


def _mean_points(part: SetResult) -> list[Entry]:
    """The mean sensitivity and specificity of each panel of yes/no readers."""
    entries = []
    for row in part["reader_means"]:
        if None not in (row.get("sensitivity"), row.get("specificity")):
            point = {"ring": (1 - row["specificity"], row["sensitivity"])}
            entries.append(
                Entry(f"mean of {short(row['name'])}", [point], COLOURS.index("#000000"))
            )
    return entries


def _entries(part: SetResult, shapes: Sequence[Row]) -> list[Entry]:
    """Many readers share one entry for each modality; everyone else has their own."""
    raters = {row["name"]: row for row in part["curves"]}
    readers = [s for s in shapes if raters[s["name"]]["role"] == "reader"]
    pooled = readers if len(readers) > MAX_NAMED_READERS else []
    names = [name for name in part.everyone if name not in {shape["name"] for shape in pooled}]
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
    return entries + _mean_points(part)


def _with_decision(part: SetResult, shape: Row, name: str, style: int) -> Entry:
    calls = _row_of(part, "operating_points", shape)
    ringed = {name: shape[name] for name in ("fpr", "tpr", "point")} | {
        "ring": (1 - calls["specificity"], calls["sensitivity"])
    }
    return Entry(f"{short(name, 24)}: {_auc_text(part, shape)}", [ringed], style)


def lead_panel(parts: Sequence[SetResult], first: SetResult) -> Panel:
    """The primary model alone: in each set, or with several classes, in each class of one set."""
    entries: list[Entry] = []
    for part in parts if first.binary else [first]:
        for shape in part["shapes"]:
            if shape["name"] == part.primary:
                name = (part.name or part.primary) if part.binary else shape["class"]
                style = len(entries) if part.binary else part.classes.index(shape["class"])
                entries.append(_with_decision(part, shape, name, style))
    return Panel("", entries)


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
