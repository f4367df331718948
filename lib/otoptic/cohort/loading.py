"""A cohort: labelled records, all checked and grouped before any training starts."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.cohort.classes import Labelling, find_classes, label_column, with_truth
from otoptic.cohort.confounders import warn_of_confounders
from otoptic.cohort.copies import THUMBNAIL_PX, Fingerprint, fingerprint
from otoptic.cohort.groups import find_groups, patient_key
from otoptic.cohort.pixels import content_key, holds_region, read_picture
from otoptic.cohort.sources import (
    field_names,
    origin_of,
    read_data,
    select,
    source_of,
    with_fields_spelled,
    with_folder_labels,
)
from otoptic.errors import InputError, OnError, reporting, some
from otoptic.nets.specs import Task
from otoptic.parallel import submit_ahead
from otoptic.records import Record, case_of
from otoptic.tables.inputs import Inputs, each_given
from otoptic.tables.joining import attach
from otoptic.tables.names import require_name, value_key
from otoptic.tables.vocabulary import EXCLUDED, TRAIN, VALIDATION, patient_column, set_of

log = logging.getLogger(__name__)

MAX_RECORDS = 500_000

_EXTERNAL = "_external"


@dataclass(frozen=True)
class CohortOptions:
    """Which records to train on, and their labels. Each field is an option of `train-cnn`.

    Attributes:
        label: The column to learn, or several. By default the recipe's, or the usual one.
        labels_table: A table to join to the records, as a file or in memory.
        group: The column whose rows share a fold. By default a patient column.
        positive: The positive one of two classes.
        where: Conditions that records must meet, as `COL=a,b` or `COL!=a`.
        merge: Classes to merge, as `NEW=a,b`.
        bands: The edges at which to cut a numeric label. By default the recipe's.
        external: Data that every fold is also tested on, as `NAME=DATA`.

    Example:
        CohortOptions(label="diagnosis", where="site!=B")
    """

    label: tuple[str, ...] = ()
    labels_table: Any = None
    group: str | None = None
    positive: str | None = None
    where: tuple[str, ...] = ()
    merge: tuple[str, ...] = ()
    bands: tuple[float, ...] = ()
    external: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("label", "where", "merge", "external"):
            object.__setattr__(self, name, tuple(each_given(getattr(self, name))))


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


def load_cohort(inputs: Inputs, options: CohortOptions | None = None) -> Cohort:
    """Read, label, check and group the data. One error lists every problem found.

    Args:
        inputs: Tables, folders or records: one, or any iterable of them.
        options: Which records to keep, and how to label them.

    Example:
        print(load_cohort("labels.csv").classes)
    """
    options = options or CohortOptions()
    problems: list[InputError] = []
    records = _records(inputs, options, problems.append)
    if not records:
        raise _all_of(problems or [InputError("no records are left to train on")])
    names = field_names(records)
    columns = tuple(require_name(names, column) for column in options.label)
    columns = columns or (label_column(names),)
    group = require_name(names, options.group) if options.group else None
    group = group or patient_column(names)
    signs = any(record.get(column) == "+" for record in records for column in columns)
    labelling = Labelling(columns, options.merge, options.bands, signs)

    keys, prints = _read_files(records, problems.append)
    task, classes, records = _labelled(records, labelling, options.positive, group, problems)
    if problems:
        raise _all_of(problems)
    external = np.array([record.pop(_EXTERNAL, "") for record in records], dtype=object)
    truth = _truth_matrix(records, task, classes)
    _check_cases(records, truth, group)
    _warn_of_torn_copies(records, keys, truth)
    groups = find_groups(records, group, keys, prints, truth, external)
    warn_of_confounders(records, truth, classes)
    _name_groups(records, groups.likely, group)
    return Cohort(
        records, task, classes, labelling, truth, groups.likely, groups.known, keys, external
    )


def _records(inputs: Inputs, options: CohortOptions, on_error: OnError) -> list[Record]:
    filed = read_data(inputs, on_error)
    for name, data in _external_sets(options.external):
        filed += [(r | {_EXTERNAL: name}, folders) for r, folders in read_data(data, on_error)]
    if len(filed) > MAX_RECORDS:
        raise InputError(f"more than {MAX_RECORDS:,} records, the limit for a run")
    if options.labels_table is not None and filed:
        labelled = attach([record for record, _ in filed], options.labels_table, options.label)
        filed = [(record, folders) for record, (_, folders) in zip(labelled, filed, strict=True)]
    records = with_fields_spelled(with_folder_labels(filed))
    records = select(records, options.where) if records else []
    if frames := [record["case"] for record in records if not record.get("image")]:
        raise InputError(
            f"no image in the records of {some(dict.fromkeys(frames))}: pipe videos and frames"
            " through oto-frames or oto-stitch first, and scans through ct-roi -o DIR"
        )
    return _with_own_cases(records)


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


def _with_own_cases(records: Sequence[Record]) -> list[Record]:
    """An external table's `images/1.jpg` is not the training table's: it takes its set's name."""
    sources = defaultdict(set)
    for record in records:
        sources[record["case"]].add((record.get(_EXTERNAL), origin_of(record)))
    shared = {
        case
        for case, pairs in sources.items()
        if all(len(set(values)) > 1 for values in zip(*pairs, strict=True))
    }
    return [
        r | {"case": f"{r[_EXTERNAL]}/{r['case']}"} if _EXTERNAL in r and r["case"] in shared else r
        for r in records
    ]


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
        with reporting(source_of(record), on_error):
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
            task, classes = find_classes(names, labelling, positive)
        if len(classes) == 1:
            raise _all_of(problems)
        _warn_of_unused_merges(records, labelling)
    labelled = []
    for record in records:
        with reporting(record["case"], problems.append):
            labelled.append(with_truth(record, labelling, classes))
            if group and not patient_key(record, group) and _EXTERNAL not in record:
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


def _check_cases(records: Sequence[Record], truth: np.ndarray, group: str | None) -> None:
    """A case is one patient's, and gets one diagnosis. `a.jpg` and `a.png` are one case."""
    cases, patient = defaultdict(list), patient_column([group or ""])
    for record, row in zip(records, map(bytes, truth), strict=True):
        cases[record["case"]].append((record["image"], row, patient_key(record, patient)))
    problems, twins = [], []
    for case, members in cases.items():
        images, labels, patients = map(set, zip(*members, strict=True))
        if len(labels) > 1 or len(patients - {None}) > 1:
            what = "labels" if len(labels) > 1 else "patients"
            cause = f"one case has several different {what}: {some(sorted(images))}"
            problems.append(InputError(cause, case))
        elif len(set(map(case_of, images))) < len(images):
            twins.append(case)
    if problems:
        raise _all_of(problems)
    if twins:
        log.warning("files that differ only in extension count as one case: %s", some(twins))


def _warn_of_torn_copies(records: Sequence[Record], keys: Sequence[str], truth: np.ndarray) -> None:
    """Not an error, because public data often labels two copies differently."""
    by_content = defaultdict(set)
    for key, row in zip(keys, map(bytes, truth), strict=True):
        by_content[key].add(row)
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
