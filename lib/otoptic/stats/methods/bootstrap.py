"""The stratified bootstrap of the AUC, over cases or whole clusters.

A replicate is a vector of weights on scores that were sorted once, so none needs a sort of its
own. The same cases and seed give the same weights, which is what pairs two curves' replicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from otoptic.parallel import ordered_map
from otoptic.stats.arrays import Bools, Floats, Ints, ratio
from otoptic.stats.methods.curve import Curve, Partial
from otoptic.stats.methods.delong import Units
from otoptic.stats.methods.significance import LEVEL, Interval, Outcome, difference_test

BLOCK_WEIGHTS = 2**16  # replicates are drawn in blocks that fit the processor's cache
SMALLEST_STRATUM = 5


@dataclass(frozen=True, eq=False)
class _Side:
    """One class of one curve: its units in score order, and how many precede each corner."""

    units: Ints
    before_corner: Ints

    def counts(self, weights: Ints) -> Ints:
        running = np.zeros((len(weights), len(self.units) + 1), np.int32)
        np.cumsum(weights.take(self.units, axis=1), axis=1, out=running[:, 1:])
        return running.take(self.before_corner, axis=1)


def _sides(curve: Curve, unit_of_case: Ints) -> tuple[_Side, _Side]:
    order, corners = np.argsort(curve.level), curve.corners()
    units, positive = unit_of_case[order], curve.truth[order]
    return (
        _Side(units[positive], curve.true_positives[corners].astype(np.intp)),
        _Side(units[~positive], curve.false_positives[corners].astype(np.intp)),
    )


def _strata(truth: Bools, units: Units) -> tuple[Ints, list[int]]:
    """Renumber the units stratum by stratum: each case's new unit, and the strata's sizes.

    A stratum is one pattern of truth. Clusters that mix patterns form another, which rare
    patterns join when there are several labels: a stratum of one would never vary.
    """
    packed = np.ascontiguousarray(np.packbits(truth, axis=1))
    keys = packed[:, 0] if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}")[:, 0]
    pattern = np.unique(keys, return_inverse=True)[1] + 1
    names, unit = np.unique(units.of_case, return_inverse=True)
    stratum = np.zeros(len(names), np.intp)
    stratum[unit] = pattern
    stratum[unit[stratum[unit] != pattern]] = 0
    if truth.sum(axis=1).max() > 1:
        stratum[np.bincount(stratum)[stratum] < SMALLEST_STRATUM] = 0
    renumbered = np.empty(len(names), np.intp)
    renumbered[np.argsort(stratum, kind="stable")] = np.arange(len(names))
    return renumbered[unit], [int(size) for size in np.bincount(stratum) if size]


def _weights(sizes: list[int], count: int, rng: "np.random.Generator") -> Ints:
    """How often each unit is drawn, for `count` replicates."""
    parts = []
    for size in sizes:
        draws = rng.integers(size, size=(count, size))
        draws += np.arange(count)[:, None] * size
        parts.append(np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape))
    return np.concatenate(parts, axis=1, dtype=np.int32)


def _areas(tp: Ints, fp: Ints, partial: Partial | None) -> list[Floats]:
    twice = np.einsum("ij,ij->i", np.diff(fp), tp[:, :-1] + tp[:, 1:], dtype=np.float64)
    areas = [ratio(twice, 2.0 * tp[:, -1] * fp[:, -1])]
    if partial:
        areas.append(partial.area(ratio(fp.T, fp[:, -1]), ratio(tp.T, tp[:, -1])))
    return areas


def replicates(
    curves: Sequence[Curve], units: Units, count: int, seed: int, partial: Partial | None = None
) -> Floats:
    """Resample curves of the same cases together: (curve, full or partial area, replicate).

    A replicate that lost a whole class is NaN.
    """
    unit_of_case, sizes = _strata(np.column_stack([curve.truth for curve in curves]), units)
    sides = [_sides(curve, unit_of_case) for curve in curves]
    step = max(1, BLOCK_WEIGHTS // len(unit_of_case))

    def block(start: int) -> Floats:
        weights = _weights(sizes, min(step, count - start), np.random.default_rng([seed, start]))
        return np.array([_areas(p.counts(weights), n.counts(weights), partial) for p, n in sides])

    return np.concatenate(list(ordered_map(block, range(0, count, step))), axis=2)


def percentile_interval(values: Floats) -> Interval | None:
    kept = values[np.isfinite(values)]
    if len(kept) < 2:
        return None
    low, high = np.quantile(kept, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def bootstrap_test(method: str, difference: float, differences: Floats) -> Outcome:
    """The observed difference over its bootstrap SD (as in pROC), with a percentile interval."""
    kept = differences[np.isfinite(differences)]
    if len(kept) < 2:
        return Outcome(method, difference, reason="too few replicates hold both classes")
    outcome = difference_test(method, difference, float(kept.var(ddof=1)))
    return outcome if outcome.p is None else replace(outcome, ci=percentile_interval(kept))
