"""Tests on each case's correctness, and Cohen's kappa."""

import math
from collections.abc import Sequence

import numpy as np

from otoptic.stats.arrays import Bools, Ints, dot, ratio
from otoptic.stats.methods.confusion import Metric, Spread
from otoptic.stats.methods.delong import Units
from otoptic.stats.methods.significance import (
    ROUNDING,
    Outcome,
    chi_squared,
    difference_test,
    interval,
    paired_t,
)


def correctness_t(a: Bools, b: Bools, clusters: Units | None = None) -> Outcome:
    """The paired t-test of two raters' correctness; with clusters, its robust form."""
    if clusters is None:
        return paired_t(a.astype(np.float64), b.astype(np.float64))
    differences, count = a.astype(np.float64) - b, clusters.occupied()
    if count < 2:
        return Outcome("paired t", reason="needs two clusters or more")
    mean = float(differences.mean())
    variance = Spread(clusters).variance((differences - mean) / len(a))
    return difference_test("paired t", mean, variance, count - 1)


def mcnemar(a: Bools, b: Bools, clusters: Units | None = None) -> Outcome:
    """McNemar's exact test; with clusters, a chi-squared test on each cluster's net discordance.

    The exact test's statistic is the smaller count of discordant cases.
    """
    from scipy.special import bdtr

    only_a, only_b = int((a & ~b).sum()), int((b & ~a).sum())
    difference = (only_a - only_b) / len(a)
    if clusters is None:
        fewer = min(only_a, only_b)
        p = 1.0 if only_a == only_b else min(1.0, 2 * float(bdtr(fewer, only_a + only_b, 0.5)))
        return Outcome("mcnemar", difference, statistic=fewer, p=p)
    totals = clusters.total(a.astype(np.float64) - b)
    statistic = (only_a - only_b) ** 2 / dot(totals, totals) if only_a != only_b else 0.0
    found = chi_squared("mcnemar clustered", statistic, 1)
    return Outcome(found.method, difference, statistic=statistic, df=1, p=found.p)


def equal_proportions(groups: Sequence[Bools], clusters: Sequence[Units] | None = None) -> Outcome:
    """Pearson's chi-squared test; with clusters, divided by the design effect (Rao and Scott)."""
    everyone = np.concatenate(groups)
    pooled = float(everyone.mean())
    if pooled in (0, 1):
        return chi_squared("chi-squared", 0.0, len(groups) - 1)
    between = sum(len(group) * (float(group.mean()) - pooled) ** 2 for group in groups)
    per_case = pooled * (1 - pooled)
    if clusters is not None:
        totals = [
            u.total(group.astype(np.float64) - pooled)
            for group, u in zip(groups, clusters, strict=True)
        ]
        per_case = max(per_case, sum(dot(total, total) for total in totals) / len(everyone))
    return chi_squared("chi-squared", between / per_case, len(groups) - 1)


def cohen_kappa(first: Ints, second: Ints) -> Metric:
    """Unweighted kappa, with the large-sample interval of Fleiss, Cohen and Everitt (1969)."""
    n = len(first)
    _, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    a, b = codes[:n], codes[n:]
    share_a, share_b = (np.bincount(each, minlength=codes.max() + 1) / n for each in (a, b))
    chance = dot(share_a, share_b)
    if 1 - chance <= ROUNDING:
        return Metric(math.nan, None)
    kappa = float(ratio((a == b).mean() - chance, 1 - chance))
    influence = ((a == b) - (1 - kappa) * (share_b[a] + share_a[b])) / (1 - chance)
    low, high = interval(kappa, math.sqrt(float(influence.var()) / n))
    return Metric(kappa, (max(low, -1.0), min(high, 1.0)))
