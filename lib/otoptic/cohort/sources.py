"""Training data as records: from tables, streams and folders, with rows filtered."""

import logging
from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path

from otoptic.errors import InputError, OnError, UsageError, reporting, some
from otoptic.images import IMAGE_SUFFIXES
from otoptic.records import Record, case_of
from otoptic.regions import REGION_SUFFIXES, is_region, read_regions
from otoptic.tables.inputs import Inputs, each_given, expand_folder, gather
from otoptic.tables.names import all_named, name_key, require_name, value_key
from otoptic.tables.vocabulary import (
    LABEL_COLUMNS,
    PATH_FIELDS,
    set_of,
    side_column,
    side_named,
    side_of,
)

log = logging.getLogger(__name__)

SUBFOLDER = "subfolder"

Filed = tuple[Record, tuple[str, ...]]  # with the folders between it and the one that was named


def read_data(inputs: Inputs, on_error: OnError) -> list[Filed]:
    """Each picture or ear, with the folders that it was filed in."""
    return list(each_input(inputs, (*IMAGE_SUFFIXES, *REGION_SUFFIXES), on_error))


def each_input(inputs: Inputs, suffixes: Collection[str], on_error: OnError) -> Iterator[Filed]:
    """Each picture, frame or ear, with the folders between it and the one that was named."""
    for given in _distinct(inputs, on_error):
        if not given.get("image"):
            yield given, ()
            continue
        with reporting(given["image"], on_error):
            for record in expand_folder(given, "image", suffixes):
                folders = Path(record["image"]).relative_to(given["image"]).parts[:-1]
                has_ears = ".npy" in suffixes and is_region(record["image"])
                with reporting(record["image"], on_error):
                    found = _ears(record) if has_ears else [record]
                    yield from ((each, folders) for each in found)


def _ears(record: Record) -> list[Record]:
    """The ears in a region's file, or the one that the record names."""
    column = side_column({name: [value] for name, value in record.items()})
    if column and record[column] and side_of(record[column]) != "both":
        record = record | {"side": side_named(record[column])}
    return [ear.record for ear in read_regions(record)]


def _distinct(inputs: Inputs, on_error: OnError) -> Iterator[Record]:
    """Two hospitals' tables may each list an `images/1.jpg`, which must not become one case."""
    first: dict[str, tuple[object, str]] = {}
    for item in each_given(inputs):
        for record in gather([item], "image", on_error):
            case, path = record["case"], origin_of(record)
            if isinstance(item, str | PathLike) and case_of(path).endswith(case):
                table, other = first.setdefault(case, (item, path))
                if table != item and case_of(other) != case_of(path):
                    cause = f"{other} is already the case '{case}'; give the tables a case column"
                    on_error(InputError(cause, path))
                    continue
            yield record


def origin_of(record: Record) -> str:
    """The scan or video that a record came from, or else its own file."""
    return next(record[field] for field in reversed(PATH_FIELDS) if record.get(field))


def source_of(record: Record) -> str:
    """What a message calls a record."""
    return record.get("image") or record["case"]


def with_folder_labels(filed: Sequence[Filed]) -> list[Record]:
    """In `[SET/]CLASS/[SUBFOLDER/]file`, CLASS is the `label`, unless a table has given labels."""
    in_folders = [record for record, folders in filed if folders]
    has_labels = all_named(field_names(in_folders), LABEL_COLUMNS)
    records = []
    for record, folders in filed:
        fields = {}
        if folders and set_of(folders[0]):
            fields["split"], folders = folders[0], folders[1:]
        if len(folders) > 1:
            fields[SUBFOLDER] = folders[1]
        if folders and not has_labels:
            fields["label"] = folders[0]
        records.append(record | {name: record.get(name, fields[name]) for name in fields})
    return records


def field_names(records: Sequence[Record]) -> list[str]:
    return [name for name in dict.fromkeys(name for r in records for name in r) if name[:1] != "_"]


def with_fields_spelled(records: Sequence[Record]) -> list[Record]:
    """Give `Patient ID` in one table and `patient_id` in another the first one's spelling."""
    spellings: dict[str, str] = {}
    for name in field_names(records):
        spellings.setdefault(name_key(name), name)
    usual = {name: spellings[name_key(name)] for name in field_names(records)}
    return [
        {name if usual.get(name, name) in r else usual[name]: r[name] for name in r}
        for r in records
    ]


def select(records: list[Record], conditions: Sequence[str]) -> list[Record]:
    """The records that meet every condition: `COL=a,b`, `COL!=a`, or `COL!=` for any value."""
    names = field_names(records)
    for condition in conditions:
        name, equals, listed = condition.partition("=")
        if not equals:
            raise UsageError(f"a condition is written COL=a,b or COL!=a; got '{condition}'")
        column, wanted = require_name(names, name.removesuffix("!")), not name.endswith("!")
        values = set(map(value_key, listed.split(",")))
        cells = [value_key("" if r.get(column) is None else r[column]) for r in records]
        if absent := sorted(values - set(cells) - {""}):
            log.warning(
                "'%s' is never %s; it is %s", column, some(absent), some(sorted(set(cells)))
            )
        kept = [r for r, cell in zip(records, cells, strict=True) if (cell in values) == wanted]
        log.info("%s keeps %d of %d records", condition, len(kept), len(records))
        records = kept
    return records
