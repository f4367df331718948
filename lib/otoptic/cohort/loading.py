"""A cohort: labelled records, all checked and grouped before any training starts."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.cohort.classes import Labelling, find_classes, label_column, with_truth
from otoptic.cohort.confounders import find_confounders, site_columns
from otoptic.cohort.copies.fingerprints import DECODED_PX, Fingerprint, fingerprint, thumbnail
from otoptic.cohort.copies.links import Link, find_links
from otoptic.cohort.groups import (
    connected,
    equal_pairs,
    find_groups,
    group_column,
    grouping_fields,
    patient_key,
    with_site,
)
from otoptic.cohort.pixels import content_key, holds_region, read_picture
from otoptic.cohort.problems import one_error, summary
from otoptic.cohort.selection import UNREADABLE, Entry, LeftOut, Selection, read_entries
from otoptic.cohort.sources import field_names, origin_of, source_of
from otoptic.cohort.traces import traces_of
from otoptic.errors import InputError, counted, reporting, some
from otoptic.files import natural_key
from otoptic.nets.specs import Task
from otoptic.parallel import submit_ahead
from otoptic.records import Record, case_of
from otoptic.tables.inputs import Inputs, each_given
from otoptic.tables.names import require_name, value_key
from otoptic.tables.predictions import TRUTH
from otoptic.tables.vocabulary import patient_column

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CohortOptions:
    """Which records to train on, and their labels. Each field is an option of `train-cnn`.

    Attributes:
        label: The column to learn, or several. By default the recipe's, or the usual one.
        labels_table: A table to join to the records, as a file or in memory.
        group: The column whose rows share a fold. By default a patient column. `SITE,PATIENT`
            says that each site or external set numbers its own patients.
        positive: The positive one of two classes.
        where: Conditions that records must meet, as `COL=a,b` or `COL!=a`.
        merge: Classes to merge, as `NEW=a,b`.
        bands: The edges at which to cut a numeric label. By default the recipe's.
        external: Data that every fold is also tested on, as `NAME=DATA`.
        exclude: The cases to leave out: a file, or a list of names or of findings.
        skip_unreadable: Go on without the files that cannot be read.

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
    exclude: Any = None
    skip_unreadable: bool = False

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
    keys: list[str]  # of each record's content
    external: np.ndarray  # the name of a record's external set, or ""
    group_column: str | None = None
    copies: Sequence[Link] = ()
    traces: Sequence[tuple[str, ...]] = ()  # by which a model will know each record again
    left_out: Sequence[LeftOut] = ()
    group_is_chosen: bool = False  # by the user, who has then said what an id means

    @property
    def labels(self) -> tuple[str, ...]:
        return self.labelling.columns

    @cached_property
    def patients(self) -> list[str | None]:
        """Each record's id in the column that it is grouped by."""
        return [patient_key(record, self.group_column) for record in self.records]


@dataclass(frozen=True)
class _Content:
    key: str
    print: Fingerprint | None = None
    traces: tuple[str, ...] = ()


def load_cohort(
    inputs: Inputs, options: CohortOptions | None = None, *, dry_run: bool = False
) -> Cohort:
    """Read, label, check and group the data. One error lists every problem found.

    Args:
        inputs: Tables, folders or records: one, or any iterable of them.
        options: Which records to keep, and how to label them.
        dry_run: Decode no picture, and take videos and scans in place of what is made from them.

    Example:
        print(load_cohort("labels.csv").classes)
    """
    options = options or CohortOptions()
    problems: list[InputError] = []
    selection = _select(inputs, options, problems, dry_run)
    names = field_names(selection.records)
    columns = tuple(require_name(names, name) for name in options.label) or (label_column(names),)
    group = group_column(names, options.group, bool(options.external))
    selection.entries = [
        replace(entry, record=with_site(entry.record, group, entry.external))
        for entry in selection.entries
    ]
    signs = any(record.get(column) == "+" for record in selection.records for column in columns)
    labelling = Labelling(columns, options.merge, options.bands, signs)

    read = _stand_in if dry_run else partial(_content, group)
    contents = _read_files(selection, read, options.skip_unreadable, problems)
    task, classes, records = _labelled(
        selection.entries, labelling, options.positive, group, problems
    )
    if problems:
        raise one_error(problems)
    keys, truth = [each.key for each in contents], _truth_matrix(records, task, classes)
    external = np.array([entry.external for entry in selection.entries], dtype=object)
    _check_cases(records, truth, group)
    _warn_of_torn_copies(records, keys, truth)

    named = find_groups(records, group, keys, external)
    patients = [patient_key(record, group) for record in records]
    copies = find_links(keys, [each.print for each in contents], patients)
    groups = _with_copies(named, copies)
    _name_groups(records, groups, group)
    for confounder in find_confounders(site_columns(records), truth, classes, groups):
        advice = "test on one left out with --split-by"
        log.warning("%s, so a network may learn it instead of the disease; %s", confounder, advice)
    return Cohort(
        records=records,
        task=task,
        classes=classes,
        labelling=labelling,
        truth=truth,
        groups=groups,
        keys=keys,
        external=external,
        group_column=group,
        copies=copies,
        traces=[each.traces for each in contents],
        left_out=selection.left_out,
        group_is_chosen=bool(options.group),
    )


def _select(
    inputs: Inputs, options: CohortOptions, problems: list[InputError], dry_run: bool
) -> Selection:
    selection = Selection(
        read_entries(inputs, options.external, options.labels_table, options.label, problems.append)
    )
    if selection.entries and options.exclude is not None:
        selection.exclude(options.exclude)
    damaged = [entry for entry in selection.entries if entry.error]
    selection.entries = [entry for entry in selection.entries if not entry.error]
    if selection.entries:
        selection.keep(options.where)
    if not selection.entries:
        problems += [entry.error for entry in damaged if entry.error]
        raise one_error(problems or [InputError("no records are left to train on")])
    selection.entries += damaged  # which have no labels to be judged by
    if dry_run:
        selection.entries = list(map(_as_ear, selection.entries))
    elif frames := [record["case"] for record in selection.records if not record.get("image")]:
        raise InputError(
            f"no image in the records of {some(dict.fromkeys(frames))}: pipe videos and frames"
            " through oto-frames or oto-stitch first, and scans through ct-roi -o DIR"
        )
    return selection


def _as_ear(entry: Entry) -> Entry:
    """A scan's row for one side, under the case that `ct-roi` will give that ear."""
    record = entry.record
    if record.get("image") or not (record.get("scan") and record.get("side")):
        return entry
    case = record["case"].removesuffix(f":{record['side']}")
    return replace(entry, record=record | {"case": f"{case}:{record['side']}"})


def _content(group: str | None, record: Record) -> _Content:
    if holds_region(record):
        return _Content(content_key(record), None, traces_of(record, group, None))
    print_ = fingerprint(thumbnail(read_picture(record, DECODED_PX)))
    return _Content(content_key(record), print_, traces_of(record, group, print_.texture))


def _stand_in(record: Record) -> _Content:
    Path(record.get("image") or origin_of(record)).stat()
    return _Content(record["case"])


def _read_files(
    selection: Selection, read: Callable[[Record], _Content], skip: bool, problems: list[InputError]
) -> list[_Content]:
    """The contents of the readable inputs. The others are left out, or else are `problems`."""

    def read_entry(entry: Entry) -> _Content:
        if entry.error:
            raise entry.error
        return read(entry.record)

    contents, errors, reasons = [], [], []
    for entry, future in submit_ahead(read_entry, selection.entries):
        failure: list[InputError] = []
        with reporting(source_of(entry.record), failure.append):
            contents.append(future.result())
        errors += failure
        reasons.append(failure[0].cause.partition(" (")[0] if failure else None)
    if errors and not contents:
        raise one_error([*problems, *errors])
    if skip and errors:
        log.warning("%s", "\n".join(f"left out: {line}" for line in summary(errors, skipped=True)))
    else:
        problems += errors
    selection.leave_out(UNREADABLE, reasons)
    return contents


def _labelled(
    entries: Sequence[Entry],
    labelling: Labelling,
    positive: str | None,
    group: str | None,
    problems: list[InputError],
) -> tuple[Task, tuple[str, ...], list[Record]]:
    task: Task = "multilabel"
    classes = labelling.columns
    if len(classes) == 1:
        names = []
        for record in (entry.record for entry in entries if not entry.external):
            with reporting(record["case"], lambda _: None):  # with_truth names it below
                names.append(labelling.class_of(record))
        with reporting(classes[0], problems.append):
            task, classes = find_classes(names, labelling, positive)
        if len(classes) == 1:
            raise one_error(problems)
        _warn_of_unused_merges([entry.record for entry in entries], labelling)
    labelled = []
    needed = grouping_fields(group, [entry.record for entry in entries if not entry.external])
    for entry in entries:
        with reporting(entry.record["case"], problems.append):
            labelled.append(with_truth(entry.record, labelling, classes))
            for name in () if entry.external else needed:
                if not patient_key(entry.record, name):
                    raise InputError(f"no value for '{name}', so it could leak between folds")
    return task, classes, labelled


def _warn_of_unused_merges(records: Sequence[Record], labelling: Labelling) -> None:
    cells = {value_key(record.get(labelling.columns[0])) for record in records}
    expected = {"*", *map(value_key, labelling.renames().values())}
    if not labelling.bands and (absent := sorted(set(labelling.renames()) - cells - expected)):
        log.warning("--merge names values that no record has: %s", some(absent))


def _truth_matrix(records: Sequence[Record], task: Task, classes: Sequence[str]) -> np.ndarray:
    if task == "multilabel":
        return np.array([[r[TRUTH + name] for name in classes] for r in records], np.float32)
    return np.array([[r["truth"] == name for name in classes] for r in records], np.float32)


def _check_cases(records: Sequence[Record], truth: np.ndarray, group: str | None) -> None:
    """A case is one patient's, and gets one diagnosis. `a.jpg` and `a.png` are one case."""
    cases, patient = defaultdict(list), patient_column([group or ""])
    for record, row in zip(records, map(bytes, truth), strict=True):
        cases[record["case"]].append((source_of(record), row, patient_key(record, patient)))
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
        raise one_error(problems)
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


def _with_copies(named: np.ndarray, copies: Sequence[Link]) -> np.ndarray:
    pairs = [*equal_pairs(named.tolist()), *((link.first, link.second) for link in copies)]
    groups = connected(len(named), pairs)
    if (count := groups.max() + 1) <= named.max():
        log.info(
            "keeping copies and frames of one view together leaves %s", counted(count, "group")
        )
    return groups


def _name_groups(records: Sequence[Record], numbers: np.ndarray, column: str | None) -> None:
    """Name each group after the first of its patients, or else of its cases."""
    members = defaultdict(list)
    for record, number in zip(records, numbers.tolist(), strict=True):
        members[number].append(str(record.get(column or "", record["case"])))
    names = {number: min(each, key=natural_key) for number, each in members.items()}
    for record, number in zip(records, numbers.tolist(), strict=True):
        if "group" in record and column != "group":  # the user's own column of that name
            record["input_group"] = record["group"]
        record["group"] = names[number]
