"""How far several readers agree, when any of them may have skipped cases.

Fleiss's kappa (1971) and Krippendorff's alpha are both 1 less the ratio of two mean squared
distances: between two reads of one case, and between any two reads. Calls are one-hot vectors, so
that two are either equal or equally far apart. The interval is the jackknife's, over clusters.
"""

import math
from collections.abc import Iterable

import numpy as np

from otoptic.stats.arrays import Floats, Ints, ratio
from otoptic.stats.methods.confusion import Metric
from otoptic.stats.methods.delong import Units
from otoptic.stats.methods.significance import ROUNDING, interval

Read = tuple[Ints, Floats]
"""One reader's cases, and a vector for each."""


def fleiss_kappa(readers: Iterable[Read], units: Units) -> Metric:
    """Of calls, given as one-hot vectors."""
    return _agreement(readers, units, replacement=True)


def krippendorff_alpha(readers: Iterable[Read], units: Units) -> Metric:
    """Of scores, on an interval scale."""
    return _agreement(readers, units, replacement=False)


def _sums_per_unit(readers: list[Read], units: Units) -> Floats:
    """For each unit: its reads, their disagreement within cases, their squares, and their sum."""
    cases, width = len(units.of_case), readers[0][1].shape[1]
    reads, squares, total = np.zeros(cases), np.zeros(cases), np.zeros((cases, width))
    for read, vectors in readers:
        reads[read] += 1
        squares[read] += (vectors**2).sum(axis=1)
        total[read] += vectors
    within = (reads * squares - (total**2).sum(axis=1)) / np.maximum(reads - 1, 1)
    compared = reads > 1
    sums = np.column_stack([units.total(x * compared) for x in (reads, within, squares, *total.T)])
    return sums[sums[:, 0] > 0]


def _coefficient(sums: Floats, replacement: bool) -> Floats:
    reads, within, squares = sums[:, :3].T
    overall = squares - ratio((sums[:, 3:] ** 2).sum(axis=1), reads)
    overall = np.where(overall > ROUNDING * squares, overall, np.nan)
    if not replacement:
        overall *= ratio(reads, reads - 1)
    return np.asarray(1 - within / overall)


def _agreement(readers: Iterable[Read], units: Units, replacement: bool) -> Metric:
    sums = _sums_per_unit(list(readers), units)
    if len(sums) < 2:
        return Metric(math.nan, None)
    whole = sums.sum(axis=0, keepdims=True)
    value = float(_coefficient(whole, replacement)[0])
    se = math.sqrt((len(sums) - 1) * _coefficient(whole - sums, replacement).var())
    if not se > ROUNDING:
        return Metric(value, None)
    low, high = interval(value, se, len(sums) - 1)
    return Metric(value, (max(low, -1.0), min(high, 1.0)))
