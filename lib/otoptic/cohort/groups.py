"""Which records must stay together in a split: a patient's, a video's, and copies."""

import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from otoptic.cohort.copies import Fingerprint, find_links
from otoptic.cohort.sources import SUBFOLDER, field_names
from otoptic.records import Record
from otoptic.tables.names import find_name, value_key
from otoptic.tables.vocabulary import patient_column

log = logging.getLogger(__name__)

# Looking alike is weak evidence, and chains of it would swallow a cohort of similar eyes.
_LARGEST_SHARE_OF_COHORT = 0.05
_LARGEST_SHARE_OF_CLASS = 0.2
# These often stand for a patient. With only a few values they are a trial or a batch instead.
_OTHER_IDS = ("study_id", "study_no", "study_number", "record_id", "case_id", "id", SUBFOLDER)
_FEWEST_IDS = 10


@dataclass(frozen=True)
class Groups:
    known: np.ndarray  # a number for each record: one patient, case or file, or copies of it
    likely: np.ndarray  # these, with the pictures that look alike joined when no group is named


def find_groups(
    records: Sequence[Record],
    column: str | None,
    keys: Sequence[str],
    prints: Sequence[Fingerprint | None],
    truth: np.ndarray,
    external: np.ndarray,
) -> Groups:
    """Group the records, and say by what. `keys` identify content; arrays have no `prints`."""
    sets = DisjointSet(range(len(records)))
    others = [] if column else _other_ids(records)
    _join_equal(sets, [patient_key(record, column) for record in records])
    for name in others:  # another site counts from 1 again
        ids = [_id_key(record.get(name)) for record in records]
        _join_equal(sets, [key and (key, site) for key, site in zip(ids, external, strict=True)])
    for field in ("case", "video", "scan"):
        _join_equal(sets, [record.get(field) for record in records])
    source = next((field for field in ("video", "scan") if field in records[0]), "case")
    basis = column or f"{', '.join(others) or source} (no patient column; --group names one)"
    log.info("grouped by %s: %d groups", basis, sets.n_subsets)

    named = sets.n_subsets
    _join_equal(sets, keys)
    pictures = np.flatnonzero([each is not None for each in prints])
    links = find_links([each for each in prints if each is not None])
    for a, b in pictures[links.copies].tolist():
        sets.merge(a, b)
    known = _numbers(sets)
    if not column:
        _join_similar(sets, pictures[links.similar], truth)
    if sets.n_subsets < named:
        log.info("keeping duplicates and near-duplicates together leaves %d groups", sets.n_subsets)
    return Groups(known, _numbers(sets))


def patient_key(record: Record, column: str | None) -> Hashable | None:
    """Whose record it is. An external table may have its own name for the patient column."""
    if column and column not in record and patient_column([column]):
        column = patient_column(record)
    return _id_key(record.get(column or ""))


def _id_key(cell: object) -> tuple[str, ...] | None:
    """The form in which `P-007` and `p7` are one id: spreadsheets drop zeros, and typists vary."""
    if cell in (None, ""):
        return None
    parts = re.findall(r"\d+|[^\W\d_]+", value_key(cell))
    return tuple(part.lstrip("0") for part in parts) or (str(cell),)


def _other_ids(records: Sequence[Record]) -> list[str]:
    fields = field_names(records)
    names = filter(None, (find_name(fields, name) for name in _OTHER_IDS))
    return [name for name in names if len({_id_key(r.get(name)) for r in records}) >= _FEWEST_IDS]


def _join_equal(sets: DisjointSet, values: Sequence[Hashable | None]) -> None:
    first: dict[Hashable, int] = {}
    for index, value in enumerate(values):
        if value is not None:
            sets.merge(first.setdefault(value, index), index)


def _join_similar(sets: DisjointSet, pairs: np.ndarray, truth: np.ndarray) -> None:
    counts = np.column_stack([truth, np.ones(len(truth))])
    most = _LARGEST_SHARE_OF_CLASS * counts.sum(axis=0)
    most[-1] = max(10, _LARGEST_SHARE_OF_COHORT * len(truth))
    totals = np.zeros_like(counts)
    np.add.at(totals, [sets[index] for index in range(len(truth))], counts)
    for a, b in pairs.tolist():
        joined = totals[sets[a]] + totals[sets[b]]
        if (joined <= most).all() and sets.merge(a, b):
            totals[sets[a]] = joined


def _numbers(sets: DisjointSet) -> np.ndarray:
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(sets[index], len(numbers)) for index in sets])
