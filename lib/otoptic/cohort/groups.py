"""Which records must stay together in a split: a patient's, a video's, and copies."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from otoptic.cohort.sources import SUBFOLDER, field_names
from otoptic.errors import counted
from otoptic.records import Record
from otoptic.tables.names import all_named, find_name, id_key, require_name, words_of
from otoptic.tables.vocabulary import FEWEST_IDS, columns_within_a_patient, patient_column, side_of

log = logging.getLogger(__name__)
_FEWEST_SHARED_IDS = 3


def group_column(names: Sequence[str], wanted: str | None, has_external: bool) -> str | None:
    """The column that `--group` names, or else a patient column.

    `SITE,PATIENT` says that each site has ids of its own. An external set is a site even if no
    table has that column.
    """
    if not wanted:
        return patient_column(names)
    site, _, patient = wanted.rpartition(",")
    if not site or find_name(names, wanted):
        return require_name(names, wanted)
    site = (find_name(names, site) or site) if has_external else require_name(names, site)
    return f"{site},{require_name(names, patient)}"


def grouping_fields(column: str | None, records: Sequence[Record]) -> list[str]:
    """What every one of these records needs to be grouped: a site too, if any of them has one."""
    names = field_names(records)
    if not column or column in names:
        return [column] if column else []
    site, _, patient = column.rpartition(",")
    return [site, patient] if site in names else [patient]


def are_ids_reused(shared: int, patients: int) -> bool:
    """Whether so many of some patients' ids are shared that two sites may each count from 1."""
    return shared >= _FEWEST_SHARED_IDS and 2 * shared > patients


def with_site(record: Record, column: str | None, external: str) -> Record:
    """Where ids are those of a site, an external record that names none is from its set."""
    site = (column or "").rpartition(",")[0]
    return {**record, site: record.get(site) or external} if site and external else record


def find_groups(
    records: Sequence[Record], column: str | None, keys: Sequence[str], external: np.ndarray
) -> np.ndarray:
    """A number for each record's patient, as far as fields and names tell; stderr says by what."""
    fields = ("case", "video", "scan")
    ways: list[Sequence[Hashable | None]] = [[r.get(field) for r in records] for field in fields]
    if column:
        basis = column
        ways.append([patient_key(record, column) for record in records])
    else:
        others = _other_ids(records)
        unnamed = [[_id_of(record.get(name)) for record in records] for name in others]
        sides = _other_sides([record["case"] for record in records], keys, external)
        for ids in *unnamed, *sides:  # another site counts from 1 again
            ways.append([each and (each, site) for each, site in zip(ids, external, strict=True)])
        source = next((field for field in ("video", "scan") if field in records[0]), "case")
        basis = ", ".join(others) or source
        if source == "case" and any(map(any, sides)):
            basis += ", with names that differ only by a side as one"
        basis += " (no patient column; --group names one)"
    groups = connected(len(records), [pair for values in ways for pair in equal_pairs(values)])
    log.info("grouped by %s: %s", basis, counted(groups.max() + 1, "group"))
    return groups


def equal_pairs(values: Sequence[Hashable | None]) -> list[tuple[int, int]]:
    """Each index with the first one that has its value. None equals nothing."""
    first: dict[Hashable, int] = {}
    return [(first.setdefault(v, at), at) for at, v in enumerate(values) if v is not None]


def connected(count: int, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """A number for each of `count` items, shared by those that pairs connect, in order of use."""
    from scipy.sparse import coo_array, csgraph

    firsts, seconds = np.reshape(pairs, (-1, 2)).astype(int).T
    graph = coo_array((np.ones(len(pairs)), (firsts, seconds)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def patient_key(record: Record, column: str | None) -> str | None:
    """Whose record it is. Another table may have its own name for the patient column."""
    if column and column not in record and "," in column:
        site, _, patient = column.rpartition(",")
        key = patient_key(record, patient)
        return key and f"{_id_of(record.get(find_name(record, site) or '')) or ''}/{key}"
    if column and column not in record and patient_column([column]):
        column = patient_column(record)
    return _id_of(record.get(column or ""))


def _id_of(cell: object) -> str | None:
    return None if cell in (None, "") else id_key(cell) or str(cell)


def _other_ids(records: Sequence[Record]) -> list[str]:
    fields = field_names(records)
    names = [*columns_within_a_patient(fields), *all_named(fields, [SUBFOLDER])]
    return [name for name in names if len({_id_of(r.get(name)) for r in records}) >= FEWEST_IDS]


def _other_sides(
    cases: Sequence[str], keys: Sequence[str], external: np.ndarray
) -> tuple[list[str | None], list[str | None]]:
    """Each case's whole path without its side, and its last part so, where the other side exists.

    The last part finds two eyes filed under different diagnoses. It counts only if it is unique:
    each folder may have a `1_left` of its own.
    """
    paths = [_without_side(case) for case in cases]
    names = [_without_side(case.rpartition("/")[2]) for case in cases]
    contents = defaultdict(set)
    for by_path, by_name, key, site in zip(paths, names, keys, external, strict=True):
        contents["path", *by_path, site].add(key)
        contents["name", *by_name, site].add(key)

    def counts(kind: str, rest: str, site: str) -> set[int]:
        return {len(contents.get((kind, rest, side, site), ())) for side in ("left", "right")}

    shared_paths, shared_names = [], []
    for (path, path_side), (name, name_side), site in zip(paths, names, external, strict=True):
        has_both = path_side and 0 not in counts("path", path, site)
        shared_paths.append(path if has_both else None)
        is_unique = name_side and any(map(str.isdigit, name)) and counts("name", name, site) == {1}
        shared_names.append(name if is_unique else None)
    return shared_paths, shared_names


def _without_side(name: str) -> tuple[str, str | None]:
    """A name without its last word for a side, and that side."""
    words = words_of(name)
    for index in reversed(range(len(words))):
        if (side := side_of(words[index])) in ("left", "right"):
            return " ".join([*words[:index], "*", *words[index + 1 :]]), side
    return name, None
