"""Checking a pipeline's inputs, and giving them fixed names inside OUT.

make cannot handle a path with a space in it, so the makefiles know only these names:

    cases.jsonl      each listed case that has a label and a file, with all its cells
    inputs.jsonl     the same cases with only what it takes to make their pictures
    unlabelled.jsonl the rows that have no label
"""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from otoptic.cohort.classes import label_column
from otoptic.errors import InputError, UsageError, counted, reporting
from otoptic.images import read_image
from otoptic.parallel import submit_ahead
from otoptic.records import Record, to_json
from otoptic.tables import Table, read_table, to_csv
from otoptic.tables.classes import find_class
from otoptic.tables.joining import KEY_COLUMNS, Names
from otoptic.tables.names import name_key
from otoptic.tables.vocabulary import DEMOGRAPHICS, LABEL_COLUMNS, yes_or_no

from . import losses
from .contents import Contents, digest
from .listing import candidates, case_name, listed_cases

log = logging.getLogger("otoptic.pipelines")

FIELDS = {"otoxnet": "video", "otitis-ct": "scan"}  # the others take an `image`
DEFAULT_LABELS = {"keratitis-multilabel": "bacteria,fungi,amoeba"}
READERS = ("GRADERS", "READERS1", "READERS2")
SWITCHES = ("QUICK", "CHECK", "INFECTED_ONLY")
PATHS = ("DATA", "LABELS", "KEYFRAMES", "EXTERNAL", "EXTERNAL_LABELS", "EXCLUDE", *READERS)
# The cells on which a composite or a region depends. Any other may change without making it anew.
SHAPING = ("case", "image", "video", "start", "end", "scan", "side", "series")
ROW = "row"  # the field by which an output finds its listed case again
_PROBE_PX = 64


@dataclass(frozen=True)
class _Stage:
    out: Path
    field: str
    labels: Sequence[str]
    contents: Contents
    max_failed: float

    def write(self, name: str, records: Sequence[Record]) -> None:
        losses.update(self.out / name, b"".join(map(to_json, records)))


def _given_paths(variables: Mapping[str, str], out: Path) -> dict[str, Path]:
    if not variables.get("DATA"):
        raise UsageError("name the folder of videos, scans or photographs, as in DATA=clips")
    if not variables.get("LABELS"):
        raise UsageError("name the table of labels, as in LABELS=labels.csv")
    if bool(variables.get("EXTERNAL")) != bool(variables.get("EXTERNAL_LABELS")):
        raise UsageError("EXTERNAL and EXTERNAL_LABELS go together")
    paths = {name: Path(variables[name]).expanduser() for name in PATHS if variables.get(name)}
    for name, path in paths.items():
        is_folder = name in ("DATA", "KEYFRAMES", "EXTERNAL")
        if not (path.is_dir() if is_folder else path.is_file()):
            raise UsageError(f"{name}: cannot read {path} as a {'folder' if is_folder else 'file'}")
        if is_folder and out.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"OUT must not be inside {name}, or its pictures could pass for data")
    return paths


def _share(text: str | None) -> float:
    try:
        share = float(text or losses.MAX_FAILED)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise UsageError(f"MAX_FAILED is a share from 0 to 1, got {text!r}")
    return share


def _read_sheet(path: Path, labels: Sequence[str]) -> tuple[Table, list[str]]:
    """The table, and its label columns as it spells them."""
    table = read_table(path, needs=[KEY_COLUMNS, labels or LABEL_COLUMNS])
    try:
        return table, [table.require(name) for name in labels] or [
            label_column(table.frame.columns)
        ]
    except InputError as error:
        cause = re.sub(r"[;:][^;:]*--label.*", "", error.cause)
        raise InputError(f"{cause}; LABEL= names the column to learn", path) from error


def _with_row(stage: _Stage, record: Record) -> Record:
    """The record with a hash of its file and its shaping cells."""
    path = Path(record[stage.field])
    if not path.exists():
        raise InputError("no such file")
    content = stage.contents.of(path)
    probed = stage.out / ".kept" / "readable" / content
    if stage.field == "image" and not probed.exists():
        read_image(path, _PROBE_PX)
        probed.touch()
    return record | {ROW: digest([content, _shaping(record)])}


def _shaping(record: Record) -> Record:
    return {name: cell for name, cell in record.items() if name_key(name) in (*SHAPING, ROW)}


def _list(stage: _Stage, prefix: str, table: Table, folder: Path) -> list[Record]:
    """Write the files of one folder and its sheet, and return the cases."""
    labelled, unlabelled = [], []
    for record in listed_cases(table, Path(os.path.normpath(folder.absolute())), stage.field):
        if all(label in record for label in stage.labels):
            labelled.append(record)
        else:
            unlabelled.append(
                {"case": case_name(record), "status": "excluded", "reason": "no label"}
            )
    cases, failures = [], list[Record]()
    for record, future in submit_ahead(lambda record: _with_row(stage, record), labelled):
        errors: list[InputError] = []
        with reporting(record[stage.field], errors.append):
            cases.append(future.result())
        failures += (losses.failure(case_name(record), error.cause) for error in errors)
    stage.contents.save()
    with reporting(table.source):
        losses.stop_if_many(failures, len(cases), stage.max_failed)
    if unlabelled:
        log.info("%s: leaving out %s with no label", table.source, counted(len(unlabelled), "row"))
    stage.write(f"{prefix}cases.jsonl", cases)
    stage.write(f"{prefix}inputs.jsonl", list(map(_shaping, cases)))
    stage.write(f"{prefix}inputs.failed.jsonl", failures)
    stage.write(f"{prefix}unlabelled.jsonl", unlabelled)
    return cases


def _keyframes(stage: _Stage, cases: Sequence[Record], folder: Path) -> list[Record]:
    """The user's own picture of each video, which is named like it."""
    pictures = candidates(folder.absolute(), "image")
    names, found, lacking = Names(each["case"] for each in pictures), [], []
    for case in cases:
        rows, _ = names.find([case["case"].replace(":", "_")])
        if len(rows) == 1:
            image = pictures[rows[0]]["image"]
            content = stage.contents.of(Path(image))
            found.append({"case": case["case"], ROW: case[ROW], "image": image, "content": content})
        else:
            lacking.append(losses.failure(case["case"], "no single keyframe of that name"))
    with reporting("KEYFRAMES"):
        losses.stop_if_many(lacking, len(found), stage.max_failed)
    return found


def _demographics(table: Table) -> dict[str, str]:
    """The variables SEX, AGE and SITE, for the columns that the sheet has."""
    found = {name.upper(): table.named(usual) for name, usual in DEMOGRAPHICS.items()}
    columns = {name: each[0] for name, each in found.items() if each}
    if "AGE" in columns:
        try:
            table.numbers(columns["AGE"])
        except InputError as error:
            log.warning("%s, so there are no subgroups by age", error)
            del columns["AGE"]
    return columns


def stage(paper: str, variables: Mapping[str, str], out: Path) -> dict[str, str]:
    """Write the inputs into `out`, and return the variables that the makefile should have."""
    paths, max_failed = _given_paths(variables, out), _share(variables.get("MAX_FAILED"))
    asked = variables.get("LABEL") or DEFAULT_LABELS.get(paper, "")
    table, labels = _read_sheet(
        paths["LABELS"], [name.strip() for name in asked.split(",") if name]
    )
    (out / ".kept" / "readable").mkdir(parents=True, exist_ok=True)
    contents = Contents(out / ".kept" / "contents.json")
    staged = _Stage(out, FIELDS.get(paper, "image"), labels, contents, max_failed)
    found = {name: column for name, column in _demographics(table).items() if name not in variables}
    found |= {"LABEL": ",".join(labels), "MAX_FAILED": f"{max_failed:g}"}
    found |= {name: "1" if yes_or_no(variables.get(name)) else "" for name in SWITCHES}
    if paper == "keratitis" and not variables.get("POSITIVE"):
        found["POSITIVE"] = find_class("fungal", list(table.counts(labels[0]))) or ""
    cases = _list(staged, "", table, paths["DATA"])
    if "EXTERNAL" in paths:
        other, columns = _read_sheet(paths["EXTERNAL_LABELS"], labels)
        frame = other.frame.rename(dict(zip(columns, labels, strict=True)))
        _list(staged, "external-", Table(other.source, frame, other.rows), paths["EXTERNAL"])
    if "KEYFRAMES" in paths:
        staged.write("own-keyframes.jsonl", _keyframes(staged, cases, paths["KEYFRAMES"]))
    for name in paths.keys() & READERS:
        readers = read_table(paths[name], needs=[KEY_COLUMNS])
        losses.update(out / f"{name.lower()}.csv", to_csv(readers.frame))
    if "EXCLUDE" in paths:
        found["EXCLUDE"] = f"exclude{paths['EXCLUDE'].suffix.lower()}"
        losses.update(out / found["EXCLUDE"], paths["EXCLUDE"].read_bytes())
    return found
