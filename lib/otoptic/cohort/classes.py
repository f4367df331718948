"""From the cells of label columns to a task, its classes and each record's truth."""

import bisect
import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from otoptic.errors import InputError, UsageError, some
from otoptic.files import natural_key
from otoptic.nets.specs import Task
from otoptic.records import Record
from otoptic.tables.names import name_key, value_key
from otoptic.tables.vocabulary import NO, YES, yes_or_no

log = logging.getLogger(__name__)

MAX_CLASSES = 100

_NEGATIVE = NO | {"normal", "healthy", "control", "none", "other", "rest"}
_UNKNOWN = {"", "unknown", "unk", "missing", "notknown", "notavailable", "n/a", "na", "nan", "tbd"}


@dataclass(frozen=True)
class Labelling:
    """Which fields are the labels, and how their values become classes."""

    columns: tuple[str, ...]  # several make the task multi-label
    merge: tuple[str, ...] = ()  # "NEW=old1,old2"; "NEW=*" takes what no other rule names
    bands: tuple[float, ...] = ()  # 18, 40 makes 0-17, 18-39 and 40+
    signs: bool = False  # the labels are + and -, so a dash does not stand for an empty cell

    def __post_init__(self) -> None:
        if any(low >= high for low, high in pairwise(self.bands)):
            raise UsageError(f"band edges must rise; got {some(self.bands)}")
        if len(self.columns) > 1 and (self.merge or self.bands):
            raise UsageError("merging and bands need a single label column")

    def renames(self) -> dict[str, str]:
        renames: dict[str, str] = {}
        for rule in self.merge:
            new, equals, old = rule.partition("=")
            if not (new and equals and old):
                raise UsageError(f"a merge is written NEW=old1,old2; got '{rule}'")
            renames |= {value_key(name): new.strip() for name in (new, *old.split(","))}
        return renames

    def class_of(self, record: Record) -> str:
        """The class of a record with one label, spelled as in the record unless it is renamed."""
        cell = str(self._cell(record, self.columns[0]))
        name = _band(cell, self.bands) if self.bands else " ".join(cell.split())
        renames = self.renames()
        return renames.get(value_key(name), renames.get("*", name))

    def findings_of(self, record: Record) -> list[int]:
        """0 or 1 for each label of a multi-label record."""
        answers = [yes_or_no(self._cell(record, column)) for column in self.columns]
        if None in answers:
            column = self.columns[answers.index(None)]
            raise InputError(f"'{column}' must be 0/1 or yes/no; got '{record[column]}'")
        return [int(bool(answer)) for answer in answers]

    def _cell(self, record: Record, column: str) -> object:
        cell = record.get(column)
        if cell in (None, ""):
            raise InputError(f"no value for '{column}'")
        unknown = name_key(str(cell)).strip("?\u2013\u2014") in _UNKNOWN
        if unknown and not (self.signs and cell == "-") and value_key(cell) not in self.renames():
            advice = f"correct it, or leave it out with --where '{column}!={cell}'"
            raise InputError(f"'{cell}' in '{column}' is not a label; {advice}")
        return cell


def band_names(edges: Sequence[float]) -> list[str]:
    whole = all(float(edge).is_integer() and edge > 0 for edge in edges)
    if whole:
        closed = [f"{low:g}-{high - 1:g}" for low, high in pairwise([0, *edges])]
    else:
        closed = [f"<{edges[0]:g}", *(f"{low:g}-{high:g}" for low, high in pairwise(edges))]
    return [*closed, f"{edges[-1]:g}+"]


def _band(cell: str, edges: Sequence[float]) -> str:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"'{cell}' is not a number, so it is in no band")
    return band_names(edges)[bisect.bisect_right(edges, number)]


def find_classes(names: Sequence[str], positive: str | None) -> tuple[Task, tuple[str, ...]]:
    """The task and classes that these class names make. Two are ordered negative, positive."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        spellings.setdefault(value_key(name), name)
    classes = sorted(spellings.values(), key=lambda name: natural_key(value_key(name)))
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = f"{len(classes)}: {some(classes)}"
        raise InputError(f"a label needs 2 to {MAX_CLASSES} classes; this one has {found}")
    if len(classes) > 2:
        if positive is not None:
            raise UsageError(f"--positive needs two classes, not {some(classes)}; see --merge")
        return "multiclass", tuple(classes)
    if positive is None:
        classes.sort(key=lambda name: (value_key(name) in YES) - (value_key(name) in _NEGATIVE))
        log.info("the positive class is '%s' (--positive changes it)", classes[1])
    elif value_key(positive) in spellings:
        classes.sort(key=lambda name: value_key(name) == value_key(positive))
    else:
        raise UsageError(f"--positive must be one of {some(classes)}; got '{positive}'")
    return "binary", tuple(classes)


def with_truth(record: Record, labelling: Labelling, classes: Sequence[str]) -> Record:
    """The record with `truth`, or with `truth_<label>` for each of several labels."""
    if len(labelling.columns) > 1:
        findings = zip(classes, labelling.findings_of(record), strict=True)
        return record | {f"truth_{label}": finding for label, finding in findings}
    name = labelling.class_of(record)
    for known in classes:
        if value_key(known) == value_key(name):
            return record | {"truth": known}
    raise InputError(f"'{name}' is not one of the classes {some(classes)}")
