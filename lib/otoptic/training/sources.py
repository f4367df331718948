"""Training data as records: from tables, streams and folders, with rows filtered."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from otoptic.errors import OnError, Source, UsageError, reporting, some
from otoptic.images import IMAGE_SUFFIXES
from otoptic.inputs import expand_folder, gather
from otoptic.names import find_name, name_key, require_name, value_key
from otoptic.records import Record
from otoptic.regions import REGION_SUFFIXES, is_region, read_regions

log = logging.getLogger(__name__)

LABEL_COLUMNS = ("label", "class", "diagnosis", "truth")

_FOLDER = "_folder"


def read_data(inputs: Sequence[Source | Record], on_error: OnError) -> list[Record]:
    """A record for each picture or ear."""
    records = []
    for given in gather(inputs, "image", on_error):
        with reporting(given["case"], on_error):
            for record in list(_files(given)):
                with reporting(record["case"], on_error):
                    records += _ears(record) if is_region(record.get("image", "")) else [record]
    return records


def _ears(record: Record) -> list[Record]:
    return [region.record for region in read_regions(record)]


def _files(given: Record) -> Iterator[Record]:
    if "image" not in given:
        yield given
        return
    for record in expand_folder(given, "image", (*IMAGE_SUFFIXES, *REGION_SUFFIXES)):
        below = Path(record["image"]).relative_to(given["image"]).parts
        yield record | {_FOLDER: below[0]} if len(below) > 1 else record


def with_folder_labels(records: Sequence[Record]) -> list[Record]:
    """In a folder of folders, their names are the `label`, unless a table has given labels."""
    filed = [record for record in records if _FOLDER in record]
    labelled = find_name(field_names(filed), *LABEL_COLUMNS)
    return [
        {
            "label" if name == _FOLDER else name: r[name]
            for name in r
            if name != _FOLDER or not labelled
        }
        for r in records
    ]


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
