"""From the cells of label columns to a task, its classes and each record's truth."""

import bisect
import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from otoptic.errors import InputError, UsageError, some
from otoptic.nets.specs import Task
from otoptic.records import Record
from otoptic.tables.classes import (
    MAX_CLASSES,
    band_names,
    distinct,
    find_class,
    impossible_numbers,
    positive_class,
    strays,
)
from otoptic.tables.names import TWO_FACED_NUMBER, all_named, only_one, value_key
from otoptic.tables.predictions import TRUTH
from otoptic.tables.vocabulary import LABEL_COLUMNS, is_unknown, yes_or_no

log = logging.getLogger(__name__)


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
        name = self._band(cell.strip()) if self.bands else " ".join(cell.split())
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
        is_a_sign = self.signs and cell == "-"
        if is_unknown(cell) and not is_a_sign and value_key(cell) not in self.renames():
            advice = f"correct it, or leave it out with --where '{column}!={cell}'"
            raise InputError(f"'{cell}' in '{column}' is not a label; {advice}")
        return cell

    def _band(self, cell: str) -> str:
        if re.match(TWO_FACED_NUMBER, cell):
            raise InputError(f"'{cell}' could have a decimal or a thousands comma; use a point")
        try:
            number = float(cell.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"'{cell}' is not a number, so it is in no band")
        if number in impossible_numbers(self.columns[0]):
            advice = f"leave it out with --where '{self.columns[0]}!={cell}'"
            raise InputError(f"'{cell}' is a code for a gap, so it is in no band; {advice}")
        return band_names(self.bands)[bisect.bisect_right(self.bands, number)]


def label_column(names: Sequence[str]) -> str:
    """The one column with a usual name for a label."""
    if column := only_one(all_named(names, LABEL_COLUMNS), "label"):
        return column
    raise InputError(
        f"no column 'label' among {some(names, 20)}; --label names the column to learn"
    )


def find_classes(
    names: Sequence[str], labelling: Labelling, positive: str | None
) -> tuple[Task, tuple[str, ...]]:
    """The task and classes that records' class names make. Two are ordered negative, positive.

    A slip is no class, so `with_truth` names the records that have it.
    """
    slips = [] if labelling.bands else strays(Counter(names))
    wanted = labelling.renames()
    classes = distinct(name for name in names if name not in slips or value_key(name) in wanted)
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = distinct(names)
        raise InputError(
            f"a label needs 2 to {MAX_CLASSES} classes; this one has {len(found)}: {some(found)}"
        )
    if labelling.bands and not labelling.merge:
        classes.sort(key=band_names(labelling.bands).index)
        if len(classes) == 2:
            positive = positive or classes[1]
    if len(classes) > 2:
        if positive is not None:
            raise UsageError(f"--positive needs two classes, not {some(classes)}; see --merge")
        return "multiclass", tuple(classes)
    chosen = positive_class(classes, positive, scored_already=False)
    if positive is None:
        log.info("the positive class is '%s' (--positive changes it)", chosen)
    classes.remove(chosen)
    return "binary", (classes[0], chosen)


def with_truth(record: Record, labelling: Labelling, classes: Sequence[str]) -> Record:
    """The record with `truth`, or with `truth_<label>` for each of several labels."""
    if len(labelling.columns) > 1:
        findings = zip(classes, labelling.findings_of(record), strict=True)
        return record | {TRUTH + label: finding for label, finding in findings}
    name = labelling.class_of(record)
    if known := find_class(name, classes):
        return record | {"truth": known}
    advice = f"correct it, or leave it out with --where '{labelling.columns[0]}!={name}'"
    raise InputError(f"'{name}' is not one of the classes {some(classes)}; {advice}")
