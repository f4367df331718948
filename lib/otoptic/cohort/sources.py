"""Training data as records: from tables, streams and folders, with rows filtered."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from os import PathLike
from pathlib import Path

from otoptic.errors import InputError, OnError, counted, reporting, some
from otoptic.files import visible_files
from otoptic.records import Record, case_of
from otoptic.regions import is_region, read_regions, record_path
from otoptic.tables.inputs import Inputs, each_given, expand_folder, gather
from otoptic.tables.names import all_named, name_key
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


def each_input(
    inputs: Inputs,
    suffixes: Collection[str],
    on_error: OnError,
    on_damaged: Callable[[Record, InputError], None] | None = None,
) -> Iterator[Filed]:
    """Each picture, frame or ear, with the folders between it and the one that was named.

    A region's file that cannot be read goes to `on_damaged` with its record, if that is given.
    """
    for given in _distinct(inputs, on_error):
        if not given.get("image"):
            yield given, ()
            continue
        with reporting(given["image"], on_error):
            records = expand_folder(given, "image", suffixes)
            _name_unused(Path(given["image"]), records)
            for record in records:
                folders = Path(record["image"]).relative_to(given["image"]).parts[:-1]
                has_ears = ".npy" in suffixes and is_region(record["image"])
                report = partial(on_damaged, record) if on_damaged else on_error
                with reporting(record["image"], report):
                    found = _ears(record) if has_ears else [record]
                    yield from ((each, folders) for each in found)


def _name_unused(folder: Path, records: Sequence[Record]) -> None:
    """Warn of a folder's other files, one of each kind first."""
    if not folder.is_dir():
        return
    used = {Path(record["image"]) for record in records}
    used |= {record_path(path) for path in used if is_region(path)}
    by_kind = defaultdict(list)
    for path in visible_files(folder):
        if path not in used:
            by_kind[path.suffix.lower()].append(path.relative_to(folder))
    if unused := [path for paths in zip_longest(*by_kind.values()) for path in paths if path]:
        files = counted(len(unused), "file is", "files are")
        message = "%s: %s of no kind that is read here, and not used: %s"
        log.warning(message, folder, files, some(unused, 10))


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
