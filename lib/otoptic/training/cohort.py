"""A cohort: labelled records, all checked and grouped before any training starts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.errors import InputError, OnError, Source, reporting, some
from otoptic.names import PATIENT_COLUMNS, find_name, require_name, value_key
from otoptic.nets.specs import Task
from otoptic.parallel import submit_ahead
from otoptic.records import Record, case_of
from otoptic.training.classes import Labelling, find_classes, with_truth
from otoptic.training.confounders import warn_of_confounders
from otoptic.training.duplicates import THUMBNAIL_PX, Fingerprint, fingerprint
from otoptic.training.groups import find_groups
from otoptic.training.labels import attach_labels
from otoptic.training.preprocess import content_key, holds_region, read_picture
from otoptic.training.sources import (
    LABEL_COLUMNS,
    field_names,
    read_data,
    select,
    with_fields_spelled,
    with_folder_labels,
)

log = logging.getLogger(__name__)

MAX_RECORDS = 500_000

_EXTERNAL = "_external"


@dataclass(frozen=True)
class CohortOptions:
    label: tuple[str, ...] = ()  # by default the first of LABEL_COLUMNS
    labels_table: Source | None = None
    group: str | None = None  # by default the first of PATIENT_COLUMNS
    positive: str | None = None
    where: tuple[str, ...] = ()  # "COL=a,b" or "COL!=a"
    merge: tuple[str, ...] = ()
    bands: tuple[float, ...] = ()
    external: tuple[str, ...] = ()  # "[NAME=]DATA"


@dataclass(frozen=True)
class Cohort:
    records: list[Record]  # each with its `truth` and its `group`
    task: Task
    classes: tuple[str, ...]
    labelling: Labelling
    truth: np.ndarray  # (records, classes) of 0 and 1
    groups: np.ndarray  # records with one number share a fold
    known_groups: np.ndarray  # the same without the pictures that only look alike
    keys: list[str]  # of each record's content
    external: np.ndarray  # the name of a record's external set, or ""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.labelling.columns


def load_cohort(inputs: Sequence[Source | Record], options: CohortOptions) -> Cohort:
    """Read, label, check and group the data. One error lists every problem found."""
    problems: list[InputError] = []
    records = _records(inputs, options, problems.append)
    if not records:
        raise _all_of(problems or [InputError("no records are left to train on")])
    names = field_names(records)
    columns = tuple(require_name(names, column) for column in options.label)
    columns = columns or (require_name(names, *LABEL_COLUMNS),)
    group = require_name(names, options.group) if options.group else None
    group = group or find_name(names, *PATIENT_COLUMNS)
    labelling = Labelling(columns, options.merge, options.bands)

    keys, prints = _read_files(records, problems.append)
    task, classes, records = _labelled(records, labelling, options.positive, group, problems)
    if problems:
        raise _all_of(problems)
    external = np.array([record.pop(_EXTERNAL, "") for record in records], dtype=object)
    truth = _truth_matrix(records, task, classes)
    _check_agreement(records, keys, truth)
    groups = find_groups(records, group, keys, prints, truth)
    warn_of_confounders(records, truth, classes)
    _name_groups(records, groups.likely, group)
    return Cohort(
        records, task, classes, labelling, truth, groups.likely, groups.known, keys, external
    )


def _records(
    inputs: Sequence[Source | Record], options: CohortOptions, on_error: OnError
) -> list[Record]:
    records = read_data(inputs, on_error)
    for entry in options.external:
        name, _, data = ("", "", entry) if Path(entry).exists() else entry.rpartition("=")
        name = name or ("external" if len(options.external) == 1 else Path(case_of(data)).name)
        records += [record | {_EXTERNAL: name} for record in read_data([data], on_error)]
    if len(records) > MAX_RECORDS:
        raise InputError(f"more than {MAX_RECORDS:,} records, the limit for a run")
    if options.labels_table and records:
        records = attach_labels(records, options.labels_table)
    records = with_fields_spelled(with_folder_labels(records))
    return select(records, options.where) if records else []


def _read_files(
    records: Sequence[Record], on_error: OnError
) -> tuple[list[str], list[Fingerprint | None]]:
    def read(record: Record) -> tuple[str, Fingerprint | None]:
        if holds_region(record):
            return content_key(record), None
        picture = read_picture(record, THUMBNAIL_PX)
        return content_key(record), fingerprint(picture)

    read_files = []
    for record, future in submit_ahead(read, records):
        with reporting(record.get("image") or record["case"], on_error):
            read_files.append(future.result())
    return [key for key, _ in read_files], [each for _, each in read_files]


def _labelled(
    records: Sequence[Record],
    labelling: Labelling,
    positive: str | None,
    group: str | None,
    problems: list[InputError],
) -> tuple[Task, tuple[str, ...], list[Record]]:
    task: Task = "multilabel"
    classes = labelling.columns
    if len(classes) == 1:
        names = []
        for record in records:
            with reporting(record["case"], lambda _: None):  # with_truth names it below
                names += [] if _EXTERNAL in record else [labelling.class_of(record)]
        with reporting(classes[0], problems.append):
            task, classes = find_classes(names, positive)
        if len(classes) == 1:
            raise _all_of(problems)
        _warn_of_unused_merges(records, labelling)
    labelled = []
    for record in records:
        with reporting(record["case"], problems.append):
            labelled.append(with_truth(record, labelling, classes))
            if group and record.get(group) in (None, "") and _EXTERNAL not in record:
                raise InputError(f"no value for '{group}', so it could leak between folds")
    return task, classes, labelled


def _warn_of_unused_merges(records: Sequence[Record], labelling: Labelling) -> None:
    cells = {value_key(record.get(labelling.columns[0])) for record in records}
    expected = {"*", *map(value_key, labelling.renames().values())}
    if not labelling.bands and (absent := sorted(set(labelling.renames()) - cells - expected)):
        log.warning("--merge names values that no record has: %s", some(absent))


def _truth_matrix(records: Sequence[Record], task: Task, classes: Sequence[str]) -> np.ndarray:
    if task == "multilabel":
        return np.array([[r[f"truth_{name}"] for name in classes] for r in records], np.float32)
    return np.array([[r["truth"] == name for name in classes] for r in records], np.float32)


def _check_agreement(records: Sequence[Record], keys: Sequence[str], truth: np.ndarray) -> None:
    """A case gets one diagnosis. Copies of a picture should too, but public data often errs."""
    by_case, by_content = defaultdict(set), defaultdict(set)
    for record, key, row in zip(records, keys, map(bytes, truth), strict=True):
        by_case[record["case"]].add(row)
        by_content[key].add(row)
    if torn := [case for case, rows in by_case.items() if len(rows) > 1]:
        raise _all_of([InputError("one case has several different labels", case) for case in torn])
    pairs = zip(records, keys, strict=True)
    if copies := [record["case"] for record, key in pairs if len(by_content[key]) > 1]:
        log.warning("identical files have different labels: %s", some(copies))


def _name_groups(records: Sequence[Record], numbers: np.ndarray, column: str | None) -> None:
    """Name each group after its first member's patient, or else its case."""
    names: dict[int, str] = {}
    for record, number in zip(records, numbers.tolist(), strict=True):
        if "group" in record and column != "group":  # the user's own column of that name
            record["input_group"] = record["group"]
        record["group"] = names.setdefault(number, str(record.get(column or "", record["case"])))


def _all_of(problems: Sequence[InputError]) -> InputError:
    if len(problems) == 1:
        return problems[0]
    return InputError(
        "\n".join([*map(str, problems), f"{len(problems)} problems; nothing was trained"])
    )
