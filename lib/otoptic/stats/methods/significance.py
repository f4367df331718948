"""Intervals, p-values and Holm's correction.

SciPy is imported only for the t, F and chi-squared tails: the plain DeLong test needs none.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from otoptic.stats.arrays import Floats

LEVEL = 0.95
Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
# A difference or standard error this small is rounding, for statistics that lie in [-1, 1].
ROUNDING = 1e-14

Interval = tuple[float, float]


@dataclass(frozen=True)
class Outcome:
    """The result of a test. What could not be computed is None, and `reason` says why."""

    method: str
    difference: float | None = None
    ci: Interval | None = None
    se: float | None = None
    statistic: float | None = None
    df: float | tuple[float, float] | None = None
    p: float | None = None
    reason: str | None = None


def interval(centre: float, se: float, df: float | None = None) -> Interval:
    """The 95% interval: normal, or Student's with `df` degrees of freedom."""
    quantile = Z
    if df is not None:
        from scipy.special import stdtrit

        quantile = float(stdtrit(df, (1 + LEVEL) / 2))
    return centre - quantile * se, centre + quantile * se


def clipped(bounds: Interval) -> Interval:
    return max(bounds[0], 0.0), min(bounds[1], 1.0)


def two_sided_p(statistic: float, df: float | None = None) -> float:
    if df is None:
        return math.erfc(abs(statistic) / math.sqrt(2))
    from scipy.special import stdtr

    return float(2 * stdtr(df, -abs(statistic)))


def chi_squared(method: str, statistic: float, df: int) -> Outcome:
    from scipy.special import chdtrc

    return Outcome(method, statistic=statistic, df=df, p=float(chdtrc(df, statistic)))


def difference_test(
    method: str, difference: float, variance: float, df: float | None = None
) -> Outcome:
    """Test a difference against zero. Identical scores give p = 1, never 0 / 0."""
    se = math.sqrt(max(variance, 0.0))
    if se > ROUNDING:
        statistic = difference / se
        bounds = interval(difference, se, df)
        return Outcome(method, difference, bounds, se, statistic, df, two_sided_p(statistic, df))
    if abs(difference) <= ROUNDING:
        return Outcome(method, 0.0, (0.0, 0.0), 0.0, 0.0, df, 1.0)
    return Outcome(method, difference, reason="the difference has no variance")


def paired_t(a: Floats, b: Floats) -> Outcome:
    differences = a - b
    n = len(differences)
    if n < 2:
        return Outcome("paired t", reason="needs two pairs or more")
    variance = float(differences.var(ddof=1)) / n
    return difference_test("paired t", float(differences.mean()), variance, n - 1)


def _within_variance(groups: Sequence[Floats]) -> tuple[float, int]:
    df = sum(len(group) - 1 for group in groups)
    return sum(float(group.var()) * len(group) for group in groups) / df, df


def student_t(a: Floats, b: Floats) -> Outcome:
    """The two-sample t-test with pooled variance. Each sample needs two values."""
    within, df = _within_variance([a, b])
    variance = within * (1 / len(a) + 1 / len(b))
    return difference_test("t", float(a.mean() - b.mean()), variance, df)


def one_way_anova(groups: Sequence[Floats]) -> Outcome:
    """Fisher's F test of equal means. Each group needs two values."""
    from scipy.special import fdtrc

    within, df = _within_variance(groups)
    grand = np.concatenate(groups).mean()
    dfs = (len(groups) - 1, df)
    between = sum(len(group) * float(group.mean() - grand) ** 2 for group in groups) / dfs[0]
    if within > ROUNDING**2:
        statistic = between / within
        return Outcome("anova", statistic=statistic, df=dfs, p=float(fdtrc(*dfs, statistic)))
    if between <= ROUNDING**2:
        return Outcome("anova", statistic=0.0, df=dfs, p=1.0)
    return Outcome("anova", reason="no variance within the groups")


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. A test that gave no p-value is not part of the family.

    Args:
        p_values: The p-values of one family of tests.

    Example:
        >>> holm([0.01, 0.04, None])
        [0.02, 0.04, None]
    """
    family = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running = 0.0
    for rank, (p, position) in enumerate(family):
        running = max(running, min(1.0, (len(family) - rank) * p))
        adjusted[position] = running
    return adjusted
