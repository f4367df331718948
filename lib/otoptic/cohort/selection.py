"""Which of the given inputs enter a cohort, and why the others do not."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from otoptic.cohort.exclusions import excluded_cases
from otoptic.cohort.sources import (
    Filed,
    each_input,
    field_names,
    origin_of,
    with_fields_spelled,
    with_folder_labels,
)
from otoptic.errors import InputError, OnError, UsageError, counted, some
from otoptic.files import IMAGE_SUFFIXES, REGION_SUFFIXES
from otoptic.records import Record, case_of
from otoptic.tables.inputs import Inputs
from otoptic.tables.joining import attach
from otoptic.tables.names import require_name, value_key
from otoptic.tables.vocabulary import EXCLUDED, SUSPECT, TRAIN, VALIDATION, set_of

log = logging.getLogger(__name__)

MAX_RECORDS = 500_000
FILTERED, UNREADABLE = "filtered", "unreadable"


@dataclass(frozen=True)
class Entry:
    """An input, the name of its external set if it is in one, and why it cannot be read."""

    record: Record
    external: str = ""
    error: InputError | None = None


@dataclass(frozen=True)
class LeftOut:
    case: str
    status: str  # FILTERED, EXCLUDED or UNREADABLE
    reason: str


@dataclass
class Selection:
    """The inputs that are still in, and those that have been left out so far."""

    entries: list[Entry]
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def records(self) -> list[Record]:
        return [entry.record for entry in self.entries]

    def leave_out(self, status: str, reasons: Sequence[str | None]) -> None:
        """Drop each entry that has a reason, even an empty one."""
        pairs = list(zip(self.entries, reasons, strict=True))
        self.entries = [entry for entry, reason in pairs if reason is None]
        self.left_out += [
            LeftOut(entry.record["case"], status, reason)
            for entry, reason in pairs
            if reason is not None
        ]

    def exclude(self, listed: Any) -> None:
        """Drop the cases of a list, or of several files."""
        are_files = isinstance(listed, list | tuple) and all(isinstance(x, Path) for x in listed)
        reasons: dict[str, str] = {}
        for source in listed if are_files else [listed]:
            reasons = excluded_cases(self.records, source) | reasons
        log.info("%s excluded", counted(len(reasons), "case is", "cases are"))
        if hard := list(reasons.values()).count(SUSPECT):
            log.warning(
                "%s excluded only because a model doubted the label, which makes every"
                " figure too good; correct those that are wrong, and keep the rest",
                counted(hard, "case is", "cases are"),
            )
        self.leave_out(EXCLUDED, [reasons.get(record["case"]) for record in self.records])

    def keep(self, conditions: Sequence[str]) -> None:
        """Keep the records that meet all of: `COL=a,b`, `COL!=a`, or `COL!=` for any value."""
        names = field_names(self.records)
        for condition in conditions:
            name, equals, listed = condition.partition("=")
            if not equals:
                raise UsageError(f"a condition is written COL=a,b or COL!=a; got '{condition}'")
            column, wanted = require_name(names, name.removesuffix("!")), not name.endswith("!")
            values = set(map(value_key, listed.split(",")))
            cells = [value_key("" if r.get(column) is None else r[column]) for r in self.records]
            if absent := sorted(values - set(cells) - {""}):
                found = some(sorted(set(cells)))
                log.warning("'%s' is never %s; it is %s", column, some(absent), found)
            self.leave_out(
                FILTERED, [None if (c in values) == wanted else condition for c in cells]
            )
            log.info("%s keeps %d of %d records", condition, len(self.entries), len(cells))


def read_entries(
    inputs: Inputs,
    external: Sequence[str],
    labels_table: Any,
    label: Sequence[str],
    on_error: OnError,
) -> list[Entry]:
    """Each picture or ear of the data and its external sets, with the labels that it is given."""
    filed: list[Filed] = []
    sets: list[str] = []
    damaged: list[Entry] = []
    for name, data in [("", inputs), *_external_sets(external)]:

        def on_damaged(record: Record, error: InputError, name: str = name) -> None:
            damaged.append(Entry(record, name, error))

        filed += each_input(data, (*IMAGE_SUFFIXES, *REGION_SUFFIXES), on_error, on_damaged)
        sets += [name] * (len(filed) - len(sets))
    if len(filed) > MAX_RECORDS:
        raise InputError(f"more than {MAX_RECORDS:,} records, the limit for a run")
    if labels_table is not None and filed:
        labelled = attach([record for record, _ in filed], labels_table, label)
        filed = [(record, folders) for record, (_, folders) in zip(labelled, filed, strict=True)]
    records = with_fields_spelled(with_folder_labels(filed))
    return _with_own_cases([*map(Entry, records, sets), *damaged])


def _external_sets(entries: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each set's name and data. A set called `validation` is still only tested on."""
    stems = [Path(case_of(entry)).name for entry in entries]
    for entry, stem in zip(entries, stems, strict=True):
        name, data = "", entry
        if not Path(entry).exists():
            name, _, data = entry.rpartition("=")
        if not name and len(entries) == 1:
            name = "external"
        elif not name:
            name = stem if stems.count(stem) == 1 else case_of(data)
        if set_of(name) in (TRAIN, VALIDATION, EXCLUDED):
            name = f"external-{name}"
        yield name, data


def _with_own_cases(entries: Sequence[Entry]) -> list[Entry]:
    """An external table's `images/1.jpg` is not the training table's: it takes its set's name."""
    sets, origins = defaultdict(set), defaultdict(set)
    for entry in entries:
        sets[entry.record["case"]].add(entry.external)
        origins[entry.record["case"]].add(origin_of(entry.record))

    def renamed(entry: Entry) -> Entry:
        case = entry.record["case"]
        if entry.external and len(sets[case]) > 1 and len(origins[case]) > 1:
            return replace(entry, record=entry.record | {"case": f"{entry.external}/{case}"})
        return entry

    return list(map(renamed, entries))
