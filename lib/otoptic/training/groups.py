"""Which records must stay together in a split: a patient's, a video's, and copies."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from otoptic.names import value_key
from otoptic.records import Record
from otoptic.training.duplicates import Fingerprint, find_links

log = logging.getLogger(__name__)

# Looking alike is weak evidence, and chains of it would swallow a cohort of similar eyes.
_LARGEST_SHARE_OF_COHORT = 0.05
_LARGEST_SHARE_OF_CLASS = 0.2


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
) -> Groups:
    """Group the records, and say by what. `keys` identify content; arrays have no `prints`."""
    sets = DisjointSet(range(len(records)))
    if column:
        _join_equal(sets, [value_key(r[column]) if column in r else None for r in records])
    for field in ("case", "video", "scan"):
        _join_equal(sets, [record.get(field) for record in records])
    source = next((field for field in ("video", "scan") if field in records[0]), "case")
    log.info("grouped by %s: %d groups", column or f"{source} (no patient column)", sets.n_subsets)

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
