"""The variance of an AUC: DeLong et al. (1988), and Obuchowski (1997) for clustered cases.

Both sum each case's placement within independent units, which are clusters or single cases.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.stats.arrays import Bools, Floats, Ints, dot
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.significance import (
    ROUNDING,
    Interval,
    Outcome,
    chi_squared,
    clipped,
    difference_test,
    interval,
)

UNPAIRED = "delong unpaired"


@dataclass(frozen=True, eq=False)
class Units:
    """The independent unit that each case belongs to, numbered below `count`."""

    of_case: Ints
    count: int

    def take(self, cases: Ints) -> "Units":
        return Units(self.of_case[cases], self.count)

    def total(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.of_case, values, self.count).astype(np.float64, copy=False)

    def occupied(self, mask: Bools | None = None) -> int:
        """How many units hold a case, or a case of the mask."""
        held = np.zeros(self.count, bool)
        held[self.of_case if mask is None else self.of_case[mask]] = True
        return int(np.count_nonzero(held))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An AUC with each unit's share of its error, through its positives and its negatives."""

    value: float
    positive: Floats
    negative: Floats
    cross: float
    """The weight of Obuchowski's S11, the covariance of the two within a cluster."""
    size: int
    """The number of units that hold a case."""

    def covariance(self, other: "Estimate") -> float:
        alike = dot(self.positive, other.positive) + dot(self.negative, other.negative)
        across = dot(self.positive, other.negative) + dot(self.negative, other.positive)
        return alike + across * (self.cross + other.cross) / 2

    @property
    def variance(self) -> float:
        return max(self.covariance(self), 0.0)

    @property
    def ci(self) -> Interval:
        return clipped(interval(self.value, math.sqrt(self.variance)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return combined([self, other], [1, -1])


def combined(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """A weighted sum of estimates over the same units, such as a difference."""
    first, terms = estimates[0], list(zip(estimates, weights, strict=True))
    return Estimate(
        sum(weight * each.value for each, weight in terms),
        sum((weight * each.positive for each, weight in terms[1:]), weights[0] * first.positive),
        sum((weight * each.negative for each, weight in terms[1:]), weights[0] * first.negative),
        sum(each.cross for each in estimates) / len(estimates),
        first.size,
    )


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    return combined(estimates, [1 / len(estimates)] * len(estimates))


def estimate(curve: Curve, units: Units) -> Estimate | None:
    """None when fewer than two units hold each class, so that there is no variance."""
    with_positive, with_negative = units.occupied(curve.truth), units.occupied(~curve.truth)
    if min(with_positive, with_negative) < 2:
        return None
    size = units.occupied()
    c10, c01, c11 = (n / (n - 1) for n in (with_positive, with_negative, size))
    errors = curve.placements() - curve.auc
    positive = units.total(errors * curve.truth) * (math.sqrt(c10) / curve.positives)
    negative = units.total(errors * ~curve.truth) * (math.sqrt(c01) / curve.negatives)
    return Estimate(curve.auc, positive, negative, c11 / math.sqrt(c10 * c01), size)


def paired_test(a: Estimate, b: Estimate) -> Outcome:
    return difference_test("delong", a.value - b.value, (a - b).variance)


def unpaired_test(a: Estimate, b: Estimate) -> Outcome:
    """Curves of different cases of one set, which covary if a cluster has cases on both sides."""
    return independent_test(a, b, a.covariance(b))


def independent_test(a: Estimate, b: Estimate, covariance: float = 0.0) -> Outcome:
    """Curves of different sets, with Welch's degrees of freedom as in pROC."""
    va, vb = a.variance, b.variance
    spread = va**2 / (a.size - 1) + vb**2 / (b.size - 1)
    df = (va + vb) ** 2 / spread if spread else None
    return difference_test(UNPAIRED, a.value - b.value, va + vb - 2 * covariance, df)


def equality_test(estimates: Sequence[Estimate]) -> Outcome:
    """Wald's test that three or more AUCs are equal (DeLong et al., equation 5)."""
    values = np.array([each.value for each in estimates])
    covariance = np.array([[a.covariance(b) for b in estimates] for a in estimates])
    contrasts = np.diff(np.eye(len(values)), axis=0)
    gaps, spread = contrasts @ values, contrasts @ covariance @ contrasts.T
    if np.abs(gaps).max() <= ROUNDING:
        return chi_squared("delong chi-squared", 0.0, len(gaps))
    if np.linalg.matrix_rank(spread, tol=ROUNDING) < len(gaps):
        return Outcome("delong chi-squared", reason="two of the curves have no variance")
    return chi_squared("delong chi-squared", float(gaps @ np.linalg.solve(spread, gaps)), len(gaps))
